"""An origin is one integer that names the read that a taint comes from.

From the top, its fields are: these flags, an offset in shared or local memory, and an epoch's warp, lane and site.
"""

from warploom.check.epochs import LANE_SHIFT, WARP_SHIFT
from warploom.native.functions import native

OFFSET_SHIFT = 30
_IS_ORIGIN = 1 << 62
UNCHANGED = 1 << 61  # the value has only been copied
PARTIAL = 1 << 60  # the rest of its word was written
LOCAL = 1 << 59
DIRECT = 1 << 58  # from global memory or an absent lane: the offset is a pc, and the site is the absent lane


@native
def new_origin(offset: int, warp_number: int, lane: int, site: int) -> int:
    return _IS_ORIGIN | UNCHANGED | offset << OFFSET_SHIFT | warp_number << WARP_SHIFT | lane << LANE_SHIFT | site
