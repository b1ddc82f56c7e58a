"""Checks that each access is inside live memory that has been written, and hands it to the race detector."""

from warploom.check.memory.validity import check_bytes, is_written, mark_written
from warploom.check.races.coalesced import pass_rows
from warploom.check.races.detector import note_reads, note_writes
from warploom.check.races.release_acquire import before_observing, fence, release
from warploom.check.races.sectors import note_sectors, use_cells
from warploom.check.races.uncoalesced import pass_reads, pass_writes
from warploom.check.races.vector_clocks import next_tick, sync_lanes
from warploom.check.records import (
    ASYNCHRONOUS,
    CELL_BYTES,
    LANE_SHIFT,
    TICK_SHIFT,
    WARP_SHIFT,
    Byte,
    Bytes,
    Checker,
    Numbers,
    Problem,
    Run,
    Site,
    WarpState,
    stack_states,
)
from warploom.check.reports import report
from warploom.engine.blocks import Words
from warploom.memory.layout import ARENA_BASE, ARENA_BYTES, PAGE_BITS
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, count_bits, fill_bytes, highest_bit, lowest_bit, view
from warploom.state.addresses import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from warploom.state.records import ALL_LANES, ROW_BYTES, WARP_SIZE, Block, Warp
from warploom.state.watching import Notice, Touch

_MOST_RUNS = 4  # that are worth taking one by one
_LIBRARY_SHARED_BYTES = 512  # cooperative groups keep their scratch at the start of the reserved shared memory


@native
def _place_cells(run: Run, cells: int, stride: int, offset: int, length: int, shift: int) -> None:
    first = cells + (offset >> shift) * CELL_BYTES
    run.writes, run.firsts, run.latests = view(Numbers, first), first + stride, first + 2 * stride
    run.shift, run.count = shift, (offset + length - 1 >> shift) - (offset >> shift) + 1


@native
def _find_global(checker: Checker, warp: Warp, state: WarpState, run: Run, length: int) -> int:
    """These give how many of the bytes are in memory that the checker follows, and say where it keeps them."""
    offset = run.address - ARENA_BASE
    if offset < 0 or offset >= ARENA_BYTES:
        return 0
    readable = view(Numbers, warp.grid.pages)[2 * (offset >> PAGE_BITS)]
    run.low = (readable & 0xFFFF_FFFF) << PAGE_BITS
    run.high = run.low + (readable >> 32 << PAGE_BITS)
    length = min(length, run.high - run.address)
    run.is_shared, run.old, run.own_from = 0, checker.first_tick << TICK_SHIFT, state.cluster.own_from << TICK_SHIFT
    run.states, run.content = view(Bytes, checker.states + run.address), view(Bytes, run.address)
    _place_cells(run, checker.cells, checker.cell_stride, offset, length, checker.global_shift)
    return length


@native
def _find_shared(checker: Checker, warp: Warp, state: WarpState, run: Run, lane: int, length: int) -> int:
    grid = warp.grid
    rank, offset = run.address - SHARED_WINDOW >> RANK_SHIFT, run.address & (1 << RANK_SHIFT) - 1
    if rank >= grid.blocks_per_cluster or _LIBRARY_SHARED_BYTES <= offset < grid.reserved_shared_bytes:
        return 0
    block = address_of(warp.block) + (rank - warp.block.rank) * grid.block_bytes
    if view(Block, block).live == 0:
        state.instance.address = run.address
        report(checker, warp, state, Problem.EXITED_BLOCK, lane, -1)
    run.low, run.high = run.address - offset + grid.reserved_shared_bytes, run.address - offset + checker.shared_end
    length = min(length, run.high - run.address)
    run.is_shared, run.old, run.own_from = 1, state.floor, 0
    run.states = view(Bytes, block + checker.shared_states + offset)
    run.content = view(Bytes, block + grid.shared_offset + offset)
    _place_cells(run, block + checker.shared_cells, checker.shared_cell_stride, offset, length, checker.shared_shift)
    return length


@native
def _find_local(checker: Checker, warp: Warp, state: WarpState, run: Run, lane: int, length: int) -> int:
    offset, size = run.address - LOCAL_WINDOW, warp.grid.local_bytes
    states = stack_states(checker, warp, 0)
    if not state.has_local_states:
        fill_bytes(states, Byte.UNWRITTEN, WARP_SIZE * size)
        state.has_local_states = 1
    run.states, run.count = view(Bytes, states + lane * size + offset), 0
    if checker.stack_place and offset >= view(Words, address_of(warp) + checker.stack_place)[lane]:
        return min(length, size - offset)
    return min(length, checker.frame_end - offset)


@native
def _find(checker: Checker, warp: Warp, state: WarpState, run: Run, lane: int, length: int) -> int:
    if run.address >> WINDOW_BITS == SHARED_WINDOW >> WINDOW_BITS:
        return _find_shared(checker, warp, state, run, lane, length)
    if run.address >> WINDOW_BITS == LOCAL_WINDOW >> WINDOW_BITS:
        return _find_local(checker, warp, state, run, lane, length)
    return _find_global(checker, warp, state, run, length)


@native
def _stamp(state: WarpState, site: Site) -> int:
    return state.tick << TICK_SHIFT | state.number << WARP_SHIFT | site.number


@native
def _pass_scattered(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch) -> int:
    """Gives the lanes that need a closer look."""
    run, lane, size, is_read = state.run, lowest_bit(touch.lanes), touch.size, state.instance.use == Notice.READ
    run.address = touch.addresses[lane]
    if size > 16 or run.address & size - 1 or size & size - 1 or (site.asynchronous and not is_read):
        return touch.lanes
    if run.address >> WINDOW_BITS == SHARED_WINDOW >> WINDOW_BITS:
        inside = _find_shared(checker, warp, state, run, lane, size)
    else:
        inside = _find_global(checker, warp, state, run, size)
    if inside < size:
        return touch.lanes
    if is_read:
        return pass_reads(checker, state, run, touch, _stamp(state, site))
    return pass_writes(checker, state, run, touch, _stamp(state, site), site)


@native
def _pass_dense(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch) -> bool:
    """For a whole warp's adjacent words. Returns whether that dealt with them."""
    run, size, is_read = state.run, touch.size, state.instance.use == Notice.READ
    run.address, length = touch.addresses[0], WARP_SIZE * size
    if size < 4 or run.address & size - 1 or run.address >> WINDOW_BITS == LOCAL_WINDOW >> WINDOW_BITS:
        return False
    if _find(checker, warp, state, run, 0, length) < length:
        return False
    run.size, run.size_shift, run.stamp, run.repeats = size, highest_bit(size), _stamp(state, site), 0
    run.values, run.stores_early = touch.values, checker.is_threaded != 0 and run.is_shared == 0
    return pass_rows(checker, state, site, run, is_read)


@native
def _note(checker: Checker, warp: Warp, state: WarpState, site: Site, run: Run, length: int) -> None:
    is_read = state.instance.use == Notice.READ
    if run.address < LOCAL_WINDOW:
        if site.is_plain and not run.repeats and note_sectors(checker, state, run, length, is_read):
            return
        use_cells(checker, run.address, length)
    if is_read:
        note_reads(checker, warp, state, run)
    else:
        note_writes(checker, warp, state, run)


@native
def _check_run(checker: Checker, warp: Warp, state: WarpState, site: Site, lane: int, lanes: int) -> None:
    """For lanes whose bytes follow one another."""
    run, use = state.run, state.instance.use
    length = lanes * run.size
    run.stamp = _stamp(state, site) | lane << LANE_SHIFT
    if site.asynchronous and use != Notice.READ and run.address >= SHARED_WINDOW:
        run.stamp |= ASYNCHRONOUS
    inside = _find(checker, warp, state, run, lane, length)
    if inside < length:
        good_lanes = max(inside, 0) // run.size
        state.instance.address = run.address + max(inside, 0)
        report(checker, warp, state, Problem.OUTSIDE, lane + good_lanes, -1)
        length = good_lanes * run.size
        run.count = min(run.count, length >> run.shift)
        if length == 0:
            return
    was_written = is_written(run.states, length)
    if was_written or check_bytes(checker, warp, state, site, run, lane, length):
        _note(checker, warp, state, site, run, length)
    if use != Notice.READ and not was_written:
        mark_written(run.states, length)


@native
def note_supplied(checker: Checker, warp: Warp, state: WarpState, touch: Touch) -> None:
    run, lane = state.run, lowest_bit(touch.lanes)
    run.address = touch.addresses[lane]
    length = _find(checker, warp, state, run, lane, touch.size)
    mark_written(run.states, length)


@native
def _follow_values(site: Site, touch: Touch) -> None:
    """A store that only ever writes one value may be raising a flag."""
    if touch.values == 0 or touch.size > 8:
        site.values_seen = 2
        return
    words, mask = view(Words, touch.values), (1 << 8 * min(touch.size, 4)) - 1
    upper, first = view(Words, touch.values + ROW_BYTES * (touch.size == 8)), lowest_bit(touch.lanes)
    value, others = words[first] & mask | (upper[first] & mask) << 32, 0
    for lane in range(WARP_SIZE):
        others |= ((words[lane] ^ words[first] | upper[lane] ^ upper[first]) & mask != 0) << lane
    has_changed = others & touch.lanes != 0 or (site.values_seen != 0 and value != site.value)
    site.values_seen, site.value = max(site.values_seen, 1 + has_changed), value


@native
def _check_runs(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch) -> None:
    run, size, lanes = state.run, touch.size, touch.lanes
    if touch.follows == ALL_LANES - 1 and site.is_plain and _pass_dense(checker, warp, state, site, touch):
        return
    if count_bits(lanes & ~touch.follows & ~touch.repeats) > _MOST_RUNS:
        lanes = _pass_scattered(checker, warp, state, site, touch)
        if lanes and state.instance.use == Notice.READ:  # it skipped the middle of each repeat
            lanes |= touch.repeats & touch.repeats >> 1
    pairs = lanes & lanes << 1
    is_regular = size & size - 1 == 0 and size >> checker.global_shift != 0
    follows = touch.follows & pairs if is_regular else 0
    repeats = touch.repeats & pairs if state.instance.use == Notice.READ else 0
    run.size, run.size_shift = size, highest_bit(size) if is_regular else 62
    while lanes:
        lane = lowest_bit(lanes)
        run.address = touch.addresses[lane]
        run.values = 0 if run.address & size - 1 else touch.values
        following, run.repeats = lowest_bit(~(follows >> lane + 1)), lowest_bit(~(repeats >> lane + 1))
        if run.address >> WINDOW_BITS == LOCAL_WINDOW >> WINDOW_BITS:
            following = run.repeats = 0
        lanes &= -2 << lane + following + run.repeats
        run.stores_early = lanes != 0 or (checker.is_threaded != 0 and run.address < LOCAL_WINDOW)
        _check_run(checker, warp, state, site, lane, following + 1)


@native
def _check_used_bytes(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch) -> None:
    """Narrows the touch to each stretch of bytes that the kernel uses, in turn."""
    used, touch.size, touch.follows = site.used_bytes, 0, 0
    while used and not state.wants_to_follow:
        unused = lowest_bit(used)
        for lane in range(WARP_SIZE):
            touch.addresses[lane] += touch.size + unused
        touch.size = lowest_bit(~(used >> unused))
        used >>= unused + touch.size
        _check_runs(checker, warp, state, site, touch)


@native
def check_access(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch, use: int) -> None:
    state.instance.use, state.instance.size = use, touch.size
    orders = checker.has_objects and (site.scope or use == Notice.SIGNAL)
    if site.collective:
        sync_lanes(checker, state, warp.live, warp.live)
    if orders and site.observes:
        before_observing(checker, warp, state, site, touch)
    if site.used_bytes:
        _check_used_bytes(checker, warp, state, site, touch)
    elif use != Notice.SIGNAL and touch.size:
        if use != Notice.READ and site.values_seen < 2:
            _follow_values(site, touch)
        _check_runs(checker, warp, state, site, touch)
    if orders and use != Notice.READ:
        if site.releases:
            fence(checker, state, site.releases)
        release(checker, state, site, touch)
        if site.releases_copies:
            next_tick(checker, state)
    if site.collective:
        sync_lanes(checker, state, warp.live, warp.live)
