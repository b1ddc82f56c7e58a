"""The handler of every instruction in a warp that tracks taint.

Tiled code often reads past the valid part of a tile and drops the value, so the read alone is no error. After such a
read, the warp repeats each instruction in a few trials, each with other undefined values. A result that differs between
trials is tainted with its origin: the read that it comes from.
"""

from warploom.check.epochs import SITE_MASK, TICK_SHIFT
from warploom.check.kinds import Problem
from warploom.check.records import Checker, WarpState, checker_of, cluster_block, executing, own_state, state_of
from warploom.check.reports import report
from warploom.check.undefined.memory_taint import apply_trial, non_global_lanes, taint_loaded
from warploom.check.undefined.origins import DIRECT, LOCAL, OFFSET_SHIFT, PARTIAL, UNCHANGED
from warploom.check.undefined.records import TRIALS, ByteTaint, Propagation, TaintRule, TaintState
from warploom.check.undefined.register_taint import (
    any_tainted,
    clear_results,
    note_results,
    restore,
    save,
    set_trial_rows,
    taint_of,
    taint_results,
    taint_undefined,
    tainted_lanes,
    take_origins,
)
from warploom.engine.warps.blocks import warp_of
from warploom.isa.state.addresses import LOCAL_WINDOW, SHARED_WINDOW
from warploom.isa.state.records import ALL_LANES, OP_BYTES, WARP_SIZE, Block, Event, Op, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, call, fill_bytes, lowest_bit, view
from warploom.native.records import size_of

_TAINT_BYTES = size_of(ByteTaint)


@native
def _clear(checker: Checker, warp: Warp, taint: TaintState) -> None:
    """Clears the taint that an earlier cluster has left."""
    grid, stack_bytes = warp.grid, _TAINT_BYTES * WARP_SIZE * warp.grid.local_bytes
    fill_bytes(address_of(taint.tainted), 0, 8 * checker.warps * taint.row_count)
    if taint.is_shared:
        fill_bytes(address_of(taint.shared), 0, _TAINT_BYTES * grid.blocks_per_cluster * grid.shared_bytes)
        taint.is_shared = 0
    for number in range(checker.warps):
        if taint.local_origins[number]:
            fill_bytes(address_of(taint.local) + number * stack_bytes, 0, stack_bytes)
            taint.local_origins[number] = 0


@native
def start_tracking(checker: Checker, warp: Warp, state: WarpState) -> bool:
    """Switches a warp to `track_taint`. Returns False if Python has failed to allocate the `TaintState`."""
    cluster = state.cluster
    cluster.taint = cluster.taint or call(checker.new_taint)
    if not cluster.taint:
        return False
    taint = view(TaintState, cluster.taint)
    if taint.first_tick != cluster.first_tick:
        taint.first_tick = cluster.first_tick
        _clear(checker, warp, taint)
    warp.grid, state.is_tracking = taint.grid, 1
    return True


@native
def _report(checker: Checker, warp: Warp, state: WarpState, origin: int, lane: int, is_sure: bool) -> None:
    occurrence = state.occurrence
    window = LOCAL_WINDOW if origin & LOCAL else SHARED_WINDOW
    offset, site = (origin & DIRECT - 1) >> OFFSET_SHIFT, origin & SITE_MASK
    occurrence.pc, occurrence.address = (offset, site) if origin & DIRECT else (checker.site_pcs[site], window + offset)
    occurrence.other = state.tick << TICK_SHIFT | origin & (1 << TICK_SHIFT) - 1
    source = checker.sites[occurrence.pc]
    is_global = origin & DIRECT != 0 and source.is_plain != 0  # that read has a report of its own
    if is_sure or is_global:
        source.is_used = 1
    if not is_global:
        report(checker, warp, state, Problem.USED if is_sure else Problem.PERHAPS_USED, lane, -1)


@native
def _report_rows(checker: Checker, warp: Warp, state: WarpState, first: int, end: int, lanes: int, sure: bool) -> None:
    taint = view(TaintState, state.cluster.taint)
    for index in range(first, end):
        found = tainted_lanes(taint, state, index) & lanes
        lanes &= ~found
        while found:
            lane = lowest_bit(found)
            _report(checker, warp, state, taint_of(taint, state, index).origins[lane], lane, sure)
            found &= found - 1


@native
def _padded_lanes(taint: TaintState, state: WarpState, rule: TaintRule) -> int:
    """The lanes that only copy unwritten bytes along with written ones, as for a structure with padding."""
    unchanged, beside_others = ALL_LANES, ALL_LANES if rule.copies_structure else 0
    for index in range(rule.first_source, rule.first_result):
        tainted, origins = tainted_lanes(taint, state, index), taint_of(taint, state, index).origins
        for lane in range(WARP_SIZE):
            origin = origins[lane] if tainted >> lane & 1 else UNCHANGED | PARTIAL
            unchanged &= ~((origin & UNCHANGED == 0) << lane)
            beside_others |= (origin & PARTIAL != 0) << lane
    return unchanged & beside_others


@native
def _track_in_all_warps(checker: Checker, warp: Warp, taint: TaintState) -> None:
    grid, taint.is_shared = warp.grid, 1
    for rank in range(grid.blocks_per_cluster):
        block = view(Block, cluster_block(warp, rank))
        for index in range(grid.warps_per_block):
            warp_of(grid, block, index).grid = grid
            state_of(checker, address_of(block), index).is_tracking = 1


@native
def _store(checker: Checker, warp: Warp, state: WarpState, rule: TaintRule, op: Op, active: int) -> None:
    """Passes taint to shared or local memory, and reports any other use of it. A tainted address is not tracked."""
    taint, lanes = view(TaintState, state.cluster.taint), executing(warp, op, active)
    non_global = non_global_lanes(state)
    is_global = rule.may_be_global != 0 and not non_global
    _report_rows(checker, warp, state, rule.first, rule.first_address, active, is_global)
    _report_rows(checker, warp, state, rule.first_address, rule.first_source, lanes, is_global)
    apply_trial(checker, warp, state, non_global, TRIALS, True)
    if not any_tainted(taint, state, rule.first_source, rule.first_result) & lanes:
        return
    if non_global != lanes:
        padded = _padded_lanes(taint, state, rule)
        _report_rows(checker, warp, state, rule.first_source, rule.first_result, lanes & ~non_global & ~padded, True)
        _report_rows(checker, warp, state, rule.first_source, rule.first_result, lanes & ~non_global & padded, False)
        return
    if any_tainted(taint, state, rule.first, rule.first_source) & active:  # a trial could change the address too
        return
    take_origins(taint, state, rule.first_source, rule.first_result, -1)
    for trial in range(TRIALS):
        set_trial_rows(taint, warp, state, op, rule.first_source, rule.first_result, trial)
        call(rule.bare_handler, warp, op, active, op)
        apply_trial(checker, warp, state, non_global, trial, True)
        restore(taint, warp, rule, False)
    call(rule.bare_handler, warp, op, active, op)
    if state.last_touch.addresses[0] >= SHARED_WINDOW and not taint.is_shared:
        _track_in_all_warps(checker, warp, taint)


@native
def _run_trials(checker: Checker, warp: Warp, state: WarpState, op: Op, active: int, loaded: int) -> None:
    taint = view(TaintState, state.cluster.taint)
    rule = taint.rules[state.occurrence.user_pc]
    save(taint, warp, rule, True)
    for trial in range(TRIALS):
        restore(taint, warp, rule, False)
        set_trial_rows(taint, warp, state, op, rule.first_result, rule.end, trial)
        set_trial_rows(taint, warp, state, op, rule.first, rule.first_result, trial)
        apply_trial(checker, warp, state, loaded, trial, False)
        call(rule.bare_handler, warp, op, active, op)
        if warp.event == Event.FAULT and rule.may_be_global and not non_global_lanes(state):
            _report_rows(checker, warp, state, rule.first, rule.first_source, warp.event_lanes, True)
        if warp.event != Event.NONE:
            warp.event = Event.NONE
            restore(taint, warp, rule, True)
        note_results(taint, warp, state, rule, trial)
    apply_trial(checker, warp, state, loaded, TRIALS, False)
    restore(taint, warp, rule, True)
    taint_results(taint, state, rule, active)


@native
def track_taint(warp: Warp, op: Op, active: int, last: int) -> int:
    """A handler that runs exactly one instruction, whatever `last` is."""
    checker, pc, lanes = checker_of(warp), (address_of(op) - warp.grid.ops) // OP_BYTES, executing(warp, op, active)
    state = own_state(checker, warp)
    taint = view(TaintState, state.cluster.taint)
    rule, state.occurrence.user_pc, state.last_touch.lanes = taint.rules[pc], pc, 0
    propagation, loaded, state.undefined_lanes = rule.propagation, 0, 0
    tainted = any_tainted(taint, state, rule.first, rule.first_address) & active
    tainted |= any_tainted(taint, state, rule.first_address, rule.first_result) & lanes
    if propagation >= Propagation.DECIDES:
        _report_rows(checker, warp, state, rule.first, rule.first_result, tainted, propagation == Propagation.DECIDES)
        if rule.calls_host and lanes and taint.local_origins[state.number]:
            _report(checker, warp, state, taint.local_origins[state.number], lowest_bit(lanes), True)
    elif tainted or propagation == Propagation.LOADS:
        save(taint, warp, rule, False)
        fill_bytes(address_of(taint.origins), 0, 8 * WARP_SIZE)
    call(rule.handler, warp, op, active, op)
    if warp.event != Event.NONE:
        return address_of(op)
    if propagation == Propagation.STORES:
        _store(checker, warp, state, rule, op, active)
    elif propagation == Propagation.LOADS and checker.sites[pc].is_repeatable | checker.sites[pc].loads_argument:
        loaded = taint_loaded(checker, taint, warp, state, checker.sites[pc])
    if (tainted or loaded) and propagation <= Propagation.LOADS and not warp.meeting:
        kept_bits = -1 if propagation == Propagation.COPIES else ~UNCHANGED
        take_origins(taint, state, rule.first, rule.first_source, ~UNCHANGED)
        take_origins(taint, state, rule.first_source, rule.first_result, kept_bits)
        _run_trials(checker, warp, state, op, active, loaded)
    else:
        clear_results(taint, state, rule, lanes)
    for index in range(rule.first_result, rule.end if state.undefined_lanes else 0):
        taint_undefined(taint, state, index, pc)
    return address_of(op)
