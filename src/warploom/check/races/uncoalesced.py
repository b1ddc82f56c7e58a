"""The fast path for lanes with scattered addresses. Their shadow cells are gathered, and tested as vectors.

`span` locates the first active lane's bytes, `epoch` is lane 0's, and the access size is a power of two. `fast_reads`
and `fast_writes` record the lanes that are surely ordered, and return the others.
"""

from warploom.check.epochs import CELL_BYTES, LANE_SHIFT, SITE_MASK, WARP_SHIFT
from warploom.check.kinds import ALL_WRITTEN, Byte, SyncScope
from warploom.check.races.epoch_bounds import EpochBounds, bounds_of, for_all_lanes, for_all_warps, surely_ordered
from warploom.check.races.sectors import use_cells
from warploom.check.records import Bytes, ByteSpan, Checker, Numbers, Site, WarpState
from warploom.engine.warps.blocks import Words
from warploom.isa.state.records import WARP_SIZE
from warploom.isa.state.watching import Notice, Touch
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, prefetch, view


@native
def _place_lanes(checker: Checker, state: WarpState, span: ByteSpan, touch: Touch) -> bool:
    """Fills `indices`. Returns whether all lanes are aligned, and lie from `span.low` to `span.high`."""
    low, high, odd, signs, shift = span.low, span.high - touch.size, touch.size - 1, 0, span.shift
    origin, indices = span.address >> shift, state.indices
    for lane in range(WARP_SIZE):
        address = touch.addresses[lane]
        signs |= address - low | high - address | -(address & odd)  # negative if any test fails; this vectorises
        indices[lane] = (address >> shift) - origin
    lanes = 0 if span.is_shared or signs < 0 else touch.lanes & ~touch.repeats
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        prefetch(checker.states + touch.addresses[lane])
        prefetch(address_of(span.writes) + indices[lane] * CELL_BYTES)
        prefetch(span.first_reads + indices[lane] * CELL_BYTES)
        use_cells(checker, touch.addresses[lane], 1)
    return signs >= 0


@native
def _lanes_not(state: WarpState, span: ByteSpan, touch: Touch, expected: int) -> int:
    """The lanes with a byte in another state than the one that fills the word `expected`."""
    states, odd, size, lanes = address_of(span.states) - span.address, state.gathered, touch.size, 0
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
def _may_race(state: WarpState, cells: int, epoch: int, bounds: EpochBounds) -> int:
    """The lanes whose cell may race. Each lane's cell is left in `gathered`."""
    indices, gathered, lanes = state.indices, state.gathered, 0
    for lane in range(WARP_SIZE):
        gathered[lane] = view(Numbers, cells)[indices[lane]]
    for lane in range(WARP_SIZE):
        lanes |= (not surely_ordered(gathered[lane], epoch + (lane << LANE_SHIFT), bounds)) << lane
    return lanes


@native
def _record_lane(cells: Numbers, first: int, count: int, epoch: int) -> None:
    cells[first], last = epoch, first + count - 1
    while first < last:
        cells[first + 1] = cells[last] = cells[last - 1] = epoch
        first, last = first + 1, last - 2


@native
def _are_alike(state: WarpState, cells: int, count: int, shift: int) -> bool:
    """Whether each lane's two or four cells agree from bit `shift` up, as they do after one instruction."""
    differences, last = 0, count - 1
    for lane in range(WARP_SIZE):
        own = view(Numbers, cells + state.indices[lane] * CELL_BYTES)
        differences |= own[0] ^ own[last] | own[1] ^ own[last - 1] | own[0] ^ own[1]
    return differences >> shift == 0


@native
def _any_may_race(state: WarpState, cells: int, count: int, epoch: int, bounds: EpochBounds) -> int:
    """The lanes with any cell that may race. Each lane's first cell is left in `gathered`."""
    if 2 <= count <= 4 and _are_alike(state, cells, count, WARP_SHIFT):
        if not _may_race(state, cells, epoch, for_all_lanes(bounds)):
            return 0
        count = 1 if _are_alike(state, cells, count, 0) else count
    lanes = 0
    while count:
        count -= 1
        lanes |= _may_race(state, cells + count * CELL_BYTES, epoch, bounds)
    return lanes


@native
def fast_reads(checker: Checker, state: WarpState, span: ByteSpan, touch: Touch, epoch: int) -> int:
    if not _place_lanes(checker, state, span, touch):
        return touch.lanes
    bounds, left, end = bounds_of(state, span), _lanes_not(state, span, touch, ALL_WRITTEN), span.count * CELL_BYTES
    left |= _any_may_race(state, address_of(span.writes), span.count, epoch, bounds)
    indices, gathered = state.indices, state.gathered
    # If no lane's first reads can still race, all of a lane's cells are replaced at once.
    all_free = span.count > 1 and not _any_may_race(state, span.first_reads, span.count, epoch, bounds)
    together = span.count if all_free else 1
    for offset in range(0, end, together * CELL_BYTES):
        first_reads, latest_reads = view(Numbers, span.first_reads + offset), view(Numbers, span.latest_reads + offset)
        taken = 0 if together > 1 else _may_race(state, address_of(first_reads), epoch, bounds)
        lanes = touch.lanes & ~left & ~(touch.repeats & touch.repeats >> 1)  # of equal addresses, the first and last
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            is_free = (first_reads[indices[lane]] == gathered[lane]) & (taken >> lane & 1 == 0)
            cells = first_reads if is_free else latest_reads
            _record_lane(cells, indices[lane], together, epoch + (lane << LANE_SHIFT))
    return left & touch.lanes


@native
def _store_early(span: ByteSpan, touch: Touch, lane: int, is_new: bool) -> None:
    """Stores one lane's bytes ahead of the instruction, for the reason given in `detector._store_early`."""
    offset, size = touch.addresses[lane] - span.address, touch.size
    values, content, states = view(Words, touch.values + 4 * lane), address_of(span.content), address_of(span.states)
    if size < 4:
        if touch.values:
            span.content[offset + size - 1], span.content[offset] = values[0] >> 8, values[0]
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
    """The lanes whose gathered cell is from one of the first `peers` sites, which are strong."""
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= (state.gathered[lane] & SITE_MASK < peers) << lane
    return lanes


@native
def fast_writes(checker: Checker, state: WarpState, span: ByteSpan, touch: Touch, epoch: int, site: Site) -> int:
    if not _place_lanes(checker, state, span, touch):
        return touch.lanes
    bounds, new = bounds_of(state, span), _lanes_not(state, span, touch, ALL_WRITTEN)
    left = new & _lanes_not(state, span, touch, 0) if new and state.occurrence.use == Notice.WRITE else new
    peers = checker.strong_sites[SyncScope.BLOCK if span.is_shared else SyncScope.GPU]
    peers = peers if site.number < peers else 0  # sites numbered below this never race with one another
    # A strong write after the thread's own access needs the slow path: see `detector._note_write`.
    of_writes, of_reads = (for_all_warps(bounds), for_all_lanes(bounds)) if site.scope else (bounds, bounds)
    for reads in (span.first_reads, span.latest_reads):
        left |= _any_may_race(state, reads, span.count, epoch, of_reads)
    if not peers:
        left |= _any_may_race(state, address_of(span.writes), span.count, epoch, of_writes)
    for offset in range(0, span.count * CELL_BYTES if peers else 0, CELL_BYTES):
        may_race = _may_race(state, address_of(span.writes) + offset, epoch, of_writes)
        left |= may_race & ~_lanes_after_peers(state, peers)
    lanes, writes, count, changes = touch.lanes & ~left, span.writes, span.count, touch.values | new
    if new & lanes:
        site.initialises = 1
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        index, mine = state.indices[lane], epoch + (lane << LANE_SHIFT)
        if not peers and writes[index] != state.gathered[lane]:  # an earlier lane has the same address
            left |= 1 << lane
            continue
        if changes:
            _store_early(span, touch, lane, new >> lane & 1 != 0)
        _record_lane(writes, index, count, mine)
    return left & touch.lanes
