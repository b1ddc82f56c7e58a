"""A cheap test that passes most accesses that are in order, and no others. Loops of it vectorise."""

from warploom.check.records import THREAD_MASK, TICK_SHIFT, WARP_SHIFT, Run, WarpState
from warploom.native.functions import native

# Stamps below the first are of no concern. From the second they are this cluster's, and those are in order below the
# third if any warp made them, below the fourth if this warp did, and below the fifth if this lane did.
Horizon = tuple[int, int, int, int, int]


@native
def horizon_of(state: WarpState, run: Run) -> Horizon:
    return run.old, run.own_from, state.floor, state.clock[state.number] + 1 << TICK_SHIFT, state.tick + 1 << TICK_SHIFT


@native
def for_all_lanes(horizon: Horizon) -> Horizon:
    return horizon[0], horizon[1], horizon[2], horizon[3], 0


@native
def for_all_warps(horizon: Horizon) -> Horizon:
    """That can reach this memory."""
    return horizon[0], horizon[1], 0, 0, 0


@native
def is_settled(prior: int, mine: int, horizon: Horizon) -> bool:
    old, own_from, floor, warp_end, lane_end = horizon
    difference = (prior ^ mine) & THREAD_MASK
    is_mine = (prior < warp_end) & (difference < 1 << WARP_SHIFT) | (prior < lane_end) & (difference == 0)
    return (prior < old) | (prior >= own_from) & ((prior < floor) | is_mine)
