"""The shared libraries that a program is linked with, found as the loader finds them but without running anything."""

import os
import re
from collections import deque
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from warploom.isa.binary.files import DeviceFile, read_file
from warploom.isa.binary.modules import ELF_MAGIC
from warploom.support.inputs import start_of

_LOADER_CACHE = Path("/etc/ld.so.cache")
_SYSTEM_FOLDERS = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_ELF_64_BIT = ELF_MAGIC + b"\2"


class Libraries(NamedTuple):
    with_device_code: list[DeviceFile]
    not_found: list[str]


def linked_libraries(program: DeviceFile, unlinked_too: bool = False) -> Libraries:
    found, seen = Libraries([], []), set()
    waiting: deque[tuple[DeviceFile, list[str]]] = deque([(program, [])])
    while waiting:
        user, inherited = waiting.popleft()
        runpath = _expanded(user.elf.runpath, user.path)
        rpath = inherited if runpath else _expanded(user.elf.rpath, user.path) + inherited
        folders = [*([] if runpath else rpath), *_environment_folders(), *runpath]
        for name in user.elf.needed:
            if name in seen:
                continue
            seen.add(name)
            if not (path := _find(name, folders)):
                found.not_found.append(name)
                continue
            library = read_file(path, unlinked_too)
            waiting.append((library, rpath))
            if library.modules:
                found.with_device_code.append(library)
    return found


def _expanded(folders: list[str], user: Path) -> list[str]:
    origin = str(user.resolve().parent)
    return [folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in folders]


def _environment_folders() -> list[str]:
    return re.split("[:;]", folders) if (folders := os.environ.get("LD_LIBRARY_PATH")) else []


def _find(name: str, folders: list[str]) -> Path | None:
    candidates: Iterable[Path] = [Path(name)]
    if "/" not in name:
        listed = (path for path in _loader_cache_paths() if path.endswith("/" + name))
        candidates = [
            *(Path(folder, name) for folder in folders),
            *map(Path, listed),
            *(Path(folder, name) for folder in _SYSTEM_FOLDERS),
        ]
    return next((path for path in candidates if start_of(path, len(_ELF_64_BIT)) == _ELF_64_BIT), None)


@cache
def _loader_cache_paths() -> list[str]:
    content = _LOADER_CACHE.read_bytes() if _LOADER_CACHE.exists() else b""
    return [os.fsdecode(path) for path in re.findall(rb"/[^\0]+", content)]
