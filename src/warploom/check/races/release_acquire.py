"""The order that fences, flags and mbarriers give.

A strong write leaves what its thread has released in an object: a clock that belongs to the word. A strong read
within the cluster acquires that at once, as machine code has no fence to show there. One from further away only sees
it, until a fence acquires it.
"""

from warploom.check.races.vector_clocks import ENTRY_BYTES, acquired_part, far_slot, join, learn, publish, seen_part
from warploom.check.records import FAR_OBJECTS, FAR_SLOTS, NEAR_OBJECTS, Checker, Numbers, Scope, Site, WarpState
from warploom.memory.layout import ARENA_BASE, ARENA_BYTES, PAGE_BITS
from warploom.native.functions import native
from warploom.native.intrinsics import atomic_add, atomic_replace, lowest_bit, view, yield_thread
from warploom.state.addresses import LOCAL_WINDOW
from warploom.state.records import Warp
from warploom.state.watching import Touch

_LATEST, _LOCK = FAR_SLOTS, FAR_SLOTS + 1  # these follow the slots of a far object
FAR_OBJECT_ENTRIES = FAR_SLOTS + 2


@native
def acquire_what_was_seen(checker: Checker, state: WarpState) -> None:
    if checker.far_objects:
        acquired, seen = acquired_part(checker, state.clock), seen_part(checker, state.clock)
        for slot in range(FAR_SLOTS):
            acquired[slot] = max(acquired[slot], seen[slot] >> 1)


@native
def fence(checker: Checker, state: WarpState, scope: int) -> None:
    """Its releasing half."""
    if scope == Scope.GPU:
        join(state.fenced_far, state.clock, checker.width)
        state.fenced_far[state.number] = state.tick
    state.fenced_scope = max(state.fenced_scope, scope)
    publish(checker, state, state.fenced_near)


@native
def _near_object(checker: Checker, state: WarpState, address: int) -> Numbers:
    """What has been released to this cluster through a word. One more entry says whether anything has."""
    index = (address >> 3) + (address >> 2 & 1) * 37 + (address >> 9) * 11 + (address >> 24) * 19 & NEAR_OBJECTS - 1
    return view(Numbers, state.cluster.near_objects + index * (checker.width + 1) * ENTRY_BYTES)


@native
def _far_object(checker: Checker, address: int) -> Numbers:
    index = (address >> 2) + (address >> 16) * 997 & FAR_OBJECTS - 1
    return view(Numbers, checker.far_objects + index * FAR_OBJECT_ENTRIES * ENTRY_BYTES)


@native
def _flag_end(touch: Touch, lane: int) -> int:
    """Each of its words has an object, since the compiler may narrow a load to the half that is tested."""
    return touch.addresses[lane] + min(max(touch.size, 1), 8)


@native
def _word_around(warp: Warp, address: int) -> int:
    offset = address - ARENA_BASE
    is_mapped = 0 <= offset < ARENA_BYTES and view(Numbers, warp.grid.pages)[2 * (offset >> PAGE_BITS)] != 0
    return view(Numbers, address & -8)[0] if is_mapped else 0


@native
def before_observing(checker: Checker, warp: Warp, state: WarpState, site: Site, touch: Touch) -> None:
    lanes = touch.lanes & ~touch.repeats
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(touch.addresses[lane], _flag_end(touch, lane), 4):
            near = _near_object(checker, state, address)
            if near[checker.width]:
                learn(checker, state, near)
        if site.scope == Scope.GPU:
            state.words_before[lane] = _word_around(warp, touch.addresses[lane])


@native
def observe_far(checker: Checker, warp: Warp, state: WarpState, site: Site, is_atomic: bool) -> None:
    """After the read, since another host thread may release right up to then."""
    lanes, seen = state.heard.lanes & ~state.heard.repeats, seen_part(checker, state.clock)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(state.heard.addresses[lane], _flag_end(state.heard, lane), 4):
            far = _far_object(checker, address)
            if address < LOCAL_WINDOW and far[_LATEST] >= checker.first_tick:
                has_taken = is_atomic and _word_around(warp, address) != state.words_before[lane]
                for slot in range(FAR_SLOTS):
                    seen[slot] = max(seen[slot], 2 * far[slot] + has_taken)
    if site.acquires:
        acquire_what_was_seen(checker, state)


@native
def _release_far(checker: Checker, state: WarpState, far: Numbers) -> None:
    while not atomic_replace(far, _LOCK, 0, 1):
        yield_thread()
    far[_LATEST] = max(far[_LATEST], state.tick)
    acquired, seen = acquired_part(checker, state.fenced_far), seen_part(checker, state.fenced_far)
    for slot in range(FAR_SLOTS):
        far[slot] = max(far[slot], acquired[slot], seen[slot] >> 1)
    for number in range(checker.warps):
        slot = far_slot(checker, state.cluster.name, number)
        far[slot] = max(far[slot], state.fenced_far[number])
    atomic_add(far, _LOCK, -1)


@native
def _release_word(checker: Checker, state: WarpState, site: Site, address: int) -> None:
    near = _near_object(checker, state, address)
    near[checker.width] = 1
    join(near, state.fenced_near, checker.width)
    if site.releases_copies:
        near[checker.warps + state.number] = state.tick
    if min(site.scope, state.fenced_scope) == Scope.GPU and address < LOCAL_WINDOW:
        _release_far(checker, state, _far_object(checker, address))


@native
def release(checker: Checker, state: WarpState, site: Site, touch: Touch) -> None:
    lanes = touch.lanes & ~touch.repeats if state.fenced_scope or site.releases_copies else 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(touch.addresses[lane], _flag_end(touch, lane), 4):
            _release_word(checker, state, site, address)
