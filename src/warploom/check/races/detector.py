"""Compares each access with the last write of its bytes, and with two of their reads.

Each granule has three cells. The second keeps a read for as long as it could race, and the third has the latest by
another thread, so that whichever thread writes next is not alone in both. A run of adjacent granules is first tested
in loops that vectorise; only one that fails is looked at granule by granule.
"""

from warploom.check.races.epoch_bounds import for_all_lanes, horizon_of, is_settled
from warploom.check.races.vector_clocks import cluster_name, how_seen, is_ordered, precedes_warp, tick_of, warp_number
from warploom.check.records import (
    ALL_WRITTEN,
    ASYNCHRONOUS,
    CELL_BYTES,
    LANE_SHIFT,
    SILENT,
    SITE_MASK,
    THREAD_MASK,
    WARP_SHIFT,
    Byte,
    Bytes,
    Checker,
    Numbers,
    Problem,
    Run,
    Scope,
    Seen,
    Site,
    WarpState,
)
from warploom.check.reports import report
from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, view
from warploom.state.records import ROW_BYTES, WARP_SIZE, Warp
from warploom.state.watching import Notice


@native
def _site_of(checker: Checker, stamp: int) -> Site:
    return checker.sites[checker.site_pcs[stamp & SITE_MASK]]


@native
def _is_of_launch(checker: Checker, state: WarpState, run: Run, stamp: int) -> bool:
    """Another launch, running at the same time, numbers its sites in its own way."""
    return run.is_shared != 0 or cluster_name(checker, state, tick_of(stamp)) >> 32 == checker.first_name >> 32


@native
def _are_both_strong(checker: Checker, warp: Warp, state: WarpState, run: Run, prior: int) -> bool:
    """Such accesses do not race, if each is in the other's scope."""
    scope = min(_site_of(checker, prior).scope, _site_of(checker, run.stamp).scope)
    if scope == Scope.NONE or scope == Scope.GPU or run.is_shared:
        return scope != Scope.NONE
    if cluster_name(checker, state, tick_of(prior)) != state.cluster.name:
        return False
    return scope == Scope.CLUSTER or warp_number(prior) // warp.grid.warps_per_block == warp.block.rank


@native
def _store_early(run: Run, index: int, lane: int) -> bool:
    """Makes a store to one granule, and returns whether that changed nothing.

    Whoever sees a store's stamp must see its value too: another host thread, or a later lane of the same store.
    """
    values, is_same = view(Bytes, run.values), True
    for at in range(index << run.shift, index + 1 << run.shift):
        within = at & run.size - 1
        value = values[(within >> 2) * ROW_BYTES + (within & 3) + 4 * lane]
        is_same &= run.states[at] == Byte.WRITTEN and run.content[at] == value
        run.content[at], run.states[at] = value, Byte.WRITTEN
    return is_same


@native
def store_all_early(run: Run) -> None:
    lane, length = run.stamp >> LANE_SHIFT & WARP_SIZE - 1, run.count << run.shift
    if run.size < 4:
        for index in range(run.count):
            _store_early(run, index, lane + (index << run.shift >> run.size_shift))
        return
    values, content, states = (
        view(Words, run.values),
        view(Words, address_of(run.content)),
        view(Words, address_of(run.states)),
    )
    if run.size == 4:
        for word in range(length >> 2):
            content[word] = values[lane + word]
    else:
        for word in range(length >> 2):
            content[word] = values[(word & (run.size >> 2) - 1) * WARP_SIZE + lane + (word << 2 >> run.size_shift)]
    for word in range(length >> 2):
        states[word] = ALL_WRITTEN


@native
def _compare(checker: Checker, warp: Warp, state: WarpState, run: Run, index: int, mine: int, prior: int) -> bool:
    """Reports a race if there is one. Returns whether the earlier access is ordered before this one."""
    lane = mine >> LANE_SHIFT & WARP_SIZE - 1
    if is_ordered(checker, state, lane, prior, run.is_shared != 0):
        return True
    if not _are_both_strong(checker, warp, state, run, prior):
        is_harmless = (mine if state.instance.use == Notice.WRITE else prior) & SILENT and not prior & ASYNCHRONOUS
        state.instance.other, state.instance.address = prior, run.address + (index << run.shift)
        problem = Problem.SAME_VALUE if is_harmless else Problem.RACE
        seen = how_seen(checker, state, prior)
        if seen != Seen.NOT and not is_harmless:
            # Only a plain load can be served from a cache that the missing fence would have emptied.
            is_cached = state.instance.use == Notice.READ and not _site_of(checker, mine).scope
            problem = Problem.NOT_ACQUIRED if is_cached and seen == Seen.BY_LOOKING else Problem.NOT_ACQUIRED_BUT_SAFE
        report(checker, warp, state, problem, lane, checker.site_pcs[prior & SITE_MASK])
    return False


@native
def _stamp_at(run: Run, index: int) -> int:
    return run.stamp + (index << run.shift >> run.size_shift << LANE_SHIFT)


@native
def stamp_all(cells: Numbers, count: int, stamp: int, shift: int, size_shift: int) -> None:
    for index in range(count):
        cells[index] = stamp + (index << shift >> size_shift << LANE_SHIFT)


@native
def all_precede(checker: Checker, state: WarpState, run: Run, cells: Numbers) -> bool:
    """Neighbours are mostly from one warp at one tick, which need be asked about only once."""
    if run.count >= WARP_SIZE:
        first, last, others = cells[0] >> WARP_SHIFT, cells[run.count - 1] >> WARP_SHIFT, 0
        for start in range(0, run.count, WARP_SIZE):
            row = view(Numbers, address_of(cells) + min(start, run.count - WARP_SIZE) * CELL_BYTES)
            for index in range(WARP_SIZE):
                others += (row[index] >> WARP_SHIFT != first) & (row[index] >> WARP_SHIFT != last)
        if not others:
            is_good = precedes_warp(checker, state, cells[0], run.is_shared != 0)
            return is_good and (
                first == last or precedes_warp(checker, state, cells[run.count - 1], run.is_shared != 0)
            )
    index, known = 0, 0
    while index < run.count:
        if cells[index] >> WARP_SHIFT != known:
            if not precedes_warp(checker, state, cells[index], run.is_shared != 0):
                return False
            known = cells[index] >> WARP_SHIFT
        index += 1
    return True


@native
def note_reads(checker: Checker, warp: Warp, state: WarpState, run: Run) -> None:
    writes, firsts, latests = run.writes, view(Numbers, run.firsts), view(Numbers, run.latests)
    horizon = horizon_of(state, run)
    stamp, shift, size_shift, repeat = run.stamp, run.shift, run.size_shift, run.repeats << LANE_SHIFT
    doubts, free, count = 0, 0, run.count
    for index in range(count):
        mine = stamp + (index << shift >> size_shift << LANE_SHIFT)
        doubts |= not is_settled(writes[index], mine, for_all_lanes(horizon) if repeat else horizon)
        free += is_settled(firsts[index], mine, horizon)
    # A masked store would be slow on pages of the third cells that nothing has touched.
    if free == count:
        stamp_all(firsts, count, stamp, shift, size_shift)
    if free == 0 or (free == count and repeat):
        stamp_all(latests, count, stamp + repeat, shift, size_shift)
    elif free != count:
        for index in range(count):
            mine, first = stamp + (index << shift >> size_shift << LANE_SHIFT), firsts[index]
            is_first = is_settled(first, mine, horizon)
            firsts[index] = mine if is_first else first
            latests[index] = latests[index] if is_first and not repeat else mine + repeat
    if doubts and not all_precede(checker, state, run, writes):
        for index in range(run.count):
            _compare(checker, warp, state, run, index, _stamp_at(run, index), writes[index])
            if repeat:
                _compare(checker, warp, state, run, index, _stamp_at(run, index) + repeat, writes[index])


@native
def _note_write(checker: Checker, warp: Warp, state: WarpState, run: Run, index: int) -> None:
    mine, write, site = _stamp_at(run, index), run.writes[index], _site_of(checker, run.stamp)
    if run.values and _store_early(run, index, mine >> LANE_SHIFT & WARP_SIZE - 1):
        mine |= SILENT
    _compare(checker, warp, state, run, index, mine, write)
    for cells in (run.firsts, run.latests):
        read = view(Numbers, cells)[index]
        is_own = read >= run.own_from and (read ^ mine) & THREAD_MASK == 0 and _is_of_launch(checker, state, run, read)
        if _compare(checker, warp, state, run, index, mine, read) and is_own and state.instance.use == Notice.UPDATE:
            _site_of(checker, read).peeks = 1
    # Other atomics would pass this one, so the plain store that it hides must stay in sight.
    hides = site.scope != 0 and write >= run.old and _is_of_launch(checker, state, run, write)
    if hides and not _site_of(checker, write).scope:
        view(Numbers, run.firsts)[index] = write
    run.writes[index] = mine


@native
def note_writes(checker: Checker, warp: Warp, state: WarpState, run: Run) -> None:
    writes, firsts, latests = run.writes, view(Numbers, run.firsts), view(Numbers, run.latests)
    horizon = horizon_of(state, run)
    stamp, shift, size_shift = run.stamp, run.shift, run.size_shift
    doubts = _site_of(checker, stamp).scope
    if not doubts:
        for index in range(run.count):
            mine = stamp + (index << shift >> size_shift << LANE_SHIFT)
            settled = is_settled(writes[index], mine, horizon)
            settled &= is_settled(firsts[index], mine, horizon)
            doubts |= not (settled & is_settled(latests[index], mine, horizon))
        if doubts and all_precede(checker, state, run, writes) and all_precede(checker, state, run, firsts):
            doubts = not all_precede(checker, state, run, latests)
    if doubts:
        for index in range(run.count):
            _note_write(checker, warp, state, run, index)
    elif run.count:
        if run.values and run.stores_early:
            store_all_early(run)
        stamp_all(writes, run.count, stamp, shift, size_shift)
