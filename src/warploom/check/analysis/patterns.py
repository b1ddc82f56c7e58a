"""Recognises flags, polling loops and structure copies from the instructions around an access."""

from collections.abc import Iterator

from warploom.check.analysis.instructions import RegisterRow, is_watched, role_of, rows_in, spaces
from warploom.check.kinds import SyncRole
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Address, Register
from warploom.isa.traits import Trait

_NO_WAIT = (SyncRole.NONE, SyncRole.FENCE, SyncRole.ACQUIRE)
_LOOKAHEAD = 24


def _rows(registers: list[Register]) -> set[RegisterRow]:
    return set(rows_in(registers))


class AccessPatterns:
    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations

    def follows_fence(self, pc: int) -> bool:
        """Whether this is a store straight after a fence, which is how programs raise a flag or release a lock."""
        if not self.operations[pc].has(Trait.STORE):
            return False
        for operation in reversed(self.operations[max(pc - _LOOKAHEAD, 0) : pc]):
            if role_of(operation) not in (SyncRole.NONE, SyncRole.ACQUIRE) or is_watched(operation):
                return role_of(operation) == SyncRole.FENCE
        return False

    def following(self, pc: int) -> Iterator[tuple[int, Operation]]:
        return enumerate(self.operations[pc + 1 : pc + _LOOKAHEAD], pc + 1)

    def only_tests(self, pc: int) -> bool:
        """Whether a load's result goes into a predicate, and nowhere else."""
        loaded, tested = _rows(self.operations[pc].writes), False
        for _, operation in self.following(pc):
            written = _rows(operation.writes)
            if not loaded & _rows(operation.reads):
                loaded -= written
            elif not operation.is_register_only:
                return False
            else:
                predicates = {each for each in written if each[0].row_bits == 1}
                tested, loaded = tested or bool(predicates), loaded | written - predicates
        return tested

    def copies_a_structure(self, pc: int) -> bool:
        """Unoptimised code copies a structure word by word, padding too, through generic addresses."""
        own = self.operations[pc]
        near = self.operations[max(pc - _LOOKAHEAD, 0) : pc + _LOOKAHEAD]
        stores = [each for each in near if each.has(Trait.STORE) and "generic" in spaces(each)]
        return own in stores and sum(each.instruction.source == own.instruction.source for each in stores) > 1

    def polls(self, pc: int) -> bool:
        """Whether a load is in a loop that only waits for its word to change, or is that loop's first test."""
        address = self._address(pc)
        same = [pc, *(at for at, each in self.following(pc) if self._address(at) == address)]
        return any(self._loops_on(at) for at in same) and self.only_tests(pc)

    def _address(self, pc: int) -> Address | None:
        operation = self.operations[pc]
        operands = operation.instruction.operands if operation.has(Trait.LOAD) else ()
        return next((each for each in operands if isinstance(each, Address)), None)

    def _loops_on(self, pc: int) -> bool:
        for end, _ in self.following(pc):
            if (start := self.operations[end].branch_target) is not None and start <= pc:
                body = self.operations[start : end + 1]
                writes = any(each.access and each.access.kind != "load" for each in body)
                synchronises = any(role_of(each) not in _NO_WAIT for each in body)
                return not (writes or synchronises) and self._is_invariant(pc, start, end)
        return False

    def _is_invariant(self, pc: int, start: int, end: int) -> bool:
        """Whether a load's address is the same in every iteration of a loop."""
        needed = _rows(self.operations[pc].reads)
        for operation in reversed(self.operations[start:pc]):
            if needed & (written := _rows(operation.writes)):
                needed = needed - written | _rows(operation.reads)
        return not any(needed & _rows(each.writes) for each in self.operations[start : end + 1])
