"""Follows the pointers among a kernel's parameters to the addresses of its accesses to global memory."""

import struct
from functools import cached_property

from warploom.check.analysis.instructions import GLOBAL_SPACES, RegisterRow, operand_registers, rows_in, spaces
from warploom.check.memory.allocator import CheckedMemory
from warploom.check.memory.shadow import shadow
from warploom.compiler.analysis.flow_graph import Facts
from warploom.compiler.linking.loader import LinkedKernel
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Constant, Register
from warploom.isa.state.addresses import PARAMETER_BANK
from warploom.isa.traits import Trait
from warploom.memory.arena import Allocation
from warploom.memory.layout import Zone

WORTHWHILE_BYTES = 1 << 16
_POINTER_BYTES = 8
_FROM_MEMORY = 1  # a set of sources has this bit, then one for each eight bytes of the parameters


def _words(registers: list[Register]) -> list[RegisterRow]:
    return rows_in([each for each in registers if each.file.row_bits > 1])


def _pointers_in(parameters: bytes) -> dict[int, int]:
    """Each eight bytes of the parameters as a possible pointer, keyed by its bit in a set of sources."""
    count = len(parameters) // _POINTER_BYTES
    return {2 << index: word for index, word in enumerate(struct.unpack_from(f"{count}Q", parameters))}


class Pointers:
    def __init__(self, kernel: LinkedKernel) -> None:
        self._operations, self._flow = kernel.operations, kernel.flow
        (self._first_parameter,) = kernel.directives.get("parameter_offset", (0,))

    def read_only(self, parameters: bytes, memory: CheckedMemory) -> list[Allocation]:
        """The written start of each allocation that the launch is given and cannot write."""
        given = {bit: found for bit, pointer in _pointers_in(parameters).items() if (found := memory.find(pointer))}
        if sum(each.size for each in given.values()) < WORTHWHILE_BYTES or self._flow.is_tangled:
            return []
        untouched = set(given.values())
        for sources in self._sources_of_stores:
            reached = {allocation for bit, allocation in given.items() if sources & bit}
            if sources & _FROM_MEMORY or not reached:
                return []
            untouched -= reached
        lasting = (each for each in untouched if Zone.of(each.address) is not Zone.INTERNAL)  # kernels free heap blocks
        return [shadow().written_start(each) for each in sorted(lasting)]

    def allocations_behind(self, pc: int, parameters: bytes, memory: CheckedMemory) -> list[Allocation]:
        """The allocations that an instruction's address is derived from. A pointer may be just past the end of one."""
        pointers = [pointer for bit, pointer in _pointers_in(parameters).items() if self._sources.get(pc, 0) & bit]
        found = (memory.freed_at(each) or memory.find(each) or memory.find(each - 1) for each in pointers)
        return [each for each in found if each]

    def _own_sources(self, operation: Operation) -> int:
        sources = 0
        for slot in operation.slots:
            if isinstance(slot.content, Constant) and slot.content.bank != PARAMETER_BANK:
                sources |= _FROM_MEMORY if slot.size >= _POINTER_BYTES else 0
            elif isinstance(slot.content, Constant) and slot.content.offset >= self._first_parameter:
                sources |= 2 << (slot.content.offset - self._first_parameter) // _POINTER_BYTES
        return sources

    def _effect(self, operation: Operation) -> tuple[int, list[RegisterRow], list[RegisterRow]]:
        """The sources that an instruction adds, the rows whose sources it passes on, and the rows that get them."""
        results = _words(operation.writes)
        if access := operation.access:  # a pointer may be spilt in halves
            holds_pointer = len(results) > 1 or access.space not in ("global", "shared", "cluster")
            own, passed = _FROM_MEMORY if holds_pointer else 0, []
        else:
            own, passed = self._own_sources(operation), _words(operation.reads)
        return own, passed + results if operation.is_guarded else passed, results

    @cached_property
    def _sources_of_stores(self) -> set[int]:
        return {each for pc, each in self._sources.items() if self._operations[pc].form.definition.access != "load"}

    @cached_property
    def _sources(self) -> dict[int, int]:
        """By pc, the set of sources of each global access's address."""
        if self._flow.is_tangled:
            return {}
        operations = self._operations
        accesses = {
            pc: _words(operand_registers(each, each.form.main_address()))
            for pc, each in enumerate(operations)
            if spaces(each) & GLOBAL_SPACES
        }
        effects, found = [self._effect(each) for each in operations], {}

        def united(sources: int, rows: list[RegisterRow], facts: Facts) -> int:
            for row in rows:
                sources |= facts.get(row, 0)
            return sources

        def visit(pc: int, facts: Facts) -> None:
            if pc in accesses and operations[pc].has(Trait.TENSOR):  # the address comes from a tensor map
                found[pc] = _FROM_MEMORY
            elif pc in accesses:
                found[pc] = united(self._own_sources(operations[pc]), accesses[pc], facts)
            own, passed, results = effects[pc]
            facts.update(dict.fromkeys(results, united(own, passed, facts)))

        self._flow.across_calls.propagate({}, visit)
        return found
