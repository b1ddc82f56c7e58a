"""`python -m conformance.coverage` rewrites docs/coverage.md: which definitions the hardware recordings exercise."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from conformance import ptx_kernels
from conformance.compiler import RECORDED_ARCHITECTURE
from conformance.replay import path_with_nvcc, recorded_cases
from conformance.suite import load, suite_names
from conformance.textures import accesses
from warploom.compiler.linking.loader import LoadedModule
from warploom.errors import UnsupportedError
from warploom.isa.binary.image import ImageKind
from warploom.isa.binary.modules import read_images
from warploom.isa.definitions import DEFINITIONS, Definition
from warploom.isa.program.module import Module
from warploom.isa.ptx.parser import parse_module
from warploom.isa.sass.lifter import lift_module
from warploom.memory.arena import DeviceMemory

PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"
ISAS = ("ptx", "sass")
LONGEST_LIST = 24
INTRODUCTION = """# Instruction coverage

`make coverage` writes this page. It links every kernel whose results were [recorded on an H100](instructions.md), and
counts for each opcode the distinct spellings, such as `add.rn.f32`, in its PTX and in its lifted sm_90a machine code.

**Unverified** is whatever warploom defines and no such kernel contains: a whole syntax, or some of its modifiers. In a
syntax, `?` marks an optional modifier, and a word such as `type` stands for a choice. Many of these have tests of their
own, or run in the workloads, but have no recording form by form. Some exist only in older machine code.
"""


@dataclass
class Coverage:
    spellings: dict[str, defaultdict[str, set[str]]] = field(
        default_factory=lambda: {isa: defaultdict(set) for isa in ISAS}
    )
    modifiers: dict[Definition, set[str]] = field(default_factory=dict)

    def add(self, module: Module) -> None:
        loaded = LoadedModule(module, DeviceMemory())
        for name in module.kernel_names:
            try:
                operations = loaded.kernel(name).operations
            except UnsupportedError as error:
                print(f"not counted: {error}", file=sys.stderr)
                continue
            for operation in operations:
                instruction = operation.instruction
                self.spellings[module.isa][instruction.opcode].add(instruction.name)
                self.modifiers.setdefault(operation.form.definition, set()).update(instruction.modifiers)
        loaded.unload()

    def unverified(self, opcode: str) -> list[str]:
        """The syntaxes that nothing used, then the modifiers that no used one was given."""
        used = [each for each in executable_definitions(opcode) if each in self.modifiers]
        unused = [each.syntax.split()[0] for each in executable_definitions(opcode) if each not in self.modifiers]
        given = {word for each in used for word in self.modifiers[each]}
        return list(
            dict.fromkeys((*unused, *(f".{word}" for each in used for word in allowed(each) if word not in given)))
        )


def allowed(definition: Definition) -> list[str]:
    names = (name.rstrip("?") for name in definition.syntax.split()[0].split(".")[1:])
    return [word for name in names for word in definition.choices.get(name, name).split()]


def recorded_binaries() -> Iterator[bytes]:
    for name in suite_names():
        if load(name).run is ptx_kernels.run:
            for batch in ptx_kernels.batches(recorded_cases(name)):
                yield ptx_kernels.assemble(batch, RECORDED_ARCHITECTURE)[1]
    yield accesses.build_probe(RECORDED_ARCHITECTURE, "-fatbin").read_bytes()


def recorded_modules() -> Iterator[Module]:
    for image in (image for binary in recorded_binaries() for image in read_images(binary, "cases")):
        is_ptx = image.kind is ImageKind.PTX
        yield parse_module(image.text(), image.origin) if is_ptx else lift_module(image.content(), image.origin)


def executable_definitions(opcode: str) -> list[Definition]:
    """Not those that only stand for a line of a trace."""
    return [each for each in DEFINITIONS[opcode] if "traced" not in each.syntax]


def listed(names: list[str]) -> str:
    shown = " ".join(f"`{name}`" for name in names[:LONGEST_LIST])
    return f"{shown} and {len(names) - LONGEST_LIST} more" if len(names) > LONGEST_LIST else shown


def page(modules: Iterable[Module]) -> str:
    coverage = Coverage()
    for module in modules:
        coverage.add(module)
    rows = ["| Opcode | In PTX | In machine code | Unverified |", "|---|---:|---:|---|"]
    for opcode in filter(executable_definitions, sorted(DEFINITIONS)):
        counts = " | ".join(str(len(coverage.spellings[isa][opcode])) for isa in ISAS)
        rows.append(f"| `{opcode}` | {counts} | {listed(coverage.unverified(opcode))} |")
    return "\n".join((INTRODUCTION, *rows, ""))


if __name__ == "__main__":
    os.environ["PATH"] = path_with_nvcc()
    PAGE.write_text(page(recorded_modules()))
