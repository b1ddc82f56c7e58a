"""An instruction after linking: what a simulator needs to know of it, besides running it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from warploom.compiler.codegen.handler import request_bytes
from warploom.errors import UnsupportedError
from warploom.isa.definitions import AccessKind
from warploom.isa.forms import Form, Slot
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.module import Module
from warploom.isa.program.operands import Register
from warploom.isa.traits import Trait, Traits


class Access(NamedTuple):
    kind: AccessKind
    space: str  # of the addresses in its `Request`; empty if it has none
    lane_bytes: int
    request_bytes: int


@dataclass(slots=True)
class Operation:
    """Its registers all have their `number`. The guard is among those it reads."""

    instruction: Instruction
    function: str
    form: Form
    slots: list[Slot]
    traits: Traits
    guard: Register | None
    guard_inverted: bool

    def has(self, *traits: Trait) -> bool:
        """Whether it has any of these."""
        return not self.traits.isdisjoint(traits)

    @property
    def reads(self) -> list[Register]:
        operands = [slot.content for slot in self.slots if slot.read and isinstance(slot.content, Register)]
        return operands if self.guard is None else [*operands, self.guard]

    @property
    def writes(self) -> list[Register]:
        return [slot.content for slot in self.slots if slot.written and isinstance(slot.content, Register)]

    @property
    def access(self) -> Access | None:
        form, definition = self.form, self.form.definition
        if definition.access is None:
            return None
        main = form.main_address()
        space = "" if main is None else form.space(definition.operands[main])
        return Access(definition.access, space or "", form.lane_bytes, request_bytes(form))

    @property
    def branch_target(self) -> int | None:
        target = self.slots[0].content if Trait.BRANCH in self.traits else None
        return target if isinstance(target, int) else None

    @property
    def is_guarded(self) -> bool:
        return self.guard is not None or self.guard_inverted

    @property
    def is_register_only(self) -> bool:
        """It raises no event and touches nothing but registers. It may read a special register, such as the clock."""
        return not self.form.has_effects


def location(module: Module, function: str, instruction: Instruction) -> str:
    """Such as `in scale(float*, int) at scale.cu:14`."""
    from warploom.isa.binary.demangle import demangle

    if instruction.source:
        place = f"{instruction.source.file}:{instruction.source.line}"
    elif module.isa == "sass":
        place = f"offset {instruction.line:#x} of its machine code in {module.origin}"
    else:
        place = f"line {instruction.line} of the PTX in {module.origin}"
    return f"in {demangle(function)} at {place}"


@contextmanager
def locating_errors(module: Module, kernel: str, where: "Cursor") -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        if where.instruction is None:
            raise
        from warploom.isa.binary.demangle import demangle

        caller = "" if where.function == kernel else f", reached from {demangle(kernel)}"
        raise UnsupportedError(f"{error}\n  {location(module, where.function, where.instruction)}{caller}") from None


@dataclass
class Cursor:
    """The instruction being worked on."""

    function: str = ""
    instruction: Instruction | None = None
