"""Happens-before, as vector clocks with an entry for each warp.

Wherever two things share an entry or an object, the checker sees more order than there is, and never less. So it may
miss a race, but does not invent one.
"""

from warploom.check.records import (
    ASYNCHRONOUS,
    FAR_SLOTS,
    LANE_SHIFT,
    TICK_LIMIT,
    TICK_SHIFT,
    TICKS_PER_OWNER,
    WARP_SHIFT,
    BlockState,
    Checker,
    Numbers,
    Seen,
    WarpState,
)
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, atomic_add, fill_bytes, lowest_bit, view
from warploom.state.records import WARP_SIZE

_MOST_TICKS_AT_ONCE = 4096
ENTRY_BYTES = 8
_SPARE_ROW = WARP_SIZE * WARP_SIZE


@native
def take_ticks(checker: Checker, cluster: BlockState, count: int) -> None:
    """Ticks are never reused, so a stamp's tick also says which cluster made it. The host notices if they run out."""
    first = min(atomic_add(checker.ticks, 0, count), TICK_LIMIT - count)
    for index in range(first // TICKS_PER_OWNER, (first + count) // TICKS_PER_OWNER):
        checker.owners[index] = cluster.name
    if first != cluster.own_end:
        cluster.own_from = first
    cluster.tick, cluster.own_end = first, first + count


@native
def next_tick(checker: Checker, state: WarpState) -> None:
    """After a release, so that it covers none of the warp's later accesses."""
    cluster = state.cluster
    if state.tick == cluster.tick:
        cluster.tick += 1
        if cluster.tick == cluster.own_end:
            take_ticks(checker, cluster, min(cluster.own_end - cluster.own_from, _MOST_TICKS_AT_ONCE))
    state.tick = cluster.tick


@native
def join(target: Numbers, source: Numbers, count: int) -> None:
    for index in range(count):
        target[index] = max(target[index], source[index])


@native
def learn(checker: Checker, state: WarpState, clock: Numbers) -> None:
    join(state.clock, clock, checker.width)
    own, oldest = state.clock, TICK_LIMIT
    for index in range(checker.warps):
        oldest = min(oldest, own[index])
    state.floor = max(oldest + 1, state.cluster.first_tick) << TICK_SHIFT


@native
def publish(checker: Checker, state: WarpState, clock: Numbers) -> None:
    """Adds all that the warp has done and knows of."""
    join(clock, state.clock, checker.width)
    clock[state.number] = max(clock[state.number], state.tick)
    next_tick(checker, state)


@native
def sync_lanes(checker: Checker, state: WarpState, lanes: int, live: int) -> None:
    if live & ~lanes == 0:
        state.clock[state.number] = state.tick
    else:
        known = state.lane_clocks
        if not state.has_lane_clocks:
            fill_bytes(address_of(known), 0, 4 * _SPARE_ROW)
            state.has_lane_clocks = 1
        for lane in range(WARP_SIZE):
            known[_SPARE_ROW + lane] = state.tick * ((lanes | ~live) >> lane & 1)
        for _ in range(2):  # the first pass gathers what they know, and the second hands it to all
            remaining = lanes
            while remaining:
                row = lowest_bit(remaining) * WARP_SIZE
                remaining &= remaining - 1
                for lane in range(WARP_SIZE):
                    known[row + lane] = known[_SPARE_ROW + lane] = max(known[row + lane], known[_SPARE_ROW + lane])
    next_tick(checker, state)


@native
def far_slot(checker: Checker, name: int, number: int) -> int:
    return (name * checker.warps + number) & FAR_SLOTS - 1


@native
def acquired_part(checker: Checker, clock: Numbers) -> Numbers:
    return view(Numbers, address_of(clock) + 2 * checker.warps * ENTRY_BYTES)


@native
def seen_part(checker: Checker, clock: Numbers) -> Numbers:
    """Each entry is twice a tick, plus one if it was seen by taking."""
    return view(Numbers, address_of(acquired_part(checker, clock)) + FAR_SLOTS * ENTRY_BYTES)


@native
def tick_of(stamp: int) -> int:
    return stamp >> TICK_SHIFT & TICK_LIMIT - 1


@native
def warp_number(stamp: int) -> int:
    return stamp >> WARP_SHIFT & (1 << TICK_SHIFT - WARP_SHIFT) - 1


@native
def cluster_name(checker: Checker, state: WarpState, tick: int) -> int:
    cluster = state.cluster
    return cluster.name if cluster.own_from <= tick < cluster.own_end else checker.owners[tick // TICKS_PER_OWNER]


@native
def precedes_warp(checker: Checker, state: WarpState, stamp: int, is_shared: bool) -> bool:
    """Whether the access of a stamp happens before whatever any lane does now."""
    tick, number = tick_of(stamp), warp_number(stamp)
    if tick < (state.cluster.first_tick if is_shared else checker.first_tick):
        return True
    name = state.cluster.name if is_shared else cluster_name(checker, state, tick)
    if name >> 32 != checker.first_name >> 32:  # another launch, at the same time
        return True
    if stamp & ASYNCHRONOUS:
        return tick <= state.clock[checker.warps + number]
    if name == state.cluster.name and tick <= state.clock[number]:
        return True
    return checker.far_objects != 0 and tick <= acquired_part(checker, state.clock)[far_slot(checker, name, number)]


@native
def is_ordered(checker: Checker, state: WarpState, lane: int, stamp: int, is_shared: bool) -> bool:
    """The same, for one lane."""
    if precedes_warp(checker, state, stamp, is_shared):
        return True
    tick, other = tick_of(stamp), stamp >> LANE_SHIFT & WARP_SIZE - 1
    if stamp & ASYNCHRONOUS or warp_number(stamp) != state.number:
        return False
    if not is_shared and cluster_name(checker, state, tick) != state.cluster.name:
        return False
    return other == lane or (state.has_lane_clocks != 0 and tick <= state.lane_clocks[lane * WARP_SIZE + other])


@native
def how_seen(checker: Checker, state: WarpState, stamp: int) -> int:
    """For an access that is not ordered: whether it would be, with a fence on this side."""
    if checker.far_objects == 0 or stamp & ASYNCHRONOUS:
        return Seen.NOT
    tick = tick_of(stamp)
    entry = seen_part(checker, state.clock)[far_slot(checker, cluster_name(checker, state, tick), warp_number(stamp))]
    return Seen.NOT if tick > entry >> 1 else Seen.BY_LOOKING + (entry & 1)
