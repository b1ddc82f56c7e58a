"""An instruction after linking: what a simulator needs to know of it, besides running it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Self

from warploom.compiler.codegen.handler import request_bytes
from warploom.errors import UnsupportedError
from warploom.isa.binary.demangle import demangle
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


@cache
def _access_of(form: Form, kind: AccessKind) -> Access:
    main = form.main_address()
    space = None if main is None else form.space(form.definition.operands[main])
    return Access(kind, space or "", form.lane_bytes, request_bytes(form))


@dataclass(slots=True)
class Operation:
    """Once its kernel is linked, its registers all have their `number`, and nothing may change its lists."""

    instruction: Instruction
    function: str
    form: Form
    slots: list[Slot]
    traits: Traits
    guard: Register | None
    guard_inverted: bool
    reads: list[Register] = field(init=False)  # the guard comes last
    writes: list[Register] = field(init=False)

    def __post_init__(self) -> None:
        self.reads, self.writes = [], []
        for _, content, _, read, written in self.slots:
            if isinstance(content, Register):
                if read:
                    self.reads.append(content)
                if written:
                    self.writes.append(content)
        if self.guard:
            self.reads.append(self.guard)

    def with_registers(self, new: Callable[[Register], Register]) -> "Operation":
        guard = self.guard and new(self.guard)
        slots = [
            Slot(position, new(content) if isinstance(content, Register) else content, size, read, written)
            for position, content, size, read, written in self.slots
        ]
        return Operation(self.instruction, self.function, self.form, slots, self.traits, guard, self.guard_inverted)

    def has(self, *traits: Trait) -> bool:
        """Whether it has any of these."""
        return not self.traits.isdisjoint(traits)

    @property
    def access(self) -> Access | None:
        kind = self.form.definition.access
        return _access_of(self.form, kind) if kind else None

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
    if instruction.source:
        place = f"{instruction.source.file}:{instruction.source.line}"
    elif module.isa == "sass":
        place = f"offset {instruction.line:#x} of its machine code in {module.origin}"
    else:
        place = f"line {instruction.line} of the PTX in {module.origin}"
    return f"in {demangle(function)} at {place}"


@dataclass
class ErrorLocator:
    """Inside its `with` block, an `UnsupportedError` gains the place of the instruction being worked on."""

    module: Module
    kernel: str
    function: str = ""
    instruction: Instruction | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, UnsupportedError) and self.instruction:
            place = location(self.module, self.function, self.instruction)
            caller = "" if self.function == self.kernel else f", reached from {demangle(self.kernel)}"
            raise UnsupportedError(f"{error}\n  {place}{caller}") from None
