"""Which bytes of an instruction's result the kernel goes on to use.

Compilers join neighbouring loads into one that is wider than the source asked for, and they implement some stores as
exchanges. Bytes that are fetched only to be dropped are no part of what the program reads.

A set of bytes is an integer with four bits for each row of data registers.
"""

from collections import defaultdict
from functools import cached_property, reduce
from itertools import takewhile
from operator import or_

from warploom.compiler.linking.loader import LinkedKernel
from warploom.compiler.operations import Operation
from warploom.isa.classify import falls_through
from warploom.isa.partial_reads import partly_read
from warploom.isa.program.operands import Register, RegisterFile, physical_register
from warploom.isa.traits import Trait

_EVERY_BYTE = -1
_MACHINE_RETURN_VALUE = physical_register(RegisterFile.DATA, 4)
Guard = tuple[Register | None, bool]


def _bytes_of(register: Register, among: int = _EVERY_BYTE) -> int:
    if register.file is not RegisterFile.DATA:
        return 0
    return (among & (1 << 4 * register.rows) - 1) << 4 * (register.number or 0)


def _bytes_read(operation: Operation) -> int:
    if operation.form.definition.access == "service":  # a host call finds its arguments by the calling convention
        return _EVERY_BYTE
    parts, found = partly_read(operation.instruction, operation.form, operation.slots), 0
    for slot in operation.slots:
        if slot.read and isinstance(slot.content, Register):
            found |= _bytes_of(slot.content, parts.get(slot.position, _EVERY_BYTE))
    return found


class UsedBytes:
    def __init__(self, kernel: LinkedKernel) -> None:
        self._operations, self._flow, self._isa = kernel.operations, kernel.flow, kernel.isa
        self._read = [_bytes_read(each) for each in self._operations]
        self._written = [reduce(or_, map(_bytes_of, each.writes), 0) for each in self._operations]

    def of_load(self, pc: int) -> int:
        """A bit for each byte of a lane's access, or 0 if the load is to be taken whole."""
        load = self._operations[pc]
        destination, size = load.form.shapes[0], load.access.lane_bytes if load.access else 0
        if size < 2 or not destination or destination.kind != "list":
            return 0
        used, found = self._used(pc, self._written[pc]), 0
        registers = {slot.position: slot.content for slot in load.slots}
        element_bytes = size // len(destination.parts)
        for index, element in enumerate(destination.parts):
            if isinstance(register := registers.get(element.slot), Register) and element.kind is RegisterFile.DATA:
                own = (used & _bytes_of(register)) >> 4 * (register.number or 0)
                is_extended = own >> element_bytes != 0  # the bytes above a narrow value may hold its sign
                found |= (own & (1 << element_bytes) - 1 | is_extended << element_bytes - 1) << index * element_bytes
            elif element.kind != "sink":
                return 0
        return 0 if found == (1 << size) - 1 else found

    def is_dropped(self, pc: int) -> bool:
        return not self._used(pc, self._written[pc])

    def is_dropped_after_call(self, pc: int) -> bool:
        """Whether the caller ignores the value that a call returns."""
        if self._isa == "sass":
            return not self._live[pc + 1] & _bytes_of(_MACHINE_RETURN_VALUE)
        own = (at for at in range(pc + 1, len(self._operations)) if not self._operations[at].instruction.implicit)
        fetches = takewhile(lambda at: self._operations[at].traits >= {Trait.FRAME, Trait.LOAD}, own)
        return all(map(self.is_dropped, fetches))

    @cached_property
    def _live(self) -> list[int]:
        """The bytes that are live before each instruction. A jump with unknown targets counts as reading everything."""
        graph, reads, kills = self._flow.across_calls, [], []
        for pc, operation in enumerate(self._operations):
            goes_anywhere = operation.has(Trait.JUMP) and graph.successors(pc) in ([], [pc + 1])
            reads.append(_EVERY_BYTE if goes_anywhere else self._read[pc])
            kills.append(0 if operation.is_guarded else self._written[pc])
        return graph.live_before(reads, kills)

    def _used(self, pc: int, pending: int) -> int:
        """Which of the `pending` bytes, written at `pc`, are read later.

        Liveness misses that a guarded write hides a value from readers with the same guard, so this walks forward for
        as long as control can fall through.
        """
        operations, used = self._operations, 0
        hidden = defaultdict[Guard, int](int)  # the bytes that hold something else in the lanes that a guard enables
        if operations[pc].guard:
            hidden[operations[pc].guard, not operations[pc].guard_inverted] = _EVERY_BYTE
        for later in range(pc + 1, len(operations)):
            pending &= self._live[later] & ~used
            operation = operations[later]
            if not pending or operation.has(Trait.JUMP):
                return used | pending
            guard = operation.guard, operation.guard_inverted
            away = 0 if operation.branch_target is None else self._live[operation.branch_target]
            used |= pending & (self._read[later] | away) & ~hidden[guard]
            if not falls_through(operation.instruction):
                break
            hidden[guard] |= self._written[later]
            pending &= ~(hidden[None, False] | hidden[guard] & hidden[operation.guard, not operation.guard_inverted])
            for register in operation.writes:
                if register.file.row_bits == 1:
                    hidden[register, False] = hidden[register, True] = 0
        return used
