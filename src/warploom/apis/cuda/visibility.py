"""Which devices CUDA_VISIBLE_DEVICES leaves a process, and the names that pick them."""

import hashlib
import re
import uuid

from warploom.gpus import Gpu


def uuid_of(gpu: Gpu, index: int) -> bytes:
    return hashlib.sha256(f"{gpu.name} {index}".encode()).digest()[:16]


def uuid_text(gpu: Gpu, index: int) -> str:
    return f"GPU-{uuid.UUID(bytes=uuid_of(gpu, index))}"


def visible_devices(gpu: Gpu, count: int, choice: bytes | None) -> list[int]:
    """Their indices in the machine, by ordinal. The list ends before the first entry that names no one device."""
    if choice is None:
        return list(range(count))
    chosen = []
    for entry in map(str.strip, choice.decode(errors="replace").split(",")):
        if number := re.match(r"\+?[0-9]{1,9}", entry):
            matches = [index for index in range(count) if index == int(number[0])]
        else:
            matches = [index for index in range(count) if uuid_text(gpu, index).startswith(entry) and len(entry) > 4]
        if len(matches) != 1:
            break
        chosen += matches
    return chosen
