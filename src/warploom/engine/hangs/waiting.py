"""Says which threads are where, and what they wait for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from warploom.compiler.operations import location
from warploom.engine.hangs.spinning import Spin
from warploom.engine.launch import Launch
from warploom.engine.threads import LINEINFO_HINT, Thread
from warploom.engine.warps.blocks import warp_of
from warploom.engine.warps.warp_sync import sync_pc, waits_for_lanes
from warploom.isa.program.printer import format_instruction
from warploom.isa.state.records import BLOCK_BARRIERS, WARP_SIZE, Block, Event, Grid, GroupState, Warp
from warploom.isa.traits import Trait
from warploom.native.intrinsics import address_of, count_bits, lowest_bit

MOST_PLACES = 12


class _Waiters(NamedTuple):
    pc: int
    lanes: int
    doing: str
    detail: str = ""  # true of the first of them


def _at_barrier(warp: Warp) -> _Waiters:
    block = warp.block
    number = next(number for number in range(BLOCK_BARRIERS) if block.barriers[number].waiting >> warp.index & 1)
    barrier = block.barriers[number]
    arrived, expected = barrier.arrived_warps, barrier.expected_warps or count_bits(block.live)
    detail = f", which has {arrived * WARP_SIZE} of the {expected * WARP_SIZE} threads that it needs"
    pc = warp.pc if warp.event == Event.FAULT else warp.pc - 1  # only the warp that is blamed has been stepped back
    return _Waiters(pc, warp.active, f"waiting at barrier {number}", detail)


def _waiters(launch: Launch, warp: Warp, spin: Spin | None) -> Iterator[_Waiters]:
    left = warp.live
    if spin:
        for pc, lanes in spin.lanes_at.items():
            operation, left = launch.kernel.operations[pc], left & ~lanes
            if pc in spin.addresses:
                yield _Waiters(pc, lanes, "spinning", f" on {launch.services.memory.describe(spin.addresses[pc])}")
            elif operation.has(Trait.MBARRIER):
                yield _Waiters(pc, lanes, "waiting on an mbarrier")
            elif operation.access:
                yield _Waiters(pc, lanes, "spinning on shared memory")
            else:
                in_cluster = operation.has(Trait.CLUSTER_BARRIER)
                yield _Waiters(pc, lanes, "waiting at the cluster's barrier" if in_cluster else "in an endless loop")
    elif warp.block.blocked >> warp.index & 1:
        yield _at_barrier(warp)
        left &= ~warp.active
    for group in (warp.groups[index] for index in range(warp.group_count)):
        lanes, left = group.lanes & left, left & ~group.lanes
        if waits_for_lanes(group.state):
            detail = f": those of the mask {group.detail & ~lanes:#010x}"
            yield _Waiters(sync_pc(group), lanes, "waiting for other lanes", detail)
        elif group.state in (GroupState.AT_BARRIER, GroupState.PASSING_BARRIER):
            yield _Waiters(group.pc - 1, lanes, f"waiting at barrier {group.detail}")
        else:
            yield _Waiters(group.pc, lanes, "waiting for the rest of the warp")
    yield _Waiters(warp.pc, left, "running")


def who_waits_where(launch: Launch, grid: Grid, blocks: Iterable[Block], spins: Sequence[Spin] = ()) -> str:
    """Two indented lines for each instruction at which threads are."""
    by_warp = {address_of(spin.warp): spin for spin in spins}
    counts: dict[tuple[int, str], int] = {}
    firsts: dict[tuple[int, str], tuple[Thread, str]] = {}
    for block in blocks:
        for warp in (warp_of(grid, block, index) for index in range(32) if block.live >> index & 1):
            for pc, lanes, doing, detail in _waiters(launch, warp, by_warp.get(address_of(warp))):
                if lanes:
                    counts[pc, doing] = counts.get((pc, doing), 0) + count_bits(lanes)
                    firsts.setdefault((pc, doing), (Thread(launch.services.memory, warp, lowest_bit(lanes)), detail))
    lines = []
    for (pc, doing), count in sorted(counts.items())[:MOST_PLACES]:
        operation, (thread, detail) = launch.kernel.operations[pc], firsts[pc, doing]
        where = location(launch.kernel.storage.module, operation.function, operation.instruction)
        lines.append(f"  {count:,} thread{'s are' if count > 1 else ' is'} {doing}{detail}")
        lines.append(f"    {where}, {'first ' if count > 1 else ''}{thread.position}")
        if operation.instruction.source is None:
            lines.append(f"    {format_instruction(operation.instruction).strip()}")
    if len(counts) > MOST_PLACES:
        lines.append(f"  and others are at {len(counts) - MOST_PLACES} more places")
    if any(launch.kernel.operations[pc].instruction.source is None for pc, _ in counts):
        lines.append(f"  {LINEINFO_HINT}")
    return "\n".join(lines)
