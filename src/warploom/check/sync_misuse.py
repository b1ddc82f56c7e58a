"""Finds threads that skip a barrier or a warp collective, and member masks that are wrong."""

from warploom.check.kinds import Problem, SyncRole
from warploom.check.races.vector_clocks import sync_lanes
from warploom.check.records import Checker, Site, WarpState, own_block, state_of
from warploom.check.reports import report
from warploom.engine.warps.blocks import Words, warp_of
from warploom.isa.state.records import ALL_LANES, WARP_SIZE, GroupState, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit


@native
def note_exits(warp: Warp, state: WarpState) -> None:
    if state.last_lanes & ~warp.live and state.last_access >= 0:
        state.exited_access, state.exited_lanes = state.last_access, state.last_lanes & ~warp.live
        state.last_lanes = 0


@native
def check_exited_lanes(checker: Checker, warp: Warp, state: WarpState, mask: int, problem: int, wait_pc: int) -> None:
    """Reports exited lanes of `mask` whose last access may lie after the wait. Merely exiting early is allowed."""
    note_exits(warp, state)
    lanes, pc = state.exited_lanes & mask, state.occurrence.pc
    if lanes:
        checker.sites[state.exited_access].skips, state.left_waiting = 1, warp.live
        state.occurrence.pc, state.occurrence.address, state.exited_lanes = state.exited_access, mask, 0
        report(checker, warp, state, problem, lowest_bit(lanes), wait_pc)
        state.occurrence.pc = pc


@native
def reach_barrier(checker: Checker, warp: Warp, state: WarpState, site: Site) -> None:
    """Reports lanes that are at a different `__syncthreads()` from the rest of their block."""
    block, pc, lanes = own_block(checker, warp), state.occurrence.pc, warp.event_lanes
    if not site.for_whole_block or warp.arguments[0] != 0:
        return
    if block.arrival_pc >= 0 and block.arrival_pc != pc:
        report(checker, warp, state, Problem.DIFFERENT_BARRIERS, lowest_bit(lanes), block.arrival_pc)
    block.arrival_pc = pc


@native
def check_awaited_lanes(checker: Checker, warp: Warp, state: WarpState, site: Site, lanes: int) -> None:
    """Reports lanes that access memory while others wait for them. `Triage` drops those that may yet arrive."""
    if site.skips and lanes & state.left_waiting:
        site.rejoins = 1
    for index in range(warp.group_count):
        group = warp.groups[index]
        meeting_pc = group.pc - 1 if group.state == GroupState.SYNCING else group.pc
        waits = group.state == GroupState.MEETING or group.state == GroupState.SYNCING
        if waits and group.detail & lanes and not checker.sites[meeting_pc].for_whole_block:
            site.skips, state.left_waiting, state.occurrence.address = 1, group.lanes, group.detail
            report(checker, warp, state, Problem.SKIPPED_MEETING, lowest_bit(group.detail & lanes), meeting_pc)


@native
def check_exited_warps(checker: Checker, warp: Warp) -> None:
    """Reports exited warps whose last access may lie after the barrier. Merely exiting early is allowed."""
    block, own, has_skipped = warp.block, own_block(checker, warp), False
    barrier_pc, own.arrival_pc = own.arrival_pc, -1
    if barrier_pc < 0 or block.live == (1 << warp.grid.warps_per_block) - 1:
        return
    for index in range(warp.grid.warps_per_block):
        state = state_of(checker, address_of(block), index)
        if not block.live >> index & 1 and state.last_access >= 0:
            state.occurrence.pc, state.last_access, has_skipped = state.last_access, -1, True
            checker.sites[state.occurrence.pc].skips = 1
            report(checker, warp_of(warp.grid, block, index), state, Problem.EXITED_PAST_BARRIER, 0, barrier_pc)
    if has_skipped:
        for index in range(warp.grid.warps_per_block):
            state_of(checker, address_of(block), index).left_waiting = ALL_LANES


@native
def check_members(checker: Checker, warp: Warp, state: WarpState, lanes: int, masks: Words, stride: int) -> None:
    """Each lane must be in its own mask, and the active lanes that it names must have the same mask."""
    is_sync = checker.sites[state.occurrence.pc].role == SyncRole.WARP_SYNC
    remaining = lanes
    while remaining:
        mask, same = masks[lowest_bit(remaining) * stride], 0
        for lane in range(WARP_SIZE):
            same |= (masks[lane * stride] == mask) << lane
        same &= lanes
        remaining &= ~same
        state.occurrence.address = mask
        if same & ~mask:
            report(checker, warp, state, Problem.NOT_IN_MASK, lowest_bit(same & ~mask), -1)
        elif mask & lanes & ~same:
            report(checker, warp, state, Problem.MASKS_DIFFER, lowest_bit(same), -1)
        if is_sync and (mask | same) & warp.live & ~lanes == 0:
            sync_lanes(checker, state, mask & lanes, warp.live)
