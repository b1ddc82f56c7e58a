"""Taint in shared and local memory. The access in hand is `WarpState.last_touch`, and is in bounds."""

from warploom.check.kinds import Byte
from warploom.check.records import Bytes, Checker, Site, WarpState, cluster_block, stack_states
from warploom.check.undefined.origins import LOCAL, PARTIAL, new_origin
from warploom.check.undefined.records import TRIAL_WORDS, TRIALS, ByteTaint, TaintState
from warploom.isa.state.addresses import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from warploom.isa.state.records import WARP_SIZE, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import lowest_bit, view

_OFFSET_MASK = (1 << RANK_SHIFT) - 1


@native
def non_global_lanes(state: WarpState) -> int:
    """The lanes that accessed shared or local memory."""
    lanes = 0
    for lane in range(WARP_SIZE):
        lanes |= (state.last_touch.addresses[lane] >= LOCAL_WINDOW) << lane
    return lanes & state.last_touch.lanes


@native
def _byte_taint(taint: TaintState, warp: Warp, state: WarpState, lane: int, address: int) -> ByteTaint:
    if address >= SHARED_WINDOW:
        rank = address - SHARED_WINDOW >> RANK_SHIFT
        return taint.shared[rank * warp.grid.shared_bytes + (address & _OFFSET_MASK)]
    return taint.local[(state.number * WARP_SIZE + lane) * warp.grid.local_bytes + address - LOCAL_WINDOW]


@native
def _in_block(warp: Warp, address: int, start: int) -> Bytes:
    return view(Bytes, cluster_block(warp, address - SHARED_WINDOW >> RANK_SHIFT) + start + (address & _OFFSET_MASK))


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
def taint_loaded(checker: Checker, taint: TaintState, warp: Warp, state: WarpState, site: Site) -> int:
    """Returns the lanes that have loaded tainted bytes, and puts their origins in `TaintState.origins`."""
    lanes, found = non_global_lanes(state), 0
    touch = state.last_touch
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        tainted = 0
        for address in range(touch.addresses[lane], touch.addresses[lane] + touch.size):
            byte = _byte_taint(taint, warp, state, lane, address)
            if site.is_repeatable and _is_unwritten(checker, warp, lane, address):
                byte.origin = new_origin(address % (1 << WINDOW_BITS), state.number, lane, site.number)
                byte.origin |= LOCAL if address < SHARED_WINDOW else 0
                for trial in range(TRIALS):
                    byte.values[trial] = TRIAL_WORDS[trial] >> 8 * (address & 3)
            if byte.origin:
                byte.values[TRIALS] = _content(warp, lane, address)[0]
                if not found >> lane & 1:
                    taint.origins[lane] = byte.origin
                found, tainted = found | 1 << lane, tainted + 1
        if tainted % min(state.last_touch.size, 4):
            taint.origins[lane] |= PARTIAL
    return found


@native
def apply_trial(checker: Checker, warp: Warp, state: WarpState, lanes: int, trial: int, is_store: bool) -> None:
    """Before a load, puts a trial's values in its tainted bytes. After a store, records the trial's values.

    Trial `TRIALS` is the true execution: it comes last for a load, and first for a store.
    """
    taint, touch = view(TaintState, state.cluster.taint), state.last_touch
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for address in range(touch.addresses[lane], touch.addresses[lane] + touch.size):
            byte, content = _byte_taint(taint, warp, state, lane, address), _content(warp, lane, address)
            if is_store:
                byte.values[trial] = content[0]
                if trial == TRIALS:
                    byte.origin = 0
                elif byte.values[trial] != byte.values[TRIALS] and taint.origins[lane]:
                    byte.origin = taint.origins[lane]
                    if address < SHARED_WINDOW:
                        taint.local_origins[state.number] = byte.origin
            elif byte.origin:
                content[0] = byte.values[trial]
                if trial == TRIALS and _is_unwritten(checker, warp, lane, address):
                    byte.origin = 0  # a warp that tracks no taint may be the one to write it
