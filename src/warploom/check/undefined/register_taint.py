"""A warp's registers in each trial."""

from warploom.check.records import LANE_SHIFT, WARP_SHIFT, WarpState
from warploom.check.undefined.records import (
    CONTENTS,
    DIRECT,
    IS_ORIGIN,
    OFFSET_SHIFT,
    TRIALS,
    UNCHANGED,
    Flow,
    Marks,
    Row,
    Trials,
)
from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, copy_bytes, lowest_bit, view
from warploom.state.records import ALL_LANES, WARP_SIZE, Op, Warp


@native
def marked_lanes(trials: Trials, state: WarpState, index: int) -> int:
    return trials.marked[state.number * trials.row_count + trials.rows[index].number]


@native
def marks_of(trials: Trials, state: WarpState, index: int) -> Marks:
    return trials.marks[state.number * trials.row_count + trials.rows[index].number]


@native
def _set_marked(trials: Trials, state: WarpState, index: int, lanes: int) -> None:
    trials.marked[state.number * trials.row_count + trials.rows[index].number] = lanes


@native
def _words(warp: Warp, row: Row) -> Words:
    return view(Words, address_of(warp) + row.place)


@native
def any_marked(trials: Trials, state: WarpState, first: int, end: int) -> int:
    lanes = 0
    while first < end:
        lanes |= marked_lanes(trials, state, first)
        first += 1
    return lanes


@native
def clear_results(trials: Trials, state: WarpState, flow: Flow, lanes: int) -> None:
    index = flow.first_result
    while lanes and index < flow.end:
        kept = 0 if trials.rows[index].is_uniform else ~lanes
        _set_marked(trials, state, index, marked_lanes(trials, state, index) & kept)
        index += 1


@native
def take_origins(trials: Trials, state: WarpState, first: int, end: int, kept_bits: int) -> None:
    """Adds those of some rows to `Trials.origins`."""
    for index in range(first, end):
        lanes, marks = marked_lanes(trials, state, index), marks_of(trials, state, index)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            trials.origins[lane] = marks.origins[lane] & kept_bits


@native
def save(trials: Trials, warp: Warp, flow: Flow, is_after: bool) -> None:
    for index in range(flow.first, flow.end):
        row, saved = trials.rows[index], trials.saved[index - flow.first]
        copy_bytes(address_of(saved.after if is_after else saved.before), address_of(warp) + row.place, row.size)
        saved.differs = 0


@native
def restore(trials: Trials, warp: Warp, flow: Flow, is_after: bool) -> None:
    for index in range(flow.first, flow.end):
        row, saved = trials.rows[index], trials.saved[index - flow.first]
        copy_bytes(address_of(warp) + row.place, address_of(saved.after if is_after else saved.before), row.size)


@native
def _rival_value(trials: Trials, warp: Warp, op: Op, row: Row, lane: int) -> int:
    if row.rival < 0:
        return view(Words, address_of(op) - row.rival)[0]
    rival = trials.rows[row.rival]
    return _words(warp, rival)[0 if rival.is_uniform else lane]


@native
def enter_trial(trials: Trials, warp: Warp, state: WarpState, op: Op, first: int, end: int, trial: int) -> None:
    """In the first, an unwritten value equals whatever it is compared with, as no fixed contents would."""
    for index in range(first, end):
        row, lanes, marks = trials.rows[index], marked_lanes(trials, state, index), marks_of(trials, state, index)
        words = _words(warp, row)
        if row.is_predicate and lanes:
            words[0] = words[0] & ~lanes | marks.values[trial * WARP_SIZE] & lanes
            continue
        lanes &= 1 if row.is_uniform else ALL_LANES
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            words[lane] = marks.values[trial * WARP_SIZE + lane]
            if trial == 0 and row.rival and marks.origins[lane] & UNCHANGED:
                words[lane] = _rival_value(trials, warp, op, row, lane)


@native
def note_results(trials: Trials, warp: Warp, state: WarpState, flow: Flow, trial: int) -> None:
    for index in range(flow.first_result, flow.end):
        row, saved, marks = trials.rows[index], trials.saved[index - flow.first], marks_of(trials, state, index)
        words, true = _words(warp, row), saved.after
        copy_bytes(address_of(marks.values) + 4 * WARP_SIZE * trial, address_of(words), row.size)
        if row.is_uniform:
            saved.differs |= ALL_LANES * (words[0] != true[0])
        elif row.is_predicate:
            saved.differs |= words[0] ^ true[0]
        else:
            for lane in range(WARP_SIZE):
                saved.differs |= (words[lane] != true[lane]) << lane


@native
def mark_undefined(trials: Trials, state: WarpState, index: int, pc: int) -> None:
    lanes, marks = 0 if trials.rows[index].is_predicate else state.undefined_lanes, marks_of(trials, state, index)
    _set_marked(trials, state, index, marked_lanes(trials, state, index) | lanes)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        reader = state.number << WARP_SHIFT | lane << LANE_SHIFT | state.heard.addresses[lane] & WARP_SIZE - 1
        marks.origins[lane] = IS_ORIGIN | UNCHANGED | DIRECT | pc << OFFSET_SHIFT | reader
        for trial in range(TRIALS):
            marks.values[trial * WARP_SIZE + lane] = CONTENTS[trial]


@native
def mark_results(trials: Trials, state: WarpState, flow: Flow, active: int) -> None:
    """A lane that took in nothing marked has its result from another lane."""
    other = 0
    for lane in range(WARP_SIZE):
        other = max(other, trials.origins[lane])
    for index in range(flow.first_result, flow.end):
        lanes, marks = trials.saved[index - flow.first].differs, marks_of(trials, state, index)
        kept = 0 if trials.rows[index].is_uniform else marked_lanes(trials, state, index) & ~active
        _set_marked(trials, state, index, lanes if other else lanes & kept)
        lanes &= ~kept
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            marks.origins[lane] = trials.origins[lane] or other
