"""A compact record of global memory that warps touch in whole sectors, each lane just after the one before.

A sector has two stamps, of its last write and its last read, which stand for all of its lanes. As soon as anything else
happens in a line, or something may be a race, the line's stamps are spread out into cells for the rest of the launch.
"""

from warploom.check.races.detector import stamp_all, store_all_early
from warploom.check.races.epoch_bounds import for_all_lanes, horizon_of, is_settled
from warploom.check.races.vector_clocks import precedes_warp
from warploom.check.records import (
    CELL_BYTES,
    LANE_SHIFT,
    LINE_SHIFT,
    SECTOR_SHIFT,
    SECTOR_SITES,
    SITE_MASK,
    TICK_SHIFT,
    Checker,
    Numbers,
    Run,
    WarpState,
)
from warploom.memory.layout import ARENA_BASE
from warploom.native.functions import native
from warploom.native.intrinsics import view

_SECTOR_BYTES = 1 << SECTOR_SHIFT
_SIZE_BITS = SITE_MASK + 1 - SECTOR_SITES


@native
def stamps_from(checker: Checker, offset: int) -> Numbers:
    return view(Numbers, checker.sectors + (offset >> SECTOR_SHIFT) * 2 * CELL_BYTES)


@native
def _spread_line(checker: Checker, line: int) -> None:
    checker.lines[line] = checker.generation
    stamps, shift = stamps_from(checker, line << LINE_SHIFT), checker.global_shift
    for index in range(2 << LINE_SHIFT - SECTOR_SHIFT):
        stamp = stamps[index]
        if stamp >> TICK_SHIFT >= checker.first_tick:
            offset = (line << LINE_SHIFT) + (index >> 1 << SECTOR_SHIFT)
            cells = view(Numbers, checker.cells + (index & 1) * checker.cell_stride + (offset >> shift) * CELL_BYTES)
            stamp_all(cells, _SECTOR_BYTES >> shift, stamp & ~_SIZE_BITS, shift, (stamp & _SIZE_BITS) // SECTOR_SITES)


@native
def has_cells(checker: Checker, address: int) -> bool:
    return checker.lines[address - ARENA_BASE >> LINE_SHIFT] == checker.generation


@native
def use_cells(checker: Checker, address: int, length: int) -> None:
    line, last = address - ARENA_BASE >> LINE_SHIFT, address + length - 1 - ARENA_BASE >> LINE_SHIFT
    while line <= last:
        if checker.lines[line] != checker.generation:
            _spread_line(checker, line)
        line += 1


@native
def note_sectors(checker: Checker, state: WarpState, run: Run, length: int, is_read: bool) -> bool:
    """Returns whether it could. The run is at most a line long."""
    offset = run.address - ARENA_BASE
    if (offset | length) & _SECTOR_BYTES - 1 or run.size_shift > SECTOR_SHIFT or run.stamp & _SIZE_BITS:
        return False
    if has_cells(checker, run.address) or has_cells(checker, run.address + length - 1):
        return False
    stamps, count = stamps_from(checker, offset), length >> SECTOR_SHIFT
    first, stride = run.stamp + run.size_shift * SECTOR_SITES, _SECTOR_BYTES >> run.size_shift << LANE_SHIFT
    horizon = horizon_of(state, run)
    index = 0
    while index < 2 * count:
        prior, mine = stamps[index], first + (index >> 1) * stride
        index += 1
        if prior >= run.old:
            is_plainly_so = is_settled(prior, mine, for_all_lanes(horizon) if (prior ^ mine) & _SIZE_BITS else horizon)
            if not (is_plainly_so or precedes_warp(checker, state, prior, False)):
                return False
    if not is_read and run.values and run.stores_early:
        store_all_early(run)
    while count:
        count -= 1
        stamps[2 * count + is_read] = first + count * stride
    return True
