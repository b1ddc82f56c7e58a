"""The order that barriers give, and their misuse."""

from warploom.check.races.vector_clocks import join, learn, publish, sync_lanes
from warploom.check.records import Checker, Numbers, Problem, Role, Site, WarpState, own_block, state_of
from warploom.check.reports import report
from warploom.engine.barriers import cluster_has_arrived
from warploom.engine.blocks import Words, warp_of
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, view
from warploom.state.records import ALL_LANES, BLOCK_BARRIERS, WARP_SIZE, Block, Event, GroupState, Warp

_WARPGROUP_WARPS = 4


@native
def _add_exited(checker: Checker, block: int, exited: int, clock: Numbers) -> None:
    """A warp that has exited counts as having arrived."""
    while exited:
        state = state_of(checker, block, lowest_bit(exited))
        exited &= exited - 1
        join(clock, state.clock, checker.width)
        clock[state.number] = state.tick


@native
def note_parting(warp: Warp, state: WarpState) -> None:
    if state.last_lanes & ~warp.live and state.last_access >= 0:
        state.parting_access, state.parting_lanes = state.last_access, state.last_lanes & ~warp.live
        state.last_lanes = 0


@native
def check_parted(checker: Checker, warp: Warp, state: WarpState, mask: int, problem: int, wait_pc: int) -> None:
    """Lanes may exit early, but not by way of what comes after a wait for them."""
    note_parting(warp, state)
    lanes, pc = state.parting_lanes & mask, state.instance.pc
    if lanes:
        checker.sites[state.parting_access].skips, state.left_waiting = 1, warp.live
        state.instance.pc, state.instance.address, state.parting_lanes = state.parting_access, mask, 0
        report(checker, warp, state, problem, lowest_bit(lanes), wait_pc)
        state.instance.pc = pc


@native
def reach_barrier(checker: Checker, warp: Warp, state: WarpState, site: Site) -> None:
    """Some lanes have executed a block barrier."""
    block, pc, lanes = own_block(checker, warp), state.instance.pc, warp.event_lanes
    if not site.for_whole_block or warp.arguments[0] != 0:
        return
    if block.arrival_pc >= 0 and block.arrival_pc != pc:
        report(checker, warp, state, Problem.DIFFERENT_BARRIERS, lowest_bit(lanes), block.arrival_pc)
    block.arrival_pc = pc


@native
def check_stragglers(checker: Checker, warp: Warp, state: WarpState, site: Site, lanes: int) -> None:
    """Lanes may do other things while the rest of their warp waits for them, but not what comes after the wait."""
    if site.skips and lanes & state.left_waiting:
        site.rejoins = 1
    for index in range(warp.group_count):
        group = warp.groups[index]
        meeting_pc = group.pc - (group.state == GroupState.SYNCING)
        waits = group.state == GroupState.MEETING or group.state == GroupState.SYNCING
        if waits and group.detail & lanes and not checker.sites[meeting_pc].for_whole_block:
            site.skips, state.left_waiting, state.instance.address = 1, group.lanes, group.detail
            report(checker, warp, state, Problem.SKIPPED_MEETING, lowest_bit(group.detail & lanes), meeting_pc)


@native
def arrive(checker: Checker, warp: Warp, state: WarpState, number: int) -> None:
    if number == 0 and own_block(checker, warp).arrival_pc >= 0:
        check_parted(checker, warp, state, ALL_LANES, Problem.SKIPPED_BARRIER, own_block(checker, warp).arrival_pc)
    state.last_access = -1
    publish(checker, state, view(Numbers, own_block(checker, warp).barrier_clocks[number]))


@native
def _check_absentees(checker: Checker, warp: Warp, exited: int, barrier_pc: int) -> None:
    """A warp may exit early, but not by way of what comes after the barrier."""
    block, has_skipped = warp.block, False
    for index in range(warp.grid.warps_per_block):
        state = state_of(checker, address_of(block), index)
        if exited >> index & 1 and state.last_access >= 0:
            state.instance.pc, state.last_access, has_skipped = state.last_access, -1, True
            checker.sites[state.instance.pc].skips = 1
            report(checker, warp_of(warp.grid, block, index), state, Problem.EXITED_PAST_BARRIER, 0, barrier_pc)
    for index in range(warp.grid.warps_per_block * has_skipped):
        state_of(checker, address_of(block), index).left_waiting = ALL_LANES


@native
def open_barrier(checker: Checker, warp: Warp, number: int) -> None:
    block, own = warp.block, own_block(checker, warp)
    clock, waiting = view(Numbers, own.barrier_clocks[number]), block.barriers[number].waiting
    exited = (1 << warp.grid.warps_per_block) - 1 & ~block.live
    _add_exited(checker, address_of(block), exited, clock)
    if number == 0:
        if own.arrival_pc >= 0 and exited:
            _check_absentees(checker, warp, exited, own.arrival_pc)
        own.arrival_pc = -1
    while waiting:
        learn(checker, state_of(checker, address_of(block), lowest_bit(waiting)), clock)
        waiting &= waiting - 1


@native
def pass_cluster_barrier(checker: Checker, warp: Warp, state: WarpState) -> None:
    grid, lanes = warp.grid, warp.event_lanes
    phase = (warp.cluster_phase >> lowest_bit(lanes) & 1) ^ (warp.event == Event.CLUSTER_ARRIVE)
    clock = view(Numbers, state.cluster.barrier_clocks[BLOCK_BARRIERS + phase])
    if warp.event == Event.CLUSTER_ARRIVE:
        publish(checker, state, clock)
    elif cluster_has_arrived(warp, lanes):
        for rank in range(grid.blocks_per_cluster):
            block = address_of(warp.block) + (rank - warp.block.rank) * grid.block_bytes
            _add_exited(checker, block, (1 << grid.warps_per_block) - 1 & ~view(Block, block).live, clock)
        learn(checker, state, clock)


@native
def await_products(checker: Checker, warp: Warp, state: WarpState) -> None:
    """The warps of a group read their operands together, so one may release them for all."""
    first = warp.index - warp.index % _WARPGROUP_WARPS
    for index in range(first, min(first + _WARPGROUP_WARPS, warp.grid.warps_per_block)):
        other = state_of(checker, address_of(warp.block), index)
        state.clock[other.number] = max(state.clock[other.number], other.last_product)


@native
def check_members(checker: Checker, warp: Warp, state: WarpState, lanes: int, masks: Words, stride: int) -> None:
    """Each lane must be in its own mask, and those that it names and that are here must have the same."""
    is_sync = checker.sites[state.instance.pc].role == Role.WARP_SYNC
    remaining = lanes
    while remaining:
        mask, same = masks[lowest_bit(remaining) * stride], 0
        for lane in range(WARP_SIZE):
            same |= (masks[lane * stride] == mask) << lane
        same &= lanes
        remaining &= ~same
        state.instance.address = mask
        if same & ~mask:
            report(checker, warp, state, Problem.NOT_IN_MASK, lowest_bit(same & ~mask), -1)
        elif mask & lanes & ~same:
            report(checker, warp, state, Problem.MASKS_DIFFER, lowest_bit(same), -1)
        if is_sync and (mask | same) & warp.live & ~lanes == 0:
            sync_lanes(checker, state, mask & lanes, warp.live)
