"""The handler of every instruction in a warp that follows undefined values."""

from warploom.check.records import (
    SITE_MASK,
    TICK_SHIFT,
    Checker,
    Problem,
    WarpState,
    checker_of,
    executing,
    own_state,
    state_of,
)
from warploom.check.reports import report
from warploom.check.undefined.memory_taint import mark_loaded, note_stored, private_lanes, show_trial, unmark_unwritten
from warploom.check.undefined.records import (
    DIRECT,
    LOCAL,
    OFFSET_SHIFT,
    PARTIAL,
    TRIALS,
    UNCHANGED,
    Flow,
    Passage,
    Trials,
)
from warploom.check.undefined.register_taint import (
    any_marked,
    clear_results,
    enter_trial,
    mark_results,
    mark_undefined,
    marked_lanes,
    marks_of,
    note_results,
    restore,
    save,
    take_origins,
)
from warploom.engine.blocks import block_of, warp_of
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, call, fill_bytes, lowest_bit, view
from warploom.state.addresses import LOCAL_WINDOW, SHARED_WINDOW
from warploom.state.records import OP_BYTES, WARP_SIZE, Event, Op, Warp


@native
def _report(checker: Checker, warp: Warp, state: WarpState, origin: int, lane: int, is_sure: bool) -> None:
    instance = state.instance
    window = LOCAL_WINDOW if origin & LOCAL else SHARED_WINDOW
    offset, site = (origin & DIRECT - 1) >> OFFSET_SHIFT, origin & SITE_MASK
    instance.pc, instance.address = (offset, site) if origin & DIRECT else (checker.site_pcs[site], window + offset)
    instance.other = state.tick << TICK_SHIFT | origin & (1 << TICK_SHIFT) - 1
    source = checker.sites[instance.pc]
    is_global = origin & DIRECT != 0 and source.is_plain != 0  # that read has a report of its own
    if is_sure or is_global:
        source.is_used = 1
    if not is_global:
        report(checker, warp, state, Problem.USED if is_sure else Problem.PERHAPS_USED, lane, -1)


@native
def _report_rows(checker: Checker, warp: Warp, state: WarpState, first: int, end: int, lanes: int, sure: bool) -> None:
    trials = view(Trials, state.cluster.trials)
    for index in range(first, end):
        found = marked_lanes(trials, state, index) & lanes
        lanes &= ~found
        while found:
            _report(
                checker, warp, state, marks_of(trials, state, index).origins[lowest_bit(found)], lowest_bit(found), sure
            )
            found &= found - 1


@native
def _padded_lanes(trials: Trials, state: WarpState, flow: Flow) -> int:
    """Those that only copy unwritten bytes along with others, as a structure with padding would."""
    unchanged, beside_others = -1, -flow.copies_structure
    for index in range(flow.first_source, flow.first_result):
        marked, origins = marked_lanes(trials, state, index), marks_of(trials, state, index).origins
        for lane in range(WARP_SIZE):
            origin = origins[lane] if marked >> lane & 1 else UNCHANGED | PARTIAL
            unchanged &= ~((origin & UNCHANGED == 0) << lane)
            beside_others |= (origin & PARTIAL != 0) << lane
    return unchanged & beside_others


@native
def _have_all_follow(checker: Checker, warp: Warp, trials: Trials) -> None:
    grid, trials.is_shared = warp.grid, 1
    for rank in range(grid.blocks_per_cluster):
        block = block_of(grid, address_of(warp.block), rank - warp.block.rank)
        for index in range(grid.warps_per_block):
            warp_of(grid, block, index).grid = grid
            state_of(checker, address_of(block), index).is_following = 1


@native
def _store(checker: Checker, warp: Warp, state: WarpState, flow: Flow, op: Op, active: int) -> None:
    """A store that goes elsewhere in a trial is not followed there."""
    trials, lanes, private = view(Trials, state.cluster.trials), executing(warp, op, active), private_lanes(state)
    is_global = flow.may_be_global != 0 and not private
    _report_rows(checker, warp, state, flow.first, flow.first_address, active, is_global)
    _report_rows(checker, warp, state, flow.first_address, flow.first_source, lanes, is_global)
    note_stored(trials, warp, state, private, TRIALS)
    if not any_marked(trials, state, flow.first_source, flow.first_result) & lanes:
        return
    if private != lanes:
        padded = _padded_lanes(trials, state, flow)
        _report_rows(checker, warp, state, flow.first_source, flow.first_result, lanes & ~private & ~padded, True)
        _report_rows(checker, warp, state, flow.first_source, flow.first_result, lanes & ~private & padded, False)
        return
    if any_marked(trials, state, flow.first, flow.first_source) & active:  # its value may be its address too
        return
    take_origins(trials, state, flow.first_source, flow.first_result, -1)
    for trial in range(TRIALS):
        enter_trial(trials, warp, state, op, flow.first_source, flow.first_result, trial)
        call(flow.bare_handler, warp, op, active, op)
        note_stored(trials, warp, state, private, trial)
        restore(trials, warp, flow, False)
    call(flow.bare_handler, warp, op, active, op)
    if state.heard.addresses[0] >= SHARED_WINDOW and not trials.is_shared:
        _have_all_follow(checker, warp, trials)


@native
def _run_trials(checker: Checker, warp: Warp, state: WarpState, flow: Flow, op: Op, active: int, loaded: int) -> None:
    trials = view(Trials, state.cluster.trials)
    save(trials, warp, flow, True)
    for trial in range(TRIALS):
        restore(trials, warp, flow, False)
        enter_trial(trials, warp, state, op, flow.first_result, flow.end, trial)
        enter_trial(trials, warp, state, op, flow.first, flow.first_result, trial)
        show_trial(trials, warp, state, loaded, trial)
        call(flow.bare_handler, warp, op, active, op)
        if warp.event == Event.FAULT and flow.may_be_global and not private_lanes(state):
            _report_rows(checker, warp, state, flow.first, flow.first_source, warp.event_lanes, True)
        if warp.event != Event.NONE:
            warp.event = Event.NONE
            restore(trials, warp, flow, True)
        note_results(trials, warp, state, flow, trial)
    show_trial(trials, warp, state, loaded, TRIALS)
    unmark_unwritten(checker, trials, warp, state, loaded)
    restore(trials, warp, flow, True)
    mark_results(trials, state, flow, active)


@native
def follow(warp: Warp, op: Op, active: int, last: int) -> int:
    """A handler. It runs one instruction, whatever the last is."""
    checker, pc, lanes = checker_of(warp), (address_of(op) - warp.grid.ops) // OP_BYTES, executing(warp, op, active)
    state = own_state(checker, warp)
    trials = view(Trials, state.cluster.trials)
    flow, state.instance.user_pc, state.heard.lanes = trials.flows[pc], pc, 0
    passage, loaded, state.undefined_lanes = flow.passage, 0, 0
    marked = any_marked(trials, state, flow.first, flow.first_address) & active
    marked |= any_marked(trials, state, flow.first_address, flow.first_result) & lanes
    if passage >= Passage.DECIDES:
        _report_rows(checker, warp, state, flow.first, flow.first_result, marked, passage == Passage.DECIDES)
        if flow.calls_host and lanes and trials.stacked[state.number]:
            _report(checker, warp, state, trials.stacked[state.number], lowest_bit(lanes), True)
    elif marked or passage == Passage.LOADS:
        save(trials, warp, flow, False)
        fill_bytes(address_of(trials.origins), 0, 8 * WARP_SIZE)
    call(flow.handler, warp, op, active, op)
    if warp.event != Event.NONE:
        return address_of(op)
    if passage == Passage.STORES:
        _store(checker, warp, state, flow, op, active)
    elif passage == Passage.LOADS and checker.sites[pc].can_be_followed | checker.sites[pc].loads_argument:
        loaded = mark_loaded(checker, trials, warp, state, checker.sites[pc])
    if (marked or loaded) and passage <= Passage.LOADS and not warp.meeting:
        kept_bits = -1 if passage == Passage.COPIES else ~UNCHANGED
        take_origins(trials, state, flow.first, flow.first_source, ~UNCHANGED)
        take_origins(trials, state, flow.first_source, flow.first_result, kept_bits)
        _run_trials(checker, warp, state, flow, op, active, loaded)
    else:
        clear_results(trials, state, flow, lanes)
    for index in range(flow.first_result, flow.end if state.undefined_lanes else 0):
        mark_undefined(trials, state, index, pc)
    return address_of(op)
