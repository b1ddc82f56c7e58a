"""The order in which an H100 runs the lanes of a warp, and where it brings them together. See docs/divergence.md.

Groups that a branch left behind are on a stack: they are the `STACKED` ones, and the last is the top. When the stack is
empty, lanes are chosen round-robin, whatever they wait for. A lane that waits runs its instruction again when chosen.
"""

from warploom.engine.warps.blocks import notify_watcher
from warploom.engine.warps.divergence import (
    add_group,
    convergence_barrier,
    lanes_at,
    lanes_in_state,
    lanes_with_address,
    lanes_with_mask,
    park,
    release,
    run_lanes,
    unpark,
)
from warploom.engine.warps.warp_sync import break_stalemate
from warploom.isa.state.records import Event, Group, GroupState, Outcome, Warp, WarpSync
from warploom.isa.state.watching import Notice
from warploom.native.functions import native
from warploom.native.intrinsics import count_bits, lowest_bit


@native
def push(warp: Warp, pc: int, lanes: int) -> None:
    """Puts lanes on the stack. If they run next they join no others, since the hardware still has their pc at hand."""
    if lanes:
        add_group(warp, pc, lanes, GroupState.STACKED, 0)
        warp.just_stacked = lanes


@native
def _stack_parked(warp: Warp, lanes: int) -> None:
    """Makes parked lanes ready, and stacks those that are at the lowest lane's instruction."""
    if lanes:
        release(warp, lanes)
        pc = _group_of(warp, lowest_bit(lanes)).pc
        together = lanes & lanes_at(warp, pc, GroupState.READY)
        unpark(warp, together)
        add_group(warp, pc, together, GroupState.STACKED, 0)
        warp.just_stacked = 0


@native
def _group_of(warp: Warp, lane: int) -> Group:
    """The lane must be parked."""
    index = 0
    while warp.groups[index].lanes >> lane & 1 == 0:
        index += 1
    return warp.groups[index]


@native
def _lanes_up_to(warp: Warp, last_state: int) -> int:
    """The parked lanes that are at least as ready as `last_state`."""
    lanes = 0
    for index in range(warp.group_count):
        if warp.groups[index].state <= last_state:
            lanes |= warp.groups[index].lanes
    return lanes


@native
def _top_of_stack(warp: Warp) -> int:
    for index in range(warp.group_count - 1, -1, -1):
        if warp.groups[index].state == GroupState.STACKED:
            return index
    return -1


@native
def _round_robin(warp: Warp, lanes: int) -> int:
    later = lanes >> warp.round_robin_lane << warp.round_robin_lane
    return lowest_bit(later if later else lanes)


@native
def _run(warp: Warp, pc: int, lanes: int) -> None:
    """Runs lanes, and moves the round-robin pointer past them."""
    run_lanes(warp, pc, lanes)
    if warp.live & ~lanes:
        warp.round_robin_lane = _round_robin(warp, warp.live & ~lanes)


@native
def branch_in_sass(warp: Warp, target: int) -> None:
    taken, others, following = warp.event_lanes, warp.active & ~warp.event_lanes, warp.pc + 1
    if count_bits(taken) < count_bits(others):
        push(warp, following, others)
        warp.pc, warp.active = target, taken
    else:
        push(warp, target, taken)
        warp.pc, warp.active = following, others


@native
def _can_meet(warp: Warp) -> bool:
    """Whether some lanes that wait under a mask will find, when they try again, that all have come."""
    for index in range(warp.group_count):
        group = warp.groups[index]
        present = _in_sections(warp, group.detail) if group.lanes & warp.section_waiters else group.lanes
        if group.state == GroupState.MEETING and group.detail & warp.live & ~present == 0:
            return True
    return False


@native
def _in_sections(warp: Warp, mask: int) -> int:
    """The lanes that wait under a mask at any collective section."""
    return lanes_in_state(warp, GroupState.MEETING, mask) & warp.section_waiters


@native
def switch_in_sass(warp: Warp) -> Outcome:
    """Chooses what runs next, once every running lane has been parked or has exited."""
    top, just_stacked, outcome = _top_of_stack(warp), warp.just_stacked, Outcome.RUNNING
    warp.just_stacked = 0
    if top >= 0:
        pc = warp.groups[top].pc
        if warp.groups[top].lanes == just_stacked:
            _run(warp, pc, just_stacked)
            return outcome
    else:
        candidates = _lanes_up_to(warp, GroupState.MEETING)
        if _lanes_up_to(warp, GroupState.CONVERGING) == 0 and not _can_meet(warp):
            outcome = break_stalemate(warp)
            if warp.event == Event.FAULT:
                return Outcome.FAULTED
            candidates = _lanes_up_to(warp, GroupState.READY)
        others = candidates & ~warp.active
        pc = _group_of(warp, _round_robin(warp, others if others else candidates)).pc
    barrier = 0
    for index in range(warp.group_count):
        if warp.groups[index].pc == pc and warp.groups[index].state == GroupState.CONVERGING:
            barrier = warp.groups[index].detail
    _run(warp, pc, lanes_at(warp, pc, GroupState.MEETING))
    if barrier and _top_of_stack(warp) < 0:  # the lanes give up waiting, which is why a barrier cannot deadlock
        convergence_barrier(warp, barrier)[0] = 0
    return outcome


@native
def converge(warp: Warp, lanes: int, barrier: int) -> Outcome:
    """`BSYNC`. Only the barrier's members wait, and only for members that could run."""
    members, pc = convergence_barrier(warp, barrier)[0] & warp.live, warp.pc
    arriving, passing = lanes & members, warp.active & ~(lanes & members)
    warp.pc = pc + 1
    if arriving == 0:
        return Outcome.RUNNING
    runnable, yielded = _lanes_up_to(warp, GroupState.READY) | passing, lanes_in_state(warp, GroupState.YIELDED, 0)
    if members & runnable or (runnable and members & yielded):
        park(warp, pc, arriving, GroupState.CONVERGING, barrier)
        if passing == 0:
            return switch_in_sass(warp)
        warp.active = passing
        return Outcome.RUNNING
    waited = members & lanes_in_state(warp, GroupState.CONVERGING, barrier) & lanes_at(warp, pc, GroupState.CONVERGING)
    convergence_barrier(warp, barrier)[0] = 0
    if members & ~waited & ~arriving:
        release(warp, members & _lanes_up_to(warp, GroupState.CONVERGING))
    if waited:
        _run(warp, pc + 1, warp.active | waited)
    bit = 1 << (barrier >> 2 & 31)  # as `semantics.flow` numbers them
    if warp.shared_barriers & bit:  # the hardware cannot assume that all waited here, and runs the instruction again
        warp.shared_barriers &= ~bit
        warp.pc = pc
    return Outcome.RUNNING


@native
def release_if_complete(warp: Warp, barrier: int, leavers: int) -> None:
    """For a barrier that has lost members. If fewer lanes wait at it than have left it, they run first."""
    members = convergence_barrier(warp, barrier)[0] & warp.live
    if members & (warp.active | _lanes_up_to(warp, GroupState.YIELDED)):
        return
    convergence_barrier(warp, barrier)[0] = 0
    waiting = members & _lanes_up_to(warp, GroupState.CONVERGING)
    if waiting == 0 or (warp.active and count_bits(leavers) <= count_bits(waiting)):
        _stack_parked(warp, waiting)
        return
    release(warp, waiting)
    push(warp, warp.pc, warp.active)
    pc = _group_of(warp, _round_robin(warp, waiting)).pc
    _run(warp, pc, waiting & lanes_at(warp, pc, GroupState.READY))


@native
def exit_in_sass(warp: Warp) -> Outcome:
    """For when some lanes have exited, and `Warp.active` has lost them."""
    left = _lanes_up_to(warp, GroupState.CONVERGING) & ~_lanes_up_to(warp, GroupState.YIELDED)
    while left:
        group = _group_of(warp, lowest_bit(left))
        left &= ~group.lanes
        if group.state == GroupState.CONVERGING:
            members = convergence_barrier(warp, group.detail)[0] & warp.live
            if members and members & ~lanes_in_state(warp, GroupState.CONVERGING, group.detail) == 0:
                release_if_complete(warp, group.detail, warp.active)
        left &= ~warp.active
    return Outcome.RUNNING if warp.active else switch_in_sass(warp)


@native
def first_small_group(warp: Warp, lanes: int, by_address: bool) -> int:
    """Splits lanes by jump address or by mask, and gives the first part that holds at most half of them."""
    rest = lanes
    while rest:
        lane = lowest_bit(rest)
        team = lanes_with_address(warp, lanes, lane) if by_address else lanes_with_mask(warp, lanes, lane)
        if 2 * count_bits(team) <= count_bits(lanes):
            return team
        rest &= ~team
    return lanes


@native
def synchronise(warp: Warp, lanes: int, kind: int, section_end: int) -> Outcome:
    """`WARPSYNC`, and any instruction that needs its lanes together. Lanes with one mask go, and the rest retry."""
    pc, is_collective = warp.pc, kind == WarpSync.COLLECTIVE
    push(warp, pc + 1, warp.active & ~lanes)
    if is_collective and lanes & warp.section_done:  # they have run another section in place of this one
        warp.pc, warp.active = section_end, lanes & warp.section_done
        warp.section_done &= ~lanes
        push(warp, pc, lanes & ~warp.active)
        _stack_parked(warp, warp.section_done if lanes == warp.active else 0)
        return Outcome.RUNNING
    team = first_small_group(warp, lanes, False)
    mask, rest = warp.masks[lowest_bit(team)], lanes & ~team
    joiners = _in_sections(warp, mask) if is_collective else 0
    push(warp, pc, rest)
    if mask & warp.live & ~joiners & ~team:
        warp.section_waiters = warp.section_waiters | team if is_collective else warp.section_waiters & ~team
        park(warp, pc, team, GroupState.MEETING, mask)
        return switch_in_sass(warp)
    notify_watcher(warp, Notice.MET, team | joiners)
    if is_collective:
        _start_section(warp, joiners, rest)
    run_lanes(warp, pc if kind == WarpSync.OPERATION else pc + 1, team | joiners)
    return Outcome.RUNNING


@native
def _start_section(warp: Warp, joiners: int, retries: int) -> None:
    """The lanes that come last run their section for all. The sections of the others use the same registers."""
    warp.section_joiners, warp.section_retries = joiners, retries
    while joiners:
        warp.masks[lowest_bit(joiners)] = _group_of(warp, lowest_bit(joiners)).pc
        joiners &= joiners - 1


@native
def end_section(warp: Warp) -> None:
    """`ENDCOLLECTIVE`. The lanes that had waited go back to their own sections, which they will skip."""
    joiners = left = warp.section_joiners
    while left:
        together = lanes_with_mask(warp, left, lowest_bit(left))
        park(warp, warp.masks[lowest_bit(left)], together, GroupState.READY, 0)
        left &= ~together
    warp.section_done |= joiners
    _stack_parked(warp, 0 if warp.section_retries else warp.section_done)
    warp.section_joiners = warp.section_retries = 0
    warp.pc += 1
    if joiners:
        _run(warp, warp.pc, warp.active & ~joiners)
