"""A quick pass over a whole warp's adjacent words, a row at a time. Loops of a fixed length become a few vectors."""

from warploom.check.races.detector import all_precede, store_all_early
from warploom.check.races.epoch_bounds import Horizon, horizon_of, is_settled
from warploom.check.races.sectors import has_cells, note_sectors, stamps_from, use_cells
from warploom.check.records import (
    ALL_WRITTEN,
    CELL_BYTES,
    LANE_SHIFT,
    STRIDE_SLOTS,
    Byte,
    Checker,
    Numbers,
    Run,
    Site,
    WarpState,
)
from warploom.memory.layout import ARENA_BASE
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, fill_bytes, prefetch, view
from warploom.native.records import CACHE_LINE_BYTES
from warploom.state.records import ALL_LANES, ROW_BYTES, WARP_SIZE


@native
def _states_in(run: Run) -> tuple[int, int]:
    """The bits that any word of states has, and those that all have."""
    some, every, row = 0, -1, 0
    while row < run.size >> 2:
        states = view(Numbers, address_of(run.states) + row * ROW_BYTES)
        for pair in range(WARP_SIZE // 2):
            some, every = some | states[pair], every & states[pair]
        row += 1
    return (some | some >> 32) & ALL_LANES, every & every >> 32 & ALL_LANES


@native
def _stamp_of(run_stamp: int, row: int, word: int, words_shift: int) -> int:
    return run_stamp + (row * WARP_SIZE + word >> words_shift << LANE_SHIFT)


@native
def _count_settled(run: Run, start: int, horizon: Horizon) -> int:
    count, row, stamp, words_shift = 0, 0, run.stamp, run.size_shift - 2
    while row < run.size >> 2:
        cells = view(Numbers, start + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            count += is_settled(cells[word], _stamp_of(stamp, row, word, words_shift), horizon)
        row += 1
    return count


@native
def _stamp_rows(run: Run, start: int) -> None:
    row, rows, stamp, words_shift = 0, run.size >> 2, run.stamp, run.size_shift - 2
    while row < rows:
        cells = view(Numbers, start + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            cells[word] = _stamp_of(stamp, row, word, words_shift)
        row += 1


@native
def _stamp_either(run: Run, horizon: Horizon) -> None:
    """The latest read of every word, and the first of those that have none."""
    _stamp_rows(run, run.latests)
    row, rows, stamp, words_shift = 0, run.size >> 2, run.stamp, run.size_shift - 2
    while row < rows:
        cells = view(Numbers, run.firsts + row * WARP_SIZE * CELL_BYTES)
        for word in range(WARP_SIZE):
            mine = _stamp_of(stamp, row, word, words_shift)
            cells[word] += (mine - cells[word]) * is_settled(cells[word], mine, horizon)
        row += 1


@native
def _are_in_order(checker: Checker, state: WarpState, run: Run, cells: int, horizon: Horizon) -> bool:
    if is_settled(view(Numbers, cells)[0], run.stamp, horizon) and _count_settled(run, cells, horizon) == run.count:
        return True
    return all_precede(checker, state, run, view(Numbers, cells))


@native
def _note_cells(checker: Checker, state: WarpState, run: Run, is_read: bool) -> bool:
    horizon, writes = horizon_of(state, run), address_of(run.writes)
    if not _are_in_order(checker, state, run, writes, horizon):
        return False
    if is_read:
        free = _count_settled(run, run.firsts, horizon)
        if free != 0 and free != run.count:
            _stamp_either(run, horizon)
        else:
            _stamp_rows(run, run.firsts if free else run.latests)
        return True
    for reads in (run.firsts, run.latests):
        if not _are_in_order(checker, state, run, reads, horizon):
            return False
    if run.values and run.stores_early:
        store_all_early(run)
    _stamp_rows(run, writes)
    return True


@native
def _fetch_next(checker: Checker, state: WarpState, site: Site, run: Run) -> None:
    """Has the host fetch the records that this instruction will want next, if it keeps its stride."""
    latest, slot = state.cluster.latest_addresses, site.number & STRIDE_SLOTS - 1
    stride, latest[slot] = run.address - latest[slot], run.address
    if not run.low <= run.address + stride < run.high:
        return
    for offset in range(0, ROW_BYTES + 1, CACHE_LINE_BYTES):
        prefetch(address_of(run.states) + stride + offset)
        prefetch(address_of(run.content) + stride + offset)
    if not has_cells(checker, run.address):
        prefetch(address_of(stamps_from(checker, run.address + stride - ARENA_BASE)))
        return
    first = (stride >> run.shift) * CELL_BYTES
    for offset in range(0, WARP_SIZE * CELL_BYTES + 1, CACHE_LINE_BYTES):
        prefetch(address_of(run.writes) + first + offset)
        prefetch(run.firsts + first + offset)
        prefetch(run.latests + first + offset)


@native
def pass_rows(checker: Checker, state: WarpState, site: Site, run: Run, is_read: bool) -> bool:
    """Returns whether they were plainly in order. If not, nothing has been noted."""
    if not run.is_shared:
        _fetch_next(checker, state, site, run)
    (some, every), length = _states_in(run), WARP_SIZE * run.size
    if some & ~ALL_WRITTEN or (is_read and every != ALL_WRITTEN):
        return False
    if run.is_shared or not note_sectors(checker, state, run, length, is_read):
        if not run.is_shared:
            use_cells(checker, run.address, length)
        if run.shift != 2 or not _note_cells(checker, state, run, is_read):
            return False
    if every != ALL_WRITTEN:
        fill_bytes(address_of(run.states), Byte.WRITTEN, length)
        site.initialises = 1
    return True
