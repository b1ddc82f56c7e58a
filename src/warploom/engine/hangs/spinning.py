"""Proves that a cluster's warps go round in circles for as long as memory stays as it is.

It runs them one instruction at a time, and then puts everything back. A warp spins if it comes back to a place with
every register that matters unchanged, having changed no memory. A count of tries that nothing tests does not matter.
"""

import ctypes
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import numpy as np

from warploom.compiler.codegen.handler import Half, handler_address
from warploom.compiler.linking.loader import LinkedKernel
from warploom.compiler.operations import Operation
from warploom.engine.warps.blocks import block_of, warp_of
from warploom.engine.warps.stepping import advance
from warploom.errors import KernelFault
from warploom.isa.program.operands import Register, RegisterFile
from warploom.isa.state.records import ALL_LANES, OP_BYTES, WARP_SIZE, Event, Grid, GroupState, Outcome, Request, Warp
from warploom.isa.traits import CLOCK_READS, Trait
from warploom.memory.layout import ARENA_BASE, ARENA_BYTES, SPARE_BASE
from warploom.native.intrinsics import address_of, call
from warploom.native.records import layout, size_of

Step = tuple[int, int]  # a pc, and the lanes that ran it

MOST_STEPS = 800  # for each warp
_PASSING_FIELDS = {"clock": 8, "request": 8, "watched_op": 8, "event_lanes": 4, "arguments": 24, "round_robin_lane": 4}
_TURN = layout(Warp).fields["round_robin_lane"].offset // 4
_RELEASING_EVENTS = (Event.EXIT, Event.BARRIER_ARRIVE, Event.CLUSTER_ARRIVE)
_PLAIN_ACCESSES = Trait.LOAD, Trait.STORE, Trait.ATOMIC, Trait.MBARRIER


class _Moves(Exception):
    """The cluster may be getting somewhere."""


@dataclass
class Spin:
    """What one warp does for ever."""

    warp: Warp
    lanes_at: dict[int, int]  # by the pc of each loop's read, or else of its branch
    addresses: dict[int, int]  # by pc, one that it reads in global memory


@dataclass
class _Trace:
    steps: list[Step] = field(default_factory=list)
    addresses: dict[int, int] = field(default_factory=dict)
    visits: list[tuple[int, np.ndarray, bytes]] = field(default_factory=list)
    spin: Spin | None = None
    loop: list[Step] = field(default_factory=list)  # once it spins
    repeated: int = 0


class SpinProver:
    def __init__(self, kernel: LinkedKernel, grid: Grid) -> None:
        self._kernel, self._grid = kernel, grid
        self._request = Request.new()
        self._masks: dict[tuple[Step, ...], np.ndarray | None] = {}

    def spins(self, storage: int) -> list[Spin] | None:
        """None unless each live warp either spins or waits at a barrier that never opens."""
        grid = self._grid
        saved = ctypes.string_at(storage, grid.blocks_per_cluster * grid.block_bytes)
        blocks = [block_of(grid, storage, rank) for rank in range(grid.blocks_per_cluster)]
        traces = [
            (warp_of(grid, block, index), _Trace())
            for block in blocks
            for index in range(grid.warps_per_block)
            if block.live >> index & 1
        ]
        try:
            while any(trace.spin is None and not _is_blocked(warp) for warp, trace in traces):
                for warp, trace in traces:
                    self._take_turn(warp, trace)
            for warp, trace in traces:  # what the others did later may have released it
                trace.repeated = 0
                while trace.repeated < len(trace.loop) and not _is_blocked(warp):
                    self._take_turn(warp, trace)
        except _Moves:
            return None
        finally:
            ctypes.memmove(storage, saved, len(saved))
        return [trace.spin for _, trace in traces if trace.spin]

    def _take_turn(self, warp: Warp, trace: _Trace) -> None:
        while not _is_blocked(warp):
            pc = warp.pc
            if trace.spin is None:
                trace.steps.append((pc, warp.active))
            elif (pc, warp.active) not in trace.loop:
                raise _Moves
            trace.repeated += 1
            if len(trace.steps) > MOST_STEPS:
                raise _Moves
            self._execute(warp, trace, pc)
            if warp.event in _RELEASING_EVENTS or advance(warp, pc) == Outcome.FAULTED:
                raise _Moves
            if warp.pc <= pc:
                trace.spin = trace.spin or self._visit(warp, trace)
                if trace.spin:
                    return

    def _execute(self, warp: Warp, trace: _Trace, pc: int) -> None:
        operation, grid = self._kernel.operations[pc], self._grid
        op, access = grid.ops + pc * OP_BYTES, operation.access
        if access and not operation.has(*_PLAIN_ACCESSES):
            raise _Moves
        places = []
        if access and access.space in ("global", "generic"):
            addresses = self._global_addresses(warp, operation, op)
            if addresses and access.kind != "store":
                trace.addresses[pc] = max(addresses)
            places = [(address, access.lane_bytes) for address in addresses if access.kind != "load"]
        if access and access.kind != "load":
            first = warp.shared - warp.block.rank * grid.block_bytes
            places += [(first + rank * grid.block_bytes, grid.shared_bytes) for rank in range(grid.blocks_per_cluster)]
        before = [ctypes.string_at(*place) for place in places]
        call(handler_address(operation.form), warp, op, warp.active, op)
        changed = [
            (at, old) for (at, size), old in zip(places, before, strict=True) if ctypes.string_at(at, size) != old
        ]
        for address, content in changed:
            ctypes.memmove(address, content, len(content))
        if changed:
            raise _Moves

    def _global_addresses(self, warp: Warp, operation: Operation, op: int) -> set[int]:
        request, memory, access = self._request, self._kernel.storage.memory, operation.access
        warp.request = request
        call(handler_address(operation.form, Half.ISSUE), warp, op, warp.active, op)
        lanes, row = request.lanes, request.addresses.numpy(WARP_SIZE).tolist()
        end = ARENA_BASE + ARENA_BYTES
        addresses = {at for lane, at in enumerate(row) if lanes >> lane & 1 and SPARE_BASE <= at < end}
        for address in addresses if access and access.kind != "load" else ():
            try:
                memory.view(address, access.lane_bytes if access else 0)
            except KernelFault:
                raise _Moves from None
            if memory.is_shared(address):  # the host could see a trial store before it is undone
                raise _Moves
        return addresses

    def _visit(self, warp: Warp, trace: _Trace) -> Spin | None:
        state = np.frombuffer(ctypes.string_at(address_of(warp), self._grid.warp_bytes), np.uint32)
        local = ctypes.string_at(warp.local, self._grid.local_bytes * WARP_SIZE)
        for start, earlier, earlier_local in reversed(trace.visits):
            if trace.steps[start] == (warp.pc, warp.active) and local == earlier_local:
                matters = self._what_matters(tuple(trace.steps[start:]))
                if matters is not None and not ((state ^ earlier) & matters).any():
                    if state[_TURN] != earlier[_TURN] and _has_lanes_left_out(warp, trace.steps[start:]):
                        continue
                    trace.loop = trace.steps[start:]
                    return self._spin(warp, trace.loop, trace.addresses)
        trace.visits.append((len(trace.steps), state, local))
        return None

    def _what_matters(self, steps: tuple[Step, ...]) -> np.ndarray | None:
        """The bits of a warp on which the course of a loop depends. None if it depends on the time."""
        if steps not in self._masks:
            mask, settled = np.zeros(self._grid.warp_bytes // 4, np.uint32), -1
            mask[: size_of(Warp) // 4] = ALL_LANES
            for name, size in _PASSING_FIELDS.items():
                mask[layout(Warp).fields[name].offset // 4 :][: size // 4] = 0
            while (count := int(np.bitwise_count(mask).sum())) != settled:
                earlier, settled = mask.copy(), count
                if not self._trace_all_back(earlier, steps):
                    self._masks[steps] = None
                    return None
                mask |= earlier
            self._masks[steps] = mask
        return self._masks[steps]

    def _trace_all_back(self, mask: np.ndarray, steps: tuple[Step, ...]) -> bool:
        at_pcs: dict[int | None, np.ndarray] = {}
        for pc, lanes in reversed(steps):
            is_idle = self._only_chooses_a_pause(pc, at_pcs)
            if not (is_idle or self._trace_back(mask, self._kernel.operations[pc], lanes)):
                return False
            at_pcs[pc] = mask.copy()
        return True

    def _only_chooses_a_pause(self, pc: int, later_masks: dict[int | None, np.ndarray]) -> bool:
        """Whether it is a branch whose sides come to the same, as when a wait looks at the time to back off."""
        if self._kernel.operations[pc].branch_target is None:
            return False
        if (mask := later_masks.get(self._kernel.flow.meeting_point(pc))) is None:
            return False
        decided = self._kernel.flow.decided_by(pc)
        if not all(each.is_register_only or each.has(Trait.BRANCH, Trait.YIELD) for each in decided):
            return False
        results = (self._bits_of(mask, register, ALL_LANES) for each in decided for register in each.writes)
        return not any((words & bits).any() for words, bits in results)

    def _trace_back(self, mask: np.ndarray, operation: Operation, lanes: int) -> bool:
        """Turns what matters after an instruction into what matters before it."""
        results = [self._bits_of(mask, register, lanes) for register in operation.writes]
        has_effects = operation.form.has_effects and not operation.has(Trait.SLEEP)
        if not (has_effects or operation.has(Trait.SETS_CARRY) or any((at & bits).any() for at, bits in results)):
            return True
        for words, bits in results if not operation.is_guarded else ():
            words &= ~bits
        sees_all_lanes = operation.has(Trait.SEES_WARP)
        for register in operation.reads:
            words, bits = self._bits_of(mask, register, ALL_LANES if sees_all_lanes else lanes)
            words |= bits
        return not operation.has(*CLOCK_READS)

    def _bits_of(self, mask: np.ndarray, register: Register, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """A register's words of the mask, and the bits in them that belong to some lanes."""
        words, rows = mask[self._kernel.registers.place(register) // 4 :], register.rows
        if register.file is RegisterFile.DATA:
            bits = np.array([ALL_LANES * (lanes >> lane & 1) for lane in range(WARP_SIZE)] * rows, np.uint32)
        else:
            bits = np.full(rows, lanes if register.file is RegisterFile.PREDICATE else ALL_LANES, np.uint32)
        return words[: len(bits)], bits

    def _spin(self, warp: Warp, steps: list[Step], addresses: dict[int, int]) -> Spin:
        operations, lanes_at, placed = self._kernel.operations, {}, 0
        reads = [step for step in steps if (access := operations[step[0]].access) and access.kind != "store"]
        for pc, lanes in (*(step for step in reads if step[0] in addresses), *reads, *reversed(steps)):
            if lanes & ~placed:
                lanes_at[pc], placed = lanes & ~placed, placed | lanes
        return Spin(warp, lanes_at, {pc: addresses[pc] for pc, _ in steps if pc in addresses})


def _has_lanes_left_out(warp: Warp, steps: list[Step]) -> bool:
    """Whether any lanes could yet be given a turn, and have had none in these steps."""
    groups = (warp.groups[index] for index in range(warp.group_count))
    ran = reduce(or_, (lanes for _, lanes in steps))
    return any(group.state <= GroupState.MEETING and group.lanes & ~ran for group in groups)


def _is_blocked(warp: Warp) -> bool:
    return bool(warp.block.blocked >> warp.index & 1)
