"""Compact shadow memory for global memory that warps access in whole sectors, with lanes in address order.

A sector has two epochs, of its last write and its last read, which stand for all of its lanes. At any other kind of
access, or a possible race, the whole line is expanded into shadow cells for the rest of the launch.
"""

from warploom.check.epochs import CELL_BYTES, LANE_SHIFT, SITE_MASK, TICK_SHIFT
from warploom.check.races.detector import fill_epochs, store_all_early
from warploom.check.races.epoch_bounds import bounds_of, for_all_lanes, surely_ordered
from warploom.check.races.vector_clocks import precedes_warp
from warploom.check.records import LINE_SHIFT, SECTOR_SHIFT, ByteSpan, Checker, Numbers, WarpState
from warploom.memory.layout import ARENA_BASE
from warploom.native.functions import native
from warploom.native.intrinsics import view

_SECTOR_BYTES = 1 << SECTOR_SHIFT
_SECTOR_SITES = 1 << 12  # a sector's epoch has room for this many sites, and above them log2 of a lane's bytes
_SIZE_BITS = SITE_MASK + 1 - _SECTOR_SITES


@native
def sector_epochs(checker: Checker, offset: int) -> Numbers:
    return view(Numbers, checker.sectors + (offset >> SECTOR_SHIFT) * 2 * CELL_BYTES)


@native
def _expand_line(checker: Checker, line: int) -> None:
    checker.lines[line] = checker.generation
    epochs, shift = sector_epochs(checker, line << LINE_SHIFT), checker.global_shift
    for index in range(2 << LINE_SHIFT - SECTOR_SHIFT):
        epoch = epochs[index]
        if epoch >> TICK_SHIFT >= checker.first_tick:
            offset = (line << LINE_SHIFT) + (index >> 1 << SECTOR_SHIFT)
            cells = view(Numbers, checker.cells + (index & 1) * checker.cell_stride + (offset >> shift) * CELL_BYTES)
            size_shift = (epoch & _SIZE_BITS) // _SECTOR_SITES
            fill_epochs(cells, _SECTOR_BYTES >> shift, epoch & ~_SIZE_BITS, shift, size_shift)


@native
def has_cells(checker: Checker, address: int) -> bool:
    return checker.lines[address - ARENA_BASE >> LINE_SHIFT] == checker.generation


@native
def use_cells(checker: Checker, address: int, length: int) -> None:
    line, last = address - ARENA_BASE >> LINE_SHIFT, address + length - 1 - ARENA_BASE >> LINE_SHIFT
    while line <= last:
        if checker.lines[line] != checker.generation:
            _expand_line(checker, line)
        line += 1


@native
def note_sectors(checker: Checker, state: WarpState, span: ByteSpan, length: int, is_read: bool) -> bool:
    """Records a span of at most one line in its sectors. Returns False if it needs shadow cells."""
    offset = span.address - ARENA_BASE
    if (offset | length) & _SECTOR_BYTES - 1 or span.size_shift > SECTOR_SHIFT or span.epoch & _SIZE_BITS:
        return False
    if has_cells(checker, span.address) or has_cells(checker, span.address + length - 1):
        return False
    epochs, count = sector_epochs(checker, offset), length >> SECTOR_SHIFT
    first, stride = span.epoch + span.size_shift * _SECTOR_SITES, _SECTOR_BYTES >> span.size_shift << LANE_SHIFT
    bounds = bounds_of(state, span)
    index = 0
    while index < 2 * count:
        prior, mine = epochs[index], first + (index >> 1) * stride
        index += 1
        if prior >= span.old:
            is_sure = surely_ordered(prior, mine, for_all_lanes(bounds) if (prior ^ mine) & _SIZE_BITS else bounds)
            if not (is_sure or precedes_warp(checker, state, prior, False)):
                return False
    if not is_read and span.values and span.stores_early:
        store_all_early(span)
    while count:
        count -= 1
        epochs[2 * count + (1 if is_read else 0)] = first + count * stride
    return True
