"""The device code of a file of any kind that nvcc makes."""

import mmap
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from warploom.errors import InputError
from warploom.isa.binary import archive, fatbin
from warploom.isa.binary.cubin import CUDA_MACHINE
from warploom.isa.binary.host_elf import LINKED_SECTION, RELOCATABLE_SECTION, HostElf, read_host_elf
from warploom.isa.binary.image import Image, ImageKind, with_units
from warploom.isa.binary.modules import ELF_MAGIC, read_images
from warploom.isa.binary.names import printable
from warploom.support.inputs import open_input

_ELF_MACHINE = slice(18, 20)
_PADDING = re.compile(rb"\0*")


@dataclass
class DeviceFile:
    path: Path
    modules: list[list[Image]]  # the images of one module are the same code for different targets
    elf: HostElf = field(default_factory=HostElf)

    @cached_property
    def units(self) -> list[list[Image]]:
        """What -rdc=true linked, which a driver links again for a GPU that the linked cubins do not suit."""
        is_linked = LINKED_SECTION in self.elf.sections
        return _section_modules(self.elf, RELOCATABLE_SECTION, str(self.path)) if is_linked else []

    @property
    def candidates(self) -> list[list[Image]]:
        """Each module's images, and with a linked module's those of the units that went into it."""
        return [
            with_units(
                images, () if any(each.kind is ImageKind.PTX or each.relocatable for each in images) else self.units
            )
            for images in self.modules
            if images
        ]

    @property
    def images(self) -> list[Image]:
        return [image for module in self.modules for image in module]


def read_file(path: Path, unlinked_too: bool = False) -> DeviceFile:
    """Maps the file and reads the headers of its images.

    A program built with -rdc=true also holds the code that was linked; that is left out unless `unlinked_too`.
    """
    data, origin = _map(path), str(path)
    if _is_host_elf(data):
        elf = read_host_elf(data, origin)
        return DeviceFile(path, _elf_modules(elf, origin, unlinked_too), elf)
    if data[: len(archive.MAGIC)] == archive.THIN_MAGIC:
        raise InputError(f"{origin}: a thin archive only names its members; give those files instead")
    if data[: len(archive.MAGIC)] == archive.MAGIC:
        return DeviceFile(path, _archive_modules(data, origin, unlinked_too))
    if data[: len(fatbin.MAGIC)] == fatbin.MAGIC:
        return DeviceFile(path, _containers(data, origin, relocatable=False))
    return DeviceFile(path, [read_images(data, origin)])


def _map(path: Path) -> memoryview:
    with open_input(path) as file:
        try:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except ValueError as error:
            raise InputError(f"{path}: the file is empty") from error


def _is_host_elf(data: memoryview) -> bool:
    return data[: len(ELF_MAGIC)] == ELF_MAGIC and int.from_bytes(data[_ELF_MACHINE], "little") != CUDA_MACHINE


def _archive_modules(data: memoryview, origin: str, unlinked_too: bool) -> list[list[Image]]:
    modules = []
    for name, content in archive.archive_members(data, origin):
        member = f"{origin}({printable(name)})"
        if _is_host_elf(content):
            modules += _elf_modules(read_host_elf(content, member), member, unlinked_too)
        elif content[: len(ELF_MAGIC)] in (ELF_MAGIC, fatbin.MAGIC):
            modules.append(read_images(content, member))
    return modules


def _elf_modules(elf: HostElf, origin: str, unlinked_too: bool) -> list[list[Image]]:
    modules = _section_modules(elf, LINKED_SECTION, origin)
    return modules + _section_modules(elf, RELOCATABLE_SECTION, origin) if unlinked_too or not modules else modules


def _section_modules(elf: HostElf, name: str, origin: str) -> list[list[Image]]:
    sections = elf.sections.get(name, ())
    return [module for each in sections for module in _containers(each, origin, name == RELOCATABLE_SECTION)]


def _containers(rest: memoryview, origin: str, relocatable: bool) -> list[list[Image]]:
    modules = []
    while (padding := _PADDING.match(rest)) and (rest := rest[padding.end() :]):
        modules.append(fatbin.read_container(rest, origin, relocatable))
        rest = rest[fatbin.container_bytes(rest, origin) :]
    return modules
