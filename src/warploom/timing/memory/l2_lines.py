"""What a slice of the L2 does with its lines: hits, fills from DRAM, writes and write-backs."""

from warploom.native.functions import native
from warploom.native.intrinsics import count_bits
from warploom.timing.memory.cache import (
    ABSENT,
    CacheSet,
    Line,
    find,
    install,
    is_current,
    line_at,
    number_of,
    set_at,
    touch,
    victim,
    way_by_age,
)
from warploom.timing.memory.dram import transfer
from warploom.timing.memory.l2 import L2Cache, Route, Slice
from warploom.timing.units import SECTOR_BYTES


@native
def _access_dram(l2: L2Cache, l2_slice: Slice, row: int, sectors: int, writing: bool, cycle: int) -> int:
    return transfer(l2.dram, l2_slice.channel, l2_slice.counters, row, count_bits(sectors), writing, cycle)


@native
def _complete_partial(l2_slice: Slice, line: Line) -> None:
    line.valid |= line.partial
    line.partial = line.written = 0
    l2_slice.partial_lines -= 1


@native
def _write_back(l2: L2Cache, l2_slice: Slice, lines: CacheSet, way: int, cycle: int) -> int:
    """Cleans a line. Returns the cycle in which DRAM takes it."""
    line = line_at(lines, way)
    lines.dirty_ways &= ~(1 << way)
    if not is_current(l2_slice.cache, line):
        return cycle
    row = number_of(line) >> l2.interleave_bits
    if line.partial:  # error correction covers whole sectors, so the rest is read first
        _access_dram(l2, l2_slice, ~row, line.partial, False, cycle)  # as another row, since the write opens it again
        _complete_partial(l2_slice, line)
    sectors, line.dirty = line.dirty, 0
    return _access_dram(l2, l2_slice, row, sectors, True, cycle) - l2.gpu.dram.latency_cycles


@native
def allocate_line(l2: L2Cache, l2_slice: Slice, lines: CacheSet, number: int, cycle: int) -> tuple[int, int]:
    """Finds a line, or evicts another for it. Returns its way, and when the evicted line has left."""
    way = find(l2_slice.cache, lines, number)
    if way != ABSENT:
        touch(l2_slice.cache, lines, way)
        return way, cycle
    way = victim(l2_slice.cache, lines, number)
    if lines.dirty_ways >> way & 1:
        cycle = _write_back(l2, l2_slice, lines, way, cycle)
    install(l2_slice.cache, lines, way, number)
    return way, cycle


@native
def _mark_dirty(l2: L2Cache, l2_slice: Slice, lines: CacheSet, way: int, sectors: int, cycle: int) -> int:
    """If the set now has too many dirty lines, the oldest is written back first. Returns when that is done."""
    line_at(lines, way).dirty |= sectors
    lines.dirty_ways |= 1 << way
    if count_bits(lines.dirty_ways) <= l2.dirty_ways:
        return cycle
    age = l2_slice.cache.ways - 1
    while not lines.dirty_ways >> way_by_age(lines, age) & 1:
        age -= 1
    return _write_back(l2, l2_slice, lines, way_by_age(lines, age), cycle)


@native
def look_up(l2_slice: Slice, line: Line, sectors: int, cycle: int) -> tuple[int, int]:
    """The sectors that are missing, and when the others are there."""
    l2_slice.counters.l2_hit_sectors += count_bits(sectors & line.valid)
    return sectors & ~line.valid, max(cycle, line.ready) if sectors & line.arriving else cycle


@native
def fill(l2_slice: Slice, line: Line, sectors: int, asked: int, ready: int) -> None:
    line.arriving = sectors | (line.arriving if line.ready > asked else 0)
    line.ready = max(line.ready, ready)
    line.valid |= sectors
    if line.partial & sectors:
        line.partial &= ~sectors
        if line.partial == 0:
            l2_slice.partial_lines -= 1


@native
def widened(l2: L2Cache, sectors: int) -> int:
    """What a miss on some sectors fetches."""
    if l2.fetch_sectors == 2:
        return sectors | (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1
    return 0b1111 if l2.fetch_sectors == 4 else sectors


@native
def read_at_home(l2: L2Cache, route: Route, sectors: int, modifies: bool, cycle: int) -> int:
    home, number = route.home, route.number
    row = number >> l2.interleave_bits
    if home.cache.ways == 0:
        if modifies:
            _access_dram(l2, home, row, sectors, True, cycle)
        return _access_dram(l2, home, row, sectors, False, cycle)
    lines = set_at(home.cache, route.offset)
    way, _ = allocate_line(l2, home, lines, number, cycle)
    line = line_at(lines, way)
    missing, ready = look_up(home, line, sectors, cycle)
    if missing:
        missing = widened(l2, missing) & ~line.valid
        arrival = _access_dram(l2, home, row, missing, False, cycle)
        fill(home, line, missing, cycle, arrival)
        ready = max(ready, arrival)
    if modifies:
        _mark_dirty(l2, home, lines, way, sectors, cycle)
    return ready


@native
def write_at_home(l2: L2Cache, route: Route, cycle: int) -> int:
    home, number, packet = route.home, route.number, route.packet
    if home.cache.ways == 0:
        return _access_dram(l2, home, number >> l2.interleave_bits, packet.sectors, True, cycle)
    lines = set_at(home.cache, route.offset)
    way, accepted = allocate_line(l2, home, lines, number, cycle)
    line = line_at(lines, way)
    home.counters.l2_hit_sectors += count_bits(packet.sectors)
    if packet.sectors & ~line.valid:
        if line.partial == 0:
            home.partial_lines += 1
        line.partial |= packet.sectors & ~line.valid
        line.written += packet.written
        if line.written >= count_bits(line.partial) * SECTOR_BYTES:
            _complete_partial(home, line)
    return max(accepted, _mark_dirty(l2, home, lines, way, packet.sectors, cycle))
