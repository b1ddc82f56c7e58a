"""Warp-level synchronisation under a member mask: `__syncwarp`, `shfl.sync` and their kin.

Lanes "meet" when all live lanes of a mask wait under that same mask. They need not wait at the same instruction.
"""

from warploom.engine.warps.barriers import arrive
from warploom.engine.warps.blocks import notify_watcher
from warploom.engine.warps.divergence import fail, lanes_in_state, lanes_with_mask, park, release
from warploom.errors import FaultKind
from warploom.isa.state.records import OP_BYTES, Group, GroupState, Op, Outcome, Warp
from warploom.isa.state.watching import Notice
from warploom.native.functions import native
from warploom.native.intrinsics import call, lowest_bit, view


@native
def waits_for_lanes(state: int) -> bool:
    return state == GroupState.MEETING or state == GroupState.SYNCING


@native
def park_by_mask(warp: Warp, pc: int, lanes: int, state: GroupState) -> None:
    while lanes:
        first = lowest_bit(lanes)
        team = lanes_with_mask(warp, lanes, first)
        park(warp, pc, team, state, warp.masks[first])
        lanes &= ~team


@native
def waiting_under(warp: Warp, mask: int) -> int:
    return lanes_in_state(warp, GroupState.MEETING, mask) | lanes_in_state(warp, GroupState.SYNCING, mask)


@native
def sync_pc(group: Group) -> int:
    """The instruction at which a group waits for other lanes."""
    return group.pc - 1 if group.state == GroupState.SYNCING else group.pc


@native
def complete_sync(warp: Warp, present: int) -> None:
    """Makes the lanes ready. If they are all at one instruction, they have yet to run it."""
    notify_watcher(warp, Notice.MET, present)
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.state == GroupState.MEETING and group.lanes & present and group.lanes != present:
            # They met at different instructions. Each runs now, before any lane can offer another value.
            op = view(Op, warp.grid.ops + group.pc * OP_BYTES)
            warp.meeting = present
            call(op.handler, warp, op, group.lanes, op)
            warp.meeting = 0
            group.pc += 1
            warp.met_apart |= group.lanes
    release(warp, present)


@native
def _waiting_closure(warp: Warp, first: int) -> int:
    """A group, the lanes it waits for and those that they wait for, whatever their masks. 0 unless all are waiting."""
    wanted = warp.groups[first].lanes
    present = 0
    growing = True
    while growing:
        growing = False
        for index in range(warp.group_count):
            group = warp.groups[index]
            if waits_for_lanes(group.state) and group.lanes & wanted & ~present:
                present |= group.lanes
                wanted |= group.lanes | group.detail
                growing = True
    return 0 if wanted & warp.live & ~present else present


@native
def break_stalemate(warp: Warp) -> Outcome:
    """Readies some lanes, or faults, when all wait for lanes that cannot come or are at a block barrier.

    Lanes that name each other in masks that differ have undefined results, so they may as well meet.
    """
    for index in range(warp.group_count):
        if waits_for_lanes(warp.groups[index].state) and _waiting_closure(warp, index):
            complete_sync(warp, _waiting_closure(warp, index))
            return Outcome.RUNNING
    for index in range(warp.group_count):
        group = warp.groups[index]
        if waits_for_lanes(group.state):
            warp.pc = sync_pc(group)
            return fail(warp, FaultKind.DEADLOCK, group.lanes, 0)
    state, number = warp.groups[0].state, warp.groups[0].detail
    release(warp, lanes_in_state(warp, state, number))
    warp.met_apart = 0
    return arrive(warp, number, state == GroupState.AT_BARRIER)
