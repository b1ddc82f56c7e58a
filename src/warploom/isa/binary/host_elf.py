"""Executables, shared libraries and objects: where their device code is, and which libraries they need."""

import io
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, cast

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from warploom.errors import InputError

LINKED_SECTION = ".nv_fatbin"
RELOCATABLE_SECTION = "__nv_relfatbin"

# On damaged tables pyelftools raises more than its own error.
_DAMAGE = (
    ELFError,
    ConstructError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    RecursionError,
)


@dataclass
class HostElf:
    sections: dict[str, list[memoryview]] = field(default_factory=dict)  # only those with device code
    needed: list[str] = field(default_factory=list)
    rpath: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)


def read_host_elf(data: memoryview, origin: str) -> HostElf:
    whole_file = isinstance(data.obj, mmap.mmap) and len(data.obj) == len(data)
    try:
        return _read(ELFFile(cast(IO[bytes], data.obj) if whole_file else io.BytesIO(data)), data, origin)
    except _DAMAGE as error:
        raise InputError(f"{origin}: truncated or corrupt: its ELF tables cannot be read") from error


def _read(elf: ELFFile, data: memoryview, origin: str) -> HostElf:
    if not elf["e_shoff"]:
        raise InputError(f"{origin}: has no section table, so its device code cannot be found")
    if elf["e_shoff"] + elf.num_sections() * elf["e_shentsize"] > len(data) or not elf["e_shentsize"]:
        raise InputError(f"{origin}: truncated or corrupt: its section table ends past its {len(data):,} bytes")
    found = HostElf()
    for section in elf.iter_sections():
        if section.name in (LINKED_SECTION, RELOCATABLE_SECTION) and section["sh_type"] != "SHT_NOBITS":
            start, size = section["sh_offset"], section["sh_size"]
            if start + size > len(data):
                raise InputError(f"{origin}: truncated or corrupt: {section.name} ends past its {len(data):,} bytes")
            found.sections.setdefault(section.name, []).append(data[start : start + size])
        elif isinstance(section, DynamicSection):
            tags: Callable[[str], Iterator[Any]] = section.iter_tags
            found.needed += (tag.needed for tag in tags("DT_NEEDED"))
            found.rpath += (folder for tag in tags("DT_RPATH") for folder in tag.rpath.split(":"))
            found.runpath += (folder for tag in tags("DT_RUNPATH") for folder in tag.runpath.split(":"))
    return found
