"""The fast path for a whole warp's adjacent words. Its loops have a fixed length, so they become a few vectors."""

from warploom.check.epochs import CELL_BYTES, LANE_SHIFT
from warploom.check.kinds import ALL_WRITTEN, Byte
from warploom.check.races.detector import all_precede, store_all_early
from warploom.check.races.epoch_bounds import EpochBounds, bounds_of, surely_ordered
from warploom.check.races.sectors import has_cells, note_sectors, sector_epochs, use_cells
from warploom.check.records import STRIDE_SLOTS, ByteSpan, Checker, Numbers, Site, WarpState
from warploom.isa.state.records import ALL_LANES, ROW_BYTES, WARP_SIZE
from warploom.memory.layout import ARENA_BASE
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, fill_bytes, prefetch, view
from warploom.native.records import CACHE_LINE_BYTES


@native
def _states_in(span: ByteSpan) -> tuple[int, int]:
    """The OR and the AND of the span's words of byte states."""
    some, every, row = 0, -1, 0
    while row < span.size >> 2:
        states = view(Numbers, address_of(span.states) + row * ROW_BYTES)
        for pair in range(WARP_SIZE // 2):
            some, every = some | states[pair], every & states[pair]
        row += 1
    return (some | some >> 32) & ALL_LANES, every & every >> 32 & ALL_LANES


@native
def _epoch_of(first_epoch: int, row: int, word: int, words_shift: int) -> int:
    return first_epoch + (row * WARP_SIZE + word >> words_shift << LANE_SHIFT)


@native
def _count_ordered(span: ByteSpan, start: int, bounds: EpochBounds) -> int:
    count, row, epoch, words_shift = 0, 0, span.epoch, span.size_shift - 2
    while row < span.size >> 2:
        cells = view(Numbers, start + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            count += surely_ordered(cells[word], _epoch_of(epoch, row, word, words_shift), bounds)
        row += 1
    return count


@native
def _record_rows(span: ByteSpan, start: int) -> None:
    row, rows, epoch, words_shift = 0, span.size >> 2, span.epoch, span.size_shift - 2
    while row < rows:
        cells = view(Numbers, start + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            cells[word] = _epoch_of(epoch, row, word, words_shift)
        row += 1


@native
def _record_mixed_reads(span: ByteSpan, bounds: EpochBounds) -> None:
    """Records the latest read of every word, and the first read of words that have none that could race."""
    _record_rows(span, span.latest_reads)
    row, rows, epoch, words_shift = 0, span.size >> 2, span.epoch, span.size_shift - 2
    while row < rows:
        cells = view(Numbers, span.first_reads + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            mine = _epoch_of(epoch, row, word, words_shift)
            cells[word] += (mine - cells[word]) * surely_ordered(cells[word], mine, bounds)  # avoids a masked store
        row += 1


@native
def _are_in_order(checker: Checker, state: WarpState, span: ByteSpan, cells: int, bounds: EpochBounds) -> bool:
    first = view(Numbers, cells)
    is_sure = surely_ordered(first[0], span.epoch, bounds) and _count_ordered(span, cells, bounds) == span.count
    return is_sure or all_precede(checker, state, span, first)


@native
def _note_cells(checker: Checker, state: WarpState, span: ByteSpan, is_read: bool) -> bool:
    bounds, writes = bounds_of(state, span), address_of(span.writes)
    if not _are_in_order(checker, state, span, writes, bounds):
        return False
    if is_read:
        free = _count_ordered(span, span.first_reads, bounds)
        if free != 0 and free != span.count:
            _record_mixed_reads(span, bounds)
        else:
            _record_rows(span, span.first_reads if free else span.latest_reads)
        return True
    for reads in (span.first_reads, span.latest_reads):
        if not _are_in_order(checker, state, span, reads, bounds):
            return False
    if span.values and span.stores_early:
        store_all_early(span)
    _record_rows(span, writes)
    return True


@native
def _prefetch_next(checker: Checker, state: WarpState, site: Site, span: ByteSpan) -> None:
    """Prefetches the shadow memory that this instruction will need next, if it keeps its stride."""
    latest, slot = state.cluster.latest_addresses, site.number & STRIDE_SLOTS - 1
    stride, latest[slot] = span.address - latest[slot], span.address
    if not span.low <= span.address + stride < span.high:
        return
    for offset in range(0, ROW_BYTES + 1, CACHE_LINE_BYTES):
        prefetch(address_of(span.states) + stride + offset)
        prefetch(address_of(span.content) + stride + offset)
    if not has_cells(checker, span.address):
        prefetch(address_of(sector_epochs(checker, span.address + stride - ARENA_BASE)))
        return
    first = (stride >> span.shift) * CELL_BYTES
    for offset in range(0, WARP_SIZE * CELL_BYTES + 1, CACHE_LINE_BYTES):
        prefetch(address_of(span.writes) + first + offset)
        prefetch(span.first_reads + first + offset)
        prefetch(span.latest_reads + first + offset)


@native
def fast_rows(checker: Checker, state: WarpState, site: Site, span: ByteSpan, is_read: bool) -> bool:
    """Records the access and returns True if it is valid and ordered. Otherwise it records nothing."""
    if not span.is_shared:
        _prefetch_next(checker, state, site, span)
    (some, every), length = _states_in(span), WARP_SIZE * span.size
    if some & ~ALL_WRITTEN or (is_read and every != ALL_WRITTEN):
        return False
    if span.is_shared or not note_sectors(checker, state, span, length, is_read):
        if not span.is_shared:
            use_cells(checker, span.address, length)
        if span.shift != 2 or not _note_cells(checker, state, span, is_read):
            return False
    if every != ALL_WRITTEN:
        fill_bytes(address_of(span.states), Byte.WRITTEN, length)
        site.initialises = 1
    return True
