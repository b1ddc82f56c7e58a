"""A quick, conservative happens-before test that needs no vector clock, so that loops of it vectorise."""

from warploom.check.epochs import THREAD_MASK, TICK_SHIFT, WARP_SHIFT
from warploom.check.records import ByteSpan, WarpState
from warploom.native.functions import native

# Epochs below the first bound are from earlier launches or blocks. From the second they are this cluster's, and are
# ordered: below the third for any warp, below the fourth for this warp, and below the fifth for this lane.
EpochBounds = tuple[int, int, int, int, int]


@native
def bounds_of(state: WarpState, span: ByteSpan) -> EpochBounds:
    warp_end, lane_end = state.clock[state.number] + 1 << TICK_SHIFT, state.tick + 1 << TICK_SHIFT
    return span.old, span.own_from, state.floor, warp_end, lane_end


@native
def for_all_lanes(bounds: EpochBounds) -> EpochBounds:
    """Bounds that accept only what happens before every lane of the warp."""
    return bounds[0], bounds[1], bounds[2], bounds[3], 0


@native
def for_all_warps(bounds: EpochBounds) -> EpochBounds:
    """Bounds that accept only epochs from earlier launches or blocks."""
    return bounds[0], bounds[1], 0, 0, 0


@native
def surely_ordered(prior: int, mine: int, bounds: EpochBounds) -> bool:
    """False means that the vector clocks must decide. It uses `&` and `|`, as branches would not vectorise."""
    old, own_from, floor, warp_end, lane_end = bounds
    difference = (prior ^ mine) & THREAD_MASK
    is_mine = (prior < warp_end) & (difference < 1 << WARP_SHIFT) | (prior < lane_end) & (difference == 0)
    return (prior < old) | (prior >= own_from) & ((prior < floor) | is_mine)
