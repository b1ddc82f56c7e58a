"""PTX's calling convention. The stack is in local memory, and grows down.

A caller pushes an area that holds the return address, the results, the arguments, and any registers that a recursive
call would overwrite. The callee pushes its own variables below that. A kernel's variables are at address zero.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from warploom.compiler.lowering.convergence import barrier_register
from warploom.errors import UnsupportedError
from warploom.isa.classify import traits_of
from warploom.isa.program.module import Function, Variable
from warploom.isa.program.operands import Address, Immediate, Operand, Register, RegisterFile, Special, Symbol, Vector
from warploom.isa.program.rewriting import Code, Rewriter, negated
from warploom.isa.traits import Trait
from warploom.support.sizes import round_up

STACK_POINTER = Register("$stack", 32, RegisterFile.DATA, 0)
FRAME_POINTER = Register("$frame", 32)
STACK_ALIGNMENT = 16
_WORD, _RETURN_ADDRESS = Register("$word", 32), Register("$return", 64)
_NEED_A_STACK = frozenset((Trait.CALL, Trait.STACK_ALLOCATE, Trait.STACK_SAVE))


class Frame(NamedTuple):
    offsets: dict[str, int]  # of its variables and, above them, of its parameters
    size: int
    alignment: int


def place(sizes_and_alignments: Iterable[tuple[int, int]], start: int = 0) -> tuple[list[int], int]:
    """The offset of each item when they follow one another, and where the last ends."""
    offsets = []
    for size, alignment in sizes_and_alignments:
        offsets.append(round_up(start, alignment))
        start = offsets[-1] + size
    return offsets, start


def _call_area(passed: Sequence[Variable | Operand]) -> tuple[list[int], int]:
    """Both sides must agree on it knowing only sizes, so every item is aligned for the widest access."""
    sizes = (each.size if isinstance(each, Variable) else 16 for each in passed)
    offsets, end = place(((size, STACK_ALIGNMENT) for size in sizes), start=8)
    return offsets, round_up(end, STACK_ALIGNMENT)


def frame_of(function: Function) -> Frame:
    own = [each for each in function.variables.values() if each.space in ("local", "param")]
    alignment = max([STACK_ALIGNMENT, *(each.alignment for each in own)])
    if not function.is_kernel:
        # The prologue copies parameters here, since an aligned frame is not at a fixed distance from them.
        own += [each for each in (*function.results, *function.parameters) if isinstance(each, Variable)]
    starts, end = place((round_up(each.size, 4), max(each.alignment, 4)) for each in own)
    offsets = {each.name: start for each, start in zip(own, starts, strict=True)}
    return Frame(offsets, round_up(end, STACK_ALIGNMENT), alignment)


class CallLowering:
    """`floor` is where the kernel's variables end. `saved(n)` gives the registers to keep across the nth call."""

    def __init__(self, function: Function, code: Code, floor: int, saved: Callable[[int], list[Register]]) -> None:
        self._function, self._floor, self._saved = function, floor, saved
        self._rewriter = rewriter = Rewriter(code)
        self._incoming = Register("$incoming", 32)
        passed = [*function.results, *function.parameters]
        self._interface = list(zip(passed, _call_area(passed)[0], strict=True))
        self.return_labels: list[str] = []
        self.pushed_bytes = 0  # the most that any one call pushes
        self.allocates = False
        self._enter(any(not _NEED_A_STACK.isdisjoint(traits_of(each)) for each in code.instructions))
        for _, instruction in rewriter:
            traits = traits_of(instruction)
            match instruction.operands:
                case Vector(results), target, Vector(arguments) if Trait.CALL in traits:
                    self._call(results, target, arguments)
                case () if Trait.RETURN in traits:
                    self._return()
                case result, size, *alignment if Trait.STACK_ALLOCATE in traits:
                    self.allocates = True
                    asked = [int(each.value) for each in alignment if isinstance(each, Immediate)]
                    rewriter.replace("push", STACK_POINTER, STACK_POINTER, size, max([STACK_ALIGNMENT, *asked]), floor)
                    rewriter.add("mov.u32", result, STACK_POINTER, guard=instruction.guard)
                case (result,) if Trait.STACK_SAVE in traits:
                    rewriter.replace("mov.u32", result, STACK_POINTER)
                case (value,) if Trait.STACK_RESTORE in traits:
                    rewriter.replace("mov.u32", STACK_POINTER, value)
                case _:
                    rewriter.keep()
        self.code = rewriter.code

    def _transfer(self, item: Variable | Operand, base: Register, offset: int, outward: bool) -> None:
        """Copies a variable or a value to the call area, or from it."""
        add = self._rewriter.add
        if isinstance(item, Variable):
            for at in range(0, item.size, 4):
                own, theirs = Address((Symbol(item.name),), at), Address((base,), offset + at)
                add("ld.frame.b32", _WORD, own if outward else theirs)
                add("st.frame.b32", theirs if outward else own, _WORD)
            return
        type = f"b{max(item.bits, 32) if isinstance(item, Register) else 64}"
        if outward:
            add(f"st.frame.{type}", Address((base,), offset), item)
        else:
            add(f"ld.frame.{type}", item, Address((base,), offset))

    def _enter(self, uses_stack: bool) -> None:
        add = self._rewriter.add
        if self._function.is_kernel:
            if uses_stack:
                add("mov.u32", STACK_POINTER, Special("%local_size"))
            return
        frame = frame_of(self._function)
        add("mov.u32", self._incoming, STACK_POINTER)
        add("push", STACK_POINTER, STACK_POINTER, frame.size, frame.alignment, self._floor)
        add("mov.u32", FRAME_POINTER, STACK_POINTER)
        for item, offset in self._interface[len(self._function.results) :]:
            self._transfer(item, self._incoming, offset, outward=False)

    def _return(self) -> None:
        add = self._rewriter.add
        for item, offset in self._interface[: len(self._function.results)]:
            self._transfer(item, self._incoming, offset, outward=True)
        add("mov.u32", STACK_POINTER, self._incoming)
        add("ld.frame.b64", _RETURN_ADDRESS, Address((STACK_POINTER,)))
        add("jump", _RETURN_ADDRESS)

    def _passed(self, operand: Operand) -> Variable | Operand:
        if not isinstance(operand, Symbol):
            return operand
        known = [*self._function.variables.values(), *self._function.parameters, *self._function.results]
        found = next((each for each in known if each.name == operand.name), operand)
        if isinstance(found, Variable) and self._function.is_kernel and found in self._function.parameters:
            raise UnsupportedError(f"the kernel parameter {operand.name} cannot be the argument of a call")
        return found if isinstance(found, Variable) and found.space == "param" else operand

    def _call(self, results: Sequence[Operand], target: Operand, arguments: Sequence[Operand]) -> None:
        rewriter, number = self._rewriter, len(self.return_labels)
        back, after = f"$back{number}", f"$after{number}"
        self.return_labels.append(back)
        barrier = barrier_register(f"$call{number}")
        saved = self._saved(number)
        passed = [self._passed(each) for each in (*results, *arguments)]
        offsets, end = _call_area(passed)
        saved_offsets, end = place(((max(each.bits // 8, 4),) * 2 for each in saved), end)
        size = round_up(end, STACK_ALIGNMENT)
        self.pushed_bytes = max(self.pushed_bytes, size)
        items, kept = list(zip(passed, offsets, strict=True)), list(zip(saved, saved_offsets, strict=True))

        guard = rewriter.origin.guard
        if guard is not None:
            rewriter.add("bra.join", Symbol(after), barrier, guard=negated(guard))
        rewriter.add("push", STACK_POINTER, STACK_POINTER, size, STACK_ALIGNMENT, self._floor)
        for item, offset in (*items[len(results) :], *kept):
            self._transfer(item, STACK_POINTER, offset, outward=True)
        rewriter.add("st.frame.b64", Address((STACK_POINTER,)), Symbol(back))
        if isinstance(target, Symbol):
            rewriter.add("bra", target, counted=True)
        else:
            rewriter.add("jump.join", target, barrier, counted=True)
        rewriter.label(back)
        for item, offset in (*kept, *items[: len(results)]):
            self._transfer(item, STACK_POINTER, offset, outward=False)
        rewriter.add("mov.u32", STACK_POINTER, Address((STACK_POINTER,), size))
        rewriter.label(after)
        if guard is not None or not isinstance(target, Symbol):
            rewriter.add("bsync", barrier)
