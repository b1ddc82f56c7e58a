"""Shared and local memory in each trial. An access that has just happened is in `WarpState.heard`, and in bounds."""

from warploom.check.records import LANE_SHIFT, WARP_SHIFT, Byte, Bytes, Checker, Site, WarpState, stack_states
from warploom.check.undefined.records import (
    CONTENTS,
    IS_ORIGIN,
    LOCAL,
    OFFSET_SHIFT,
    PARTIAL,
    TRIALS,
    UNCHANGED,
    Held,
    Trials,
)
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, view
from warploom.state.addresses import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from warploom.state.records import WARP_SIZE, Warp

_OFFSET_MASK = (1 << RANK_SHIFT) - 1


@native
def private_lanes(state: WarpState) -> int:
    """Those whose access was not to global memory."""
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= (state.heard.addresses[lane] >= LOCAL_WINDOW) << lane
    return lanes & state.heard.lanes


@native
def _held(trials: Trials, warp: Warp, state: WarpState, lane: int, address: int) -> Held:
    if address >= SHARED_WINDOW:
        return trials.shared[
            (address - SHARED_WINDOW >> RANK_SHIFT) * warp.grid.shared_bytes + (address & _OFFSET_MASK)
        ]
    return trials.local[(state.number * WARP_SIZE + lane) * warp.grid.local_bytes + address - LOCAL_WINDOW]


@native
def _in_block(warp: Warp, address: int, start: int) -> Bytes:
    rank = address - SHARED_WINDOW >> RANK_SHIFT
    block = address_of(warp.block) + (rank - warp.block.rank) * warp.grid.block_bytes
    return view(Bytes, block + start + (address & _OFFSET_MASK))


@native
def _content(warp: Warp, lane: int, address: int) -> Bytes:
    if address >= SHARED_WINDOW:
        return _in_block(warp, address, warp.grid.shared_offset)
    offset = address - LOCAL_WINDOW
    return view(Bytes, warp.local + (offset & -4) * WARP_SIZE + 4 * lane + (offset & 3))


@native
def _is_unwritten(checker: Checker, warp: Warp, lane: int, address: int) -> bool:
    if address < SHARED_WINDOW:
        return view(Bytes, stack_states(checker, warp, lane))[address - LOCAL_WINDOW] == Byte.UNWRITTEN
    is_variable = address & _OFFSET_MASK < checker.shared_end
    return is_variable and _in_block(warp, address, checker.shared_states)[0] == Byte.UNWRITTEN


@native
def mark_loaded(checker: Checker, trials: Trials, warp: Warp, state: WarpState, site: Site) -> int:
    """Gives the lanes that have loaded marked bytes, and adds their origins to `Trials.origins`."""
    lanes, found = private_lanes(state), 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address, marked = state.heard.addresses[lane], 0
        end = address + state.heard.size
        while address < end:
            held = _held(trials, warp, state, lane, address)
            if site.can_be_followed and _is_unwritten(checker, warp, lane, address):
                reader = state.number << WARP_SHIFT | lane << LANE_SHIFT | site.number
                held.origin = IS_ORIGIN | UNCHANGED | address % (1 << WINDOW_BITS) << OFFSET_SHIFT | reader
                held.origin |= LOCAL * (address < SHARED_WINDOW)
                for trial in range(TRIALS):
                    held.values[trial] = CONTENTS[trial] >> 8 * (address & 3)
            if held.origin:
                held.values[TRIALS] = _content(warp, lane, address)[0]
                if not found >> lane & 1:
                    trials.origins[lane] = held.origin
                found, marked = found | 1 << lane, marked + 1
            address += 1
        if marked % min(state.heard.size, 4):
            trials.origins[lane] |= PARTIAL
    return found


@native
def show_trial(trials: Trials, warp: Warp, state: WarpState, lanes: int, trial: int) -> None:
    """Puts a trial's values in the marked bytes that some lanes have accessed. `TRIALS` puts the true ones back."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(state.heard.addresses[lane], state.heard.addresses[lane] + state.heard.size):
            held = _held(trials, warp, state, lane, address)
            if held.origin:
                _content(warp, lane, address)[0] = held.values[trial]


@native
def unmark_unwritten(checker: Checker, trials: Trials, warp: Warp, state: WarpState, lanes: int) -> None:
    """A warp that does not follow may be the one to write them."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(state.heard.addresses[lane], state.heard.addresses[lane] + state.heard.size):
            if _is_unwritten(checker, warp, lane, address):
                _held(trials, warp, state, lane, address).origin = 0


@native
def note_stored(trials: Trials, warp: Warp, state: WarpState, lanes: int, trial: int) -> None:
    """Call it for the true store first, as `TRIALS`. With no more than that, the bytes are left unmarked."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = state.heard.addresses[lane]
        end = address + state.heard.size
        while address < end:
            held = _held(trials, warp, state, lane, address)
            held.values[trial] = _content(warp, lane, address)[0]
            if trial == TRIALS:
                held.origin = 0
            elif held.values[trial] != held.values[TRIALS] and trials.origins[lane]:
                held.origin = trials.origins[lane]
                trials.stacked[state.number] = held.origin if address < SHARED_WINDOW else trials.stacked[state.number]
            address += 1
