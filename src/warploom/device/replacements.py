"""Edited kernels that run in place of the binary's, for --replace."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from warploom.compiler.linking.loader import LinkedKernel
from warploom.errors import InputError
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.cubin import OBJECT, Cubin, Resources
from warploom.isa.binary.demangle import demangle
from warploom.isa.binary.targets import Target
from warploom.isa.program.module import Module
from warploom.isa.program.spelling import is_ptxplus
from warploom.support.inputs import read_text


class Replacement(NamedTuple):
    module: Module
    ptx: str | None  # when the file is plain PTX, which ptxas can give a register count for

    def resources(self, kernel: LinkedKernel, original: Cubin) -> Resources:
        """Raises InputError unless the program's launches and variables suit the edited kernel."""
        name, origin = kernel.name, self.module.origin
        if [tuple(each) for each in kernel.parameters] != [tuple(each) for each in original.parameters(name)]:
            raise InputError(f"{origin}: the parameters of {demangle(name)} differ from those that the program passes")
        for symbol in original.symbols:
            variable = self.module.variables.get(symbol.name) if symbol.kind == OBJECT and symbol.section else None
            stored = variable and variable.space in ("global", "const") and not variable.external
            if variable and stored and (variable.size != symbol.size or variable.offset not in (None, symbol.value)):
                raise InputError(f"{origin}: the size or place of {demangle(symbol.name)} differs from the program's")
        registers = kernel.directives.get("registers", (original.resources(name).registers,))[0]
        if self.ptx:
            target = Target(original.capability, Target.parse(self.module.target).suffix)
            registers = Cubin(assemble(self.ptx.encode(), target, origin, "--compile-only")).resources(name).registers
        return Resources(registers, kernel.shared_bytes, kernel.local_bytes)


def read_replacements(paths: Sequence[Path]) -> tuple[Replacement, ...]:
    found = []
    for path in paths:
        from warploom.isa.program.printer import TAG_COMMENT
        from warploom.isa.ptx.parser import parse_modules

        text = read_text(path, errors="replace")
        modules = parse_modules(text, str(path))
        if not any(module.kernel_names for module in modules):
            raise InputError(f"{path}: holds no kernel")
        tags = re.findall(rf"(?m)^[ \t]*{TAG_COMMENT}(\w+)[ \t]*$", text)
        if len(tags) == len(modules):
            modules = [replace(module, tag=tag) for module, tag in zip(modules, tags, strict=True)]
        found += [Replacement(module, None if is_ptxplus(text) else text) for module in modules]
    return tuple(found)


def replacement_for(name: str, original: Cubin, tag: str, replacements: Sequence[Replacement]) -> Replacement | None:
    """Static kernels of several source files can share a name, so there the tag of a module must agree too."""
    candidates = [each for each in replacements if name in each.module.kernel_names]
    if original.functions[name].private or len(candidates) > 1:
        candidates = [each for each in candidates if each.module.tag in ("", tag)]
    if len(candidates) > 1:
        origins = " and ".join(dict.fromkeys(each.module.origin for each in candidates))
        raise InputError(f"{origins}: {demangle(name)} is given more than once")
    return candidates[0] if candidates else None
