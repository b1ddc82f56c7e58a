"""The order in which an H100 runs the lanes of a warp, and where it brings them together. See docs/divergence.md.

Each group that a branch leaves behind has its lowest lane put on a stack. When the stack is empty, lanes are chosen
round-robin, whatever they wait for. A lane that waits runs its instruction again when chosen.
"""

from warploom.engine.warps.blocks import notify_watcher
from warploom.engine.warps.divergence import (
    convergence_barrier,
    lanes_at,
    lanes_in_state,
    lanes_with_address,
    lanes_with_mask,
    park,
    release,
    run_lanes,
)
from warploom.engine.warps.warp_sync import break_stalemate, park_by_mask
from warploom.isa.state.records import Event, Group, GroupState, Outcome, Warp, WarpSync
from warploom.isa.state.watching import Notice
from warploom.native.functions import native
from warploom.native.intrinsics import count_bits, lowest_bit

# `Warp.lane_stack` holds five entries, the top one in its low bits. An entry is a lane's number, plus `_USED`.
_ENTRY_BITS, _USED, _STACK_MASK = 6, 32, (1 << 30) - 1


@native
def _push_lane(warp: Warp, lane: int) -> None:
    warp.lane_stack = (warp.lane_stack << _ENTRY_BITS | _USED | lane) & _STACK_MASK


@native
def push(warp: Warp, pc: int, lanes: int) -> None:
    """Leaves running lanes behind. If they run next they join no others, since the hardware still has them at hand."""
    if lanes:
        park(warp, pc, lanes, GroupState.READY, 0)
        _push_lane(warp, lowest_bit(lanes))
        warp.just_stacked = lanes


@native
def _stack_parked(warp: Warp, lanes: int) -> None:
    """Makes parked lanes ready, and stacks the lowest unless it is on the stack already."""
    if lanes:
        release(warp, lanes)
        entries = warp.lane_stack
        while entries and entries % _USED != lowest_bit(lanes):
            entries >>= _ENTRY_BITS
        if entries == 0:
            _push_lane(warp, lowest_bit(lanes))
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
    candidates, outcome = _lanes_up_to(warp, GroupState.MEETING), Outcome.RUNNING
    lane = warp.lane_stack % _USED
    if warp.lane_stack == 0 or candidates >> lane & 1 == 0:
        if _lanes_up_to(warp, GroupState.CONVERGING) == 0 and not _can_meet(warp):
            outcome = break_stalemate(warp)
            if warp.event == Event.FAULT:
                return Outcome.FAULTED
            candidates = _lanes_up_to(warp, GroupState.READY)
        others = candidates & ~warp.active
        lane = _round_robin(warp, others if others else candidates)
    pc = _group_of(warp, lane).pc
    lanes = warp.just_stacked if warp.just_stacked else lanes_at(warp, pc, GroupState.MEETING)
    barrier = 0
    for index in range(warp.group_count):
        if warp.groups[index].lanes & lanes and warp.groups[index].state == GroupState.CONVERGING:
            barrier = warp.groups[index].detail
    _run(warp, pc, lanes)
    warp.just_stacked, ready = 0, _lanes_up_to(warp, GroupState.READY)
    warp.lane_stack >>= _ENTRY_BITS
    while warp.lane_stack and ready >> warp.lane_stack % _USED & 1 == 0:  # that lane has run with another group
        warp.lane_stack >>= _ENTRY_BITS
    if barrier and warp.lane_stack == 0:  # the lanes give up waiting, which is why a barrier cannot deadlock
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
    bit = 1 << (barrier >> 2 & 31)  # as `semantics.flow` numbers them
    if warp.shared_barriers & bit:  # the hardware cannot assume that all waited here, and runs the instruction again
        warp.shared_barriers &= ~bit
        _run(warp, pc, warp.active | waited)
    elif waited:
        _run(warp, pc + 1, warp.active | waited)
    return Outcome.RUNNING


@native
def release_if_complete(warp: Warp, barrier: int, leavers: int) -> None:
    """For a barrier that has lost members. If fewer lanes wait at it than have left it, they run first."""
    members = convergence_barrier(warp, barrier)[0] & warp.live
    if members & (warp.active | _lanes_up_to(warp, GroupState.YIELDED)):
        return
    convergence_barrier(warp, barrier)[0] = 0
    if members & lanes_in_state(warp, GroupState.CONVERGING, barrier) == 0:
        return
    waiting = members & _lanes_up_to(warp, GroupState.CONVERGING)
    if warp.active and count_bits(leavers) <= count_bits(waiting):
        _stack_parked(warp, waiting)
        return
    release(warp, waiting)
    push(warp, warp.pc, warp.active)
    pc = _group_of(warp, _round_robin(warp, waiting)).pc
    _run(warp, pc, waiting & lanes_at(warp, pc, GroupState.READY))


@native
def exit_in_sass(warp: Warp) -> Outcome:
    """For when `Warp.active` has lost lanes that exited. Only the first barrier that they complete lets lanes go."""
    first = 0
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.state == GroupState.CONVERGING and (first == 0 or group.detail < first):
            members = convergence_barrier(warp, group.detail)[0] & warp.live
            if members and members & ~lanes_in_state(warp, GroupState.CONVERGING, group.detail) == 0:
                first = group.detail
    if first:
        release_if_complete(warp, first, warp.active)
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
def _with_all_members(warp: Warp, lanes: int) -> int:
    """Those of `lanes` whose masks name no other live lane."""
    complete = 0
    for lane in range(32):
        if warp.masks[lane] & warp.live & ~lanes == 0:
            complete |= 1 << lane
    return lanes & complete


@native
def synchronise(warp: Warp, lanes: int, kind: int, section_end: int) -> Outcome:
    """`WARPSYNC`, and any instruction that needs its lanes together."""
    pc, is_collective = warp.pc, kind == WarpSync.COLLECTIVE
    push(warp, pc + 1, warp.active & ~lanes)
    if is_collective and lanes & warp.section_done:  # they have run another section in place of this one
        warp.pc, warp.active = section_end, lanes & warp.section_done
        warp.section_done &= ~lanes
        push(warp, pc, lanes & ~warp.active)
        _stack_parked(warp, warp.section_done if lanes == warp.active else 0)
        return Outcome.RUNNING
    if kind == WarpSync.PLAIN:
        going, joiners, retries = _with_all_members(warp, lanes), 0, 0
    else:  # lanes with one mask try, and the rest retry
        going = first_small_group(warp, lanes, False)
        mask, retries = warp.masks[lowest_bit(going)], lanes & ~going
        joiners = _in_sections(warp, mask) if is_collective else 0
        if mask & warp.live & ~joiners & ~going:
            going = 0
    waiting = lanes & ~going & ~retries
    warp.section_waiters = warp.section_waiters | waiting if is_collective else warp.section_waiters & ~waiting
    park_by_mask(warp, pc, waiting, GroupState.MEETING)
    if going == 0:
        if retries == 0:
            return switch_in_sass(warp)
        warp.active = retries
        return Outcome.RUNNING
    push(warp, pc, retries)
    notify_watcher(warp, Notice.MET, going | joiners)
    if is_collective:
        _start_section(warp, joiners, retries)
    run_lanes(warp, pc if kind == WarpSync.OPERATION else pc + 1, going | joiners)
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
    if warp.section_retries == 0:
        _stack_parked(warp, warp.section_done if warp.section_done else joiners)
    warp.section_done |= joiners
    warp.section_joiners = warp.section_retries = 0
    warp.pc += 1
    if joiners:
        _run(warp, warp.pc, warp.active & ~joiners)
