"""What an image holds: its kernels, what they need, and the toolkit that built it."""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warploom.errors import InputError
from warploom.isa.binary.cubin import Cubin, Resources
from warploom.isa.binary.image import Image, ImageKind

_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$%]+)")
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+\.\d+)")
_PTX_BANNER_BYTES = 1024
_COMMENT_REACH = 1024
_CUBIN_VERSION = slice(20, 24)  # before the toolkit had a note of its own, e_version held 118 for 11.8
_BYTES_PER_WORKER = 64 << 20  # less is read faster than a process starts
_MAX_WORKERS = 4
_BATCH_IMAGES = 64

_inherited_images: Sequence[Image] = ()


class Contents(NamedTuple):
    kernels: dict[str, Resources | None]  # PTX has no resources until it is assembled
    toolkit: str | None


def read_contents(image: Image) -> Contents:
    content = image.content()
    if image.kind is ImageKind.PTX:
        return Contents(dict.fromkeys(_ptx_kernels(content)), _release(content[:_PTX_BANNER_BYTES]))
    try:
        cubin = Cubin(content)
        return Contents({name: cubin.resources(name) for name in cubin.kernel_names}, _cubin_toolkit(cubin))
    except InputError as error:
        raise InputError(f"{image.origin}: {error}") from error


def read_all_contents(images: Sequence[Image]) -> list[Contents]:
    """A large library is shared out among processes, which inherit its mapping."""
    workers = min(sum(image.size for image in images) // _BYTES_PER_WORKER, len(os.sched_getaffinity(0)), _MAX_WORKERS)
    if workers < 2:
        return [read_contents(image) for image in images]
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("fork"), _inherit, (images,)) as pool:
        batches = pool.map(_read_batch, range(0, len(images), _BATCH_IMAGES))
        return [contents for batch in batches for contents in batch]


def _inherit(images: Sequence[Image]) -> None:
    global _inherited_images
    _inherited_images = images


def _read_batch(start: int) -> list[Contents]:
    batch = _inherited_images[start : start + _BATCH_IMAGES]
    found = [read_contents(image) for image in batch]
    if isinstance(mapping := batch[0].stored.obj, mmap.mmap):
        mapping.madvise(mmap.MADV_DONTNEED)
    return found


def _ptx_kernels(text: bytes) -> Iterator[str]:
    """A search, not a parse: libraries hold hundreds of megabytes of PTX."""
    for match in _PTX_KERNEL.finditer(text):
        before = text[max(match.start() - _COMMENT_REACH, 0) : match.start()].rpartition(b"\n")[2]
        if b"//" not in before:
            yield match[1].decode()


def _cubin_toolkit(cubin: Cubin) -> str | None:
    if note := cubin.sections.get(".note.nv.tkinfo"):
        return _release(note.content)
    major, minor = divmod(int.from_bytes(cubin.content[_CUBIN_VERSION], "little"), 10)
    return f"{major}.{minor}" if major else None


def _release(text: bytes | memoryview) -> str | None:
    return match[1].decode() if (match := _RELEASE.search(text)) else None
