"""Helps a lowering pass replace instructions without losing labels or source lines."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from warploom.isa.program.instruction import Instruction
from warploom.isa.program.operands import Address, Immediate, Modified, Operand, Register, named_in


class Code(NamedTuple):
    """A function's body, while it is being lowered."""

    instructions: list[Instruction]
    labels: dict[str, int]


def implicit_instruction(name: str, *operands: Operand | int) -> Instruction:
    opcode, *modifiers = name.split(".")
    values = tuple(Immediate(each) if isinstance(each, int) else each for each in operands)
    return Instruction(opcode, tuple(modifiers), values, implicit=True)


class Rewriter:
    """Iterate over it, and for each old instruction add whatever stands in its place."""

    def __init__(self, code: Code) -> None:
        self._old = code
        self.code = Code([], {})
        self.origin = code.instructions[0] if code.instructions else Instruction("nop", (), ())

    def __iter__(self) -> Iterator[tuple[int, Instruction]]:
        labels_at = defaultdict(list)
        for name, index in self._old.labels.items():
            labels_at[index].append(name)
        for index, self.origin in enumerate(self._old.instructions):  # noqa: B020
            for name in labels_at.get(index, ()):
                self.label(name)
            yield index, self.origin
        for name in labels_at[len(self._old.instructions)]:
            self.label(name)

    def label(self, name: str) -> None:
        self.code.labels[name] = len(self.code.instructions)

    def keep(self) -> None:
        self.code.instructions.append(self.origin)

    def add(self, name: str, *operands: Operand | int, guard: Operand | None = None, counted: bool = False) -> None:
        """Exactly one of the instructions that stand for an old one should be `counted`."""
        origin = self.origin
        added = implicit_instruction(name, *operands)
        added.guard, added.line, added.source = guard, origin.line, origin.source
        added.implicit = origin.implicit or not counted
        self.code.instructions.append(added)

    def replace(self, name: str, *operands: Operand | int) -> None:
        self.add(name, *operands, guard=self.origin.guard, counted=True)


def negated(guard: Operand) -> Operand:
    return guard.operand if isinstance(guard, Modified) and guard.invert else Modified(guard, invert=True)


def minus(operand: Operand, negate: bool = True) -> Operand:
    if not negate:
        return operand
    modified = operand if isinstance(operand, Modified) else Modified(operand)
    return replace(modified, negate=not modified.negate)


def names_in(operand: Operand | None) -> Iterator[str]:
    """The registers that an operand mentions."""
    return (each.name for each in named_in((operand,)) if type(each) is Register)


def names_written(instruction: Instruction) -> list[str]:
    """In PTX every result is in the first operand. Where an instruction has none, this may name a source."""
    return [name for first in instruction.operands[:1] if not isinstance(first, Address) for name in names_in(first)]
