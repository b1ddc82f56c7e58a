"""The order in which the lanes of a warp run PTX. The group that is furthest behind goes first, so lanes meet early."""

from warploom.engine.warps.divergence import convergence_barrier, lanes_at, lanes_in_state, park, release, run_lanes
from warploom.engine.warps.warp_sync import break_stalemate, complete_sync, waiting_under, waits_for_lanes
from warploom.isa.state.records import Event, GroupState, Outcome, Warp
from warploom.native.functions import native


@native
def branch_in_ptx(warp: Warp, target: int, barrier: int) -> None:
    taken, others, following = warp.event_lanes, warp.active & ~warp.event_lanes, warp.pc + 1
    if barrier:
        convergence_barrier(warp, barrier)[0] |= warp.active
    if target < following:
        park(warp, following, others, GroupState.READY, 0)
        warp.pc, warp.active = target, taken
    else:
        park(warp, target, taken, GroupState.READY, 0)
        warp.pc, warp.active = following, others


@native
def _release_converged(warp: Warp, place: int, even_if_incomplete: bool) -> None:
    """Lanes that have yielded do not hold a barrier up: they may be spinning on what comes after it."""
    members = convergence_barrier(warp, place)
    arrived = lanes_in_state(warp, GroupState.CONVERGING, place)
    awaited = members[0] & warp.live & ~arrived
    if even_if_incomplete or awaited == 0 or awaited & ~lanes_in_state(warp, GroupState.YIELDED, 0) == 0:
        members[0] &= ~arrived
        release(warp, arrived)


@native
def _furthest_behind(warp: Warp) -> int:
    """The lowest pc of a ready group, or -1."""
    pc = -1
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.state == GroupState.READY and (pc < 0 or group.pc < pc):
            pc = group.pc
    return pc


@native
def _last_resort(warp: Warp) -> int:
    """Where to go on when no group is ready, or -1. Convergence barriers, being only for speed, yield first."""
    for index in range(warp.group_count - 1, -1, -1):
        if warp.groups[index].state == GroupState.CONVERGING:
            _release_converged(warp, warp.groups[index].detail, True)
            return _furthest_behind(warp)
    for index in range(warp.group_count):
        if warp.groups[index].state == GroupState.YIELDED:
            return warp.groups[index].pc
    return -1


@native
def switch_in_ptx(warp: Warp) -> Outcome:
    """Chooses what runs next, once every running lane has been parked or has exited."""
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.state == GroupState.CONVERGING:
            _release_converged(warp, group.detail, False)
        elif waits_for_lanes(group.state):
            present = waiting_under(warp, group.detail)
            if group.detail & warp.live & ~present == 0:
                complete_sync(warp, present)
    outcome, pc = Outcome.RUNNING, _furthest_behind(warp)
    if pc < 0:
        pc = _last_resort(warp)
    if pc < 0:
        outcome = break_stalemate(warp)
        pc = _furthest_behind(warp)
    if warp.event == Event.FAULT:
        return Outcome.FAULTED
    run_lanes(warp, pc, lanes_at(warp, pc, GroupState.YIELDED))
    return outcome
