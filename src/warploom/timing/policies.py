"""What a user's own warp scheduler or replacement policy imports.

A scheduler's file defines `rank(warp: WarpFacts) -> int`, and may set `GREEDY = False`. A replacement policy's defines
`victim(cache: Cache, lines: CacheSet) -> int`. See docs/timing.md.
"""

from warploom.native.functions import native
from warploom.timing.memory.cache import Cache, CacheSet, line_at, way_by_age
from warploom.timing.sm.scheduler import WarpFacts

__all__ = ["Cache", "CacheSet", "WarpFacts", "line_at", "native", "way_by_age"]
