"""Taint in a warp's registers, and their values in each trial. An `index` is one of `TaintState.rows`."""

from warploom.check.records import WarpState
from warploom.check.undefined.origins import DIRECT, UNCHANGED, new_origin
from warploom.check.undefined.records import TRIAL_WORDS, TRIALS, OperandRow, RegisterTaint, TaintRule, TaintState
from warploom.engine.warps.blocks import Words
from warploom.isa.state.records import ALL_LANES, WARP_SIZE, Op, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, copy_bytes, lowest_bit, view


@native
def tainted_lanes(taint: TaintState, state: WarpState, index: int) -> int:
    return taint.tainted[state.number * taint.row_count + taint.rows[index].number]


@native
def taint_of(taint: TaintState, state: WarpState, index: int) -> RegisterTaint:
    return taint.registers[state.number * taint.row_count + taint.rows[index].number]


@native
def _set_tainted(taint: TaintState, state: WarpState, index: int, lanes: int) -> None:
    taint.tainted[state.number * taint.row_count + taint.rows[index].number] = lanes


@native
def _words(warp: Warp, row: OperandRow) -> Words:
    return view(Words, address_of(warp) + row.place)


@native
def any_tainted(taint: TaintState, state: WarpState, first: int, end: int) -> int:
    lanes = 0
    while first < end:
        lanes |= tainted_lanes(taint, state, first)
        first += 1
    return lanes


@native
def clear_results(taint: TaintState, state: WarpState, rule: TaintRule, lanes: int) -> None:
    index = rule.first_result
    while lanes and index < rule.end:
        kept = 0 if taint.rows[index].is_uniform else ~lanes
        _set_tainted(taint, state, index, tainted_lanes(taint, state, index) & kept)
        index += 1


@native
def take_origins(taint: TaintState, state: WarpState, first: int, end: int, kept_bits: int) -> None:
    """Copies the origins of some rows' tainted lanes to `TaintState.origins`."""
    for index in range(first, end):
        lanes, registers = tainted_lanes(taint, state, index), taint_of(taint, state, index)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            taint.origins[lane] = registers.origins[lane] & kept_bits


@native
def save(taint: TaintState, warp: Warp, rule: TaintRule, is_after: bool) -> None:
    for index in range(rule.first, rule.end):
        row, saved = taint.rows[index], taint.saved[index - rule.first]
        copy_bytes(address_of(saved.after if is_after else saved.before), address_of(warp) + row.place, row.size)
        saved.differs = 0


@native
def restore(taint: TaintState, warp: Warp, rule: TaintRule, is_after: bool) -> None:
    for index in range(rule.first, rule.end):
        row, saved = taint.rows[index], taint.saved[index - rule.first]
        copy_bytes(address_of(warp) + row.place, address_of(saved.after if is_after else saved.before), row.size)


@native
def _compared_value(taint: TaintState, warp: Warp, op: Op, row: OperandRow, lane: int) -> int:
    if row.compared_with < 0:
        return view(Words, address_of(op) - row.compared_with)[0]
    compared_with = taint.rows[row.compared_with]
    return _words(warp, compared_with)[0 if compared_with.is_uniform else lane]


@native
def set_trial_rows(taint: TaintState, warp: Warp, state: WarpState, op: Op, first: int, end: int, trial: int) -> None:
    """Puts a trial's values in tainted registers. In trial 0, an undefined value equals what it is compared with."""
    for index in range(first, end):
        row, lanes, registers = taint.rows[index], tainted_lanes(taint, state, index), taint_of(taint, state, index)
        words = _words(warp, row)
        if row.is_predicate and lanes:
            words[0] = words[0] & ~lanes | registers.values[trial * WARP_SIZE] & lanes
            continue
        lanes &= 1 if row.is_uniform else ALL_LANES
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            words[lane] = registers.values[trial * WARP_SIZE + lane]
            if trial == 0 and row.compared_with and registers.origins[lane] & UNCHANGED:
                words[lane] = _compared_value(taint, warp, op, row, lane)


@native
def note_results(taint: TaintState, warp: Warp, state: WarpState, rule: TaintRule, trial: int) -> None:
    for index in range(rule.first_result, rule.end):
        row, saved, registers = taint.rows[index], taint.saved[index - rule.first], taint_of(taint, state, index)
        words, true = _words(warp, row), saved.after
        copy_bytes(address_of(registers.values) + 4 * WARP_SIZE * trial, address_of(words), row.size)
        if row.is_uniform:
            saved.differs |= ALL_LANES if words[0] != true[0] else 0
        elif row.is_predicate:
            saved.differs |= words[0] ^ true[0]
        else:
            for lane in range(WARP_SIZE):
                saved.differs |= (words[lane] != true[lane]) << lane


@native
def taint_undefined(taint: TaintState, state: WarpState, index: int, pc: int) -> None:
    lanes, registers = 0 if taint.rows[index].is_predicate else state.undefined_lanes, taint_of(taint, state, index)
    _set_tainted(taint, state, index, tainted_lanes(taint, state, index) | lanes)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        absent_lane = state.last_touch.addresses[lane] & WARP_SIZE - 1
        registers.origins[lane] = DIRECT | new_origin(pc, state.number, lane, absent_lane)
        for trial in range(TRIALS):
            registers.values[trial * WARP_SIZE + lane] = TRIAL_WORDS[trial]


@native
def taint_results(taint: TaintState, state: WarpState, rule: TaintRule, active: int) -> None:
    """Taints the results that differed between trials. A lane with no tainted input takes another lane's origin."""
    other = 0
    for lane in range(WARP_SIZE):
        other = max(other, taint.origins[lane])
    for index in range(rule.first_result, rule.end):
        lanes, registers = taint.saved[index - rule.first].differs, taint_of(taint, state, index)
        kept = 0 if taint.rows[index].is_uniform else tainted_lanes(taint, state, index) & ~active
        _set_tainted(taint, state, index, lanes if other else lanes & kept)
        lanes &= ~kept
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            registers.origins[lane] = taint.origins[lane] or other
