"""A quick pass over lanes whose addresses are scattered. It deals with those that are plainly in order.

Their cells are gathered into a row, to be tested as vectors. `run` has found the first lane's bytes, and `stamp` is
lane 0's. Each lane's size is a power of two. Both passes give the lanes that are left.
"""

from warploom.check.races.epoch_bounds import Horizon, for_all_lanes, for_all_warps, horizon_of, is_settled
from warploom.check.races.sectors import use_cells
from warploom.check.records import (
    ALL_WRITTEN,
    CELL_BYTES,
    LANE_SHIFT,
    SITE_MASK,
    WARP_SHIFT,
    Byte,
    Bytes,
    Checker,
    Numbers,
    Run,
    Scope,
    Site,
    WarpState,
)
from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, prefetch, view
from warploom.state.records import WARP_SIZE
from warploom.state.watching import Notice, Touch


@native
def _place_lanes(checker: Checker, state: WarpState, run: Run, touch: Touch) -> bool:
    """Returns whether they are all aligned, and have their cells in line with the first one's."""
    low, high, odd, signs, shift = run.low, run.high - touch.size, touch.size - 1, 0, run.shift
    origin, indices = run.address >> shift, state.indices
    for lane in range(WARP_SIZE):
        address = touch.addresses[lane]
        signs |= address - low | high - address | -(address & odd)
        indices[lane] = (address >> shift) - origin
    lanes = 0 if run.is_shared or signs < 0 else touch.lanes & ~touch.repeats
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        prefetch(checker.states + touch.addresses[lane])
        prefetch(address_of(run.writes) + indices[lane] * CELL_BYTES)
        prefetch(run.firsts + indices[lane] * CELL_BYTES)
        use_cells(checker, touch.addresses[lane], 1)
    return signs >= 0


@native
def _lanes_not(state: WarpState, run: Run, touch: Touch, expected: int) -> int:
    """Those with a byte that is not in the state that fills `expected`."""
    states, odd, size, lanes = address_of(run.states) - run.address, state.gathered, touch.size, 0
    if size <= 4:
        for lane in range(WARP_SIZE):
            odd[lane] = view(Words, states + touch.addresses[lane] & -4)[0]
        for lane in range(WARP_SIZE):
            lanes |= ((odd[lane] ^ expected) >> 8 * (touch.addresses[lane] & 3) & (1 << 8 * size) - 1 != 0) << lane
        return lanes
    expected |= expected << 32
    for lane in range(WARP_SIZE):
        halves = view(Numbers, states + touch.addresses[lane])
        odd[lane] = halves[0] ^ expected | halves[size >> 4] ^ expected
    for lane in range(WARP_SIZE):
        lanes |= (odd[lane] != 0) << lane
    return lanes


@native
def _unsettled_lanes(state: WarpState, cells: int, stamp: int, horizon: Horizon) -> int:
    """It leaves their cells in `gathered`."""
    indices, gathered, lanes = state.indices, state.gathered, 0
    for lane in range(WARP_SIZE):
        gathered[lane] = view(Numbers, cells)[indices[lane]]
    for lane in range(WARP_SIZE):
        lanes |= (not is_settled(gathered[lane], stamp + (lane << LANE_SHIFT), horizon)) << lane
    return lanes


@native
def _stamp_lane(cells: Numbers, first: int, count: int, stamp: int) -> None:
    cells[first], last = stamp, first + count - 1
    while first < last:
        cells[first + 1] = cells[last] = cells[last - 1] = stamp
        first, last = first + 1, last - 2


@native
def _are_alike(state: WarpState, cells: int, count: int, shift: int) -> bool:
    """Whether each lane's two or four cells agree from a bit up, as they do after one instruction."""
    differences, last = 0, count - 1
    for lane in range(WARP_SIZE):
        own = view(Numbers, cells + state.indices[lane] * CELL_BYTES)
        differences |= own[0] ^ own[last] | own[1] ^ own[last - 1] | own[0] ^ own[1]
    return differences >> shift == 0


@native
def _unsettled_in_any(state: WarpState, cells: int, count: int, stamp: int, horizon: Horizon) -> int:
    """It leaves each lane's first cell in `gathered`."""
    if 2 <= count <= 4 and _are_alike(state, cells, count, WARP_SHIFT):
        if not _unsettled_lanes(state, cells, stamp, for_all_lanes(horizon)):
            return 0
        count = 1 if _are_alike(state, cells, count, 0) else count
    lanes = 0
    while count:
        count -= 1
        lanes |= _unsettled_lanes(state, cells + count * CELL_BYTES, stamp, horizon)
    return lanes


@native
def pass_reads(checker: Checker, state: WarpState, run: Run, touch: Touch, stamp: int) -> int:
    if not _place_lanes(checker, state, run, touch):
        return touch.lanes
    horizon, left, end = horizon_of(state, run), _lanes_not(state, run, touch, ALL_WRITTEN), run.count * CELL_BYTES
    left |= _unsettled_in_any(state, address_of(run.writes), run.count, stamp, horizon)
    indices, gathered = state.indices, state.gathered
    # A lane's cells go together if they are all free.
    together = run.count if run.count > 1 and not _unsettled_in_any(state, run.firsts, run.count, stamp, horizon) else 1
    for offset in range(0, end, together * CELL_BYTES):
        firsts, latests = view(Numbers, run.firsts + offset), view(Numbers, run.latests + offset)
        taken = 0 if together > 1 else _unsettled_lanes(state, address_of(firsts), stamp, horizon)
        lanes = touch.lanes & ~left & ~(touch.repeats & touch.repeats >> 1)  # of lanes that repeat, the first and last
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            is_free = (firsts[indices[lane]] == gathered[lane]) & ~taken >> lane & 1
            _stamp_lane(firsts if is_free else latests, indices[lane], together, stamp + (lane << LANE_SHIFT))
    return left & touch.lanes


@native
def _store_early(run: Run, touch: Touch, lane: int, is_new: bool) -> None:
    """See `races._store_early`."""
    offset, size = touch.addresses[lane] - run.address, touch.size
    values, content, states = view(Words, touch.values + 4 * lane), address_of(run.content), address_of(run.states)
    if size < 4:
        if touch.values:
            run.content[offset + size - 1], run.content[offset] = values[0] >> 8, values[0]
        if is_new:
            view(Bytes, states)[offset] = view(Bytes, states)[offset + size - 1] = Byte.WRITTEN
        return
    word = 0
    while 4 * word < size:
        if touch.values:
            view(Words, content + offset)[word] = values[word * WARP_SIZE]
        if is_new:
            view(Words, states + offset)[word] = ALL_WRITTEN
        word += 1


@native
def _lanes_after_peers(state: WarpState, peers: int) -> int:
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= (state.gathered[lane] & SITE_MASK < peers) << lane
    return lanes


@native
def pass_writes(checker: Checker, state: WarpState, run: Run, touch: Touch, stamp: int, site: Site) -> int:
    if not _place_lanes(checker, state, run, touch):
        return touch.lanes
    horizon, new = horizon_of(state, run), _lanes_not(state, run, touch, ALL_WRITTEN)
    left = new & _lanes_not(state, run, touch, 0) if new and state.instance.use == Notice.WRITE else new
    peers = checker.strong_sites[Scope.BLOCK if run.is_shared else Scope.GPU]  # these never race with one another
    peers *= site.number < peers
    # A strong write has more to note if it follows the thread's own access: see `races._note_write`.
    of_writes, of_reads = (for_all_warps(horizon), for_all_lanes(horizon)) if site.scope else (horizon, horizon)
    for reads in (run.firsts, run.latests):
        left |= _unsettled_in_any(state, reads, run.count, stamp, of_reads)
    if not peers:
        left |= _unsettled_in_any(state, address_of(run.writes), run.count, stamp, of_writes)
    for offset in range(0, run.count * CELL_BYTES if peers else 0, CELL_BYTES):
        doubts = _unsettled_lanes(state, address_of(run.writes) + offset, stamp, of_writes)
        left |= doubts & ~_lanes_after_peers(state, peers)
    lanes, writes, count, changes = touch.lanes & ~left, run.writes, run.count, touch.values | new
    if new & lanes:
        site.initialises = 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        index, mine = state.indices[lane], stamp + (lane << LANE_SHIFT)
        if not peers and writes[index] != state.gathered[lane]:  # an earlier lane has the same address
            left |= 1 << lane
            continue
        if changes:
            _store_early(run, touch, lane, new >> lane & 1 != 0)
        _stamp_lane(writes, index, count, mine)
    return left & touch.lanes
