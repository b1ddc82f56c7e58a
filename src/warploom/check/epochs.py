"""An epoch is one integer that says which thread made an access, when, and at which instruction.

From the top, its fields are: asynchronous, tick, warp in its cluster, lane, silent, site.
"""

from warploom.isa.state.records import WARP_SIZE
from warploom.native.functions import native

SILENT = 1 << 15  # a store that changed nothing
SITE_MASK = SILENT - 1
LANE_SHIFT, WARP_SHIFT, TICK_SHIFT = 16, 21, 30
THREAD_MASK = (1 << TICK_SHIFT) - (1 << LANE_SHIFT)
ASYNCHRONOUS = 1 << 62
TICK_LIMIT = 1 << 32
TICKS_PER_OWNER = 8
CELL_BYTES = 8  # a shadow cell holds one epoch


@native
def tick_of(epoch: int) -> int:
    return epoch >> TICK_SHIFT & TICK_LIMIT - 1


@native
def warp_number(epoch: int) -> int:
    return epoch >> WARP_SHIFT & (1 << TICK_SHIFT - WARP_SHIFT) - 1


@native
def lane_of(epoch: int) -> int:
    return epoch >> LANE_SHIFT & WARP_SIZE - 1
