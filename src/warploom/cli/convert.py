"""`warploom convert`: writes a file's device code as PTXPlus text."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from warploom.cli.streams import say
from warploom.device.modules.front_ends import program_of
from warploom.errors import InputError
from warploom.isa.arch.generations import LIFTED_CAPABILITIES
from warploom.isa.binary.choice import choose_code, usable_modules
from warploom.isa.binary.cuobjdump_text import is_cuobjdump_text, read_cuobjdump_text
from warploom.isa.binary.files import read_file
from warploom.isa.binary.image import Image, ImageKind, module_tag
from warploom.isa.binary.targets import Target
from warploom.isa.program.lazy import with_functions
from warploom.isa.program.module import ISA_CHOICES, Module
from warploom.isa.program.printer import format_module
from warploom.support.files import OutputFile, output_path, refuse_overwriting
from warploom.support.inputs import read_bytes, read_text, start_of
from warploom.support.sizes import count_of

_SNIFFED_BYTES = 4096


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="an executable, library, object or cubin, or the text of cuobjdump -ptx -elf -sass")
    add("-o", "--output", type=output_path, required=True, metavar="OUT.ptxplus", help="the file to write")
    add("--arch", metavar="sm_NN", help="the code that this GPU would run; default: the newest")
    add("--isa", choices=ISA_CHOICES, default="auto", help="as for `warploom run`")
    add("--kernel", metavar="TEXT", default="", help="only the kernels whose mangled name holds TEXT")
    add("--force", action="store_true", help="overwrite the output, which may hold your edits")


def main(arguments: Namespace) -> int:
    output, capability = OutputFile(arguments.output), arguments.arch and Target.parse(arguments.arch).capability
    refuse_overwriting([output], [arguments.file])
    modules = _modules_of(arguments.file, capability, arguments.isa, arguments.kernel)
    content = "\n".join(map(format_module, modules)).encode()
    if output.holds_data and not arguments.force and read_bytes(output.path) != content:
        raise InputError(f"{output.path} exists with other content; use --force to overwrite it")
    output.write(content)
    kernels = sum(len(module.kernel_names) for module in modules)
    say(f"wrote {count_of(kernels, 'kernel')} to {output.path}")
    return 0


def _modules_of(path: Path, capability: int | None, isa: str, name_part: str) -> list[Module]:
    """One module for each compiled file that has a wanted kernel. Without a capability, the newest code is taken."""
    dumped = _dumped_groups(path)
    groups = dumped or read_file(path).candidates
    if not groups:
        raise InputError(f"{path}: holds no device code")
    if any(image.relocatable and not image.unit for images in groups for image in images):
        raise InputError(f"{path}: its device code is not linked yet; convert the linked program")
    capability = capability or _newest([image for images in groups for image in images])
    modules = []
    for images in usable_modules(groups, capability, isa):
        code = choose_code(images, capability, isa)
        module = replace(program_of(code, code.isa), tag="" if dumped else module_tag(images))
        unwanted = {name for name in module.kernel_names if name_part not in name}
        modules.append(with_functions(module, set(module.functions) - unwanted))
    if modules := [module for module in modules if module.kernel_names]:
        return modules
    raise InputError(f"{path}: holds no kernel" + (f" with {name_part!r} in its name" if name_part else ""))


def _dumped_groups(path: Path) -> list[list[Image]]:
    start = start_of(path, _SNIFFED_BYTES)
    if b"\0" in start or not is_cuobjdump_text(start.decode("utf-8-sig", errors="replace")):
        return []
    return list(_group_by_source(read_cuobjdump_text(read_text(path, errors="replace"), str(path))))


def _group_by_source(images: list[Image]) -> Iterator[list[Image]]:
    """A dump does not mark where one compiled file ends, but no file has two images of one kind and target."""
    group: list[Image] = []
    for image in images:
        if any((image.kind, image.target) == (earlier.kind, earlier.target) for earlier in group):
            yield group
            group = []
        group.append(image)
    yield group


def _newest(images: list[Image]) -> int:
    liftable = [image for image in images if image.target.capability <= LIFTED_CAPABILITIES[-1]] or images
    cubins = [
        image for image in liftable if image.kind is ImageKind.CUBIN and image.target.capability in LIFTED_CAPABILITIES
    ]
    return max(image.target.capability for image in cubins or liftable)
