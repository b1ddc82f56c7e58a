"""Whether the bytes of an access are in live memory, and have been written."""

from warploom.check.epochs import tick_of
from warploom.check.kinds import ALL_WRITTEN, Byte, Problem
from warploom.check.races.sectors import use_cells
from warploom.check.races.vector_clocks import cluster_id
from warploom.check.records import Bytes, ByteSpan, Checker, Site, WarpState
from warploom.check.reports import report
from warploom.engine.warps.blocks import Words
from warploom.isa.state.addresses import LOCAL_WINDOW
from warploom.isa.state.records import Warp
from warploom.isa.state.watching import Notice
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, view

_LONGEST_OVERRUN = 512


@native
def is_written(states: Bytes, length: int) -> bool:
    odd = 0
    if (address_of(states) | length) & 3:
        for at in range(length):
            odd |= states[at] ^ Byte.WRITTEN
        return odd == 0
    words = view(Words, address_of(states))
    if length == 4:
        return words[0] == ALL_WRITTEN
    for index in range(length >> 2):
        odd |= words[index] ^ ALL_WRITTEN
    return odd == 0


@native
def _is_past_own_writes(checker: Checker, state: WarpState, span: ByteSpan, start: int) -> bool:
    """Whether a read is just past what its cluster wrote, as with a partly filled tile in global memory."""
    lowest = max(start - _LONGEST_OVERRUN, span.low - span.address)
    while start > lowest and span.states[start] == Byte.UNWRITTEN:
        start -= 1
    use_cells(checker, span.address + start, 1)
    write = span.writes[(span.address + start >> span.shift) - (span.address >> span.shift)]
    is_new = span.states[start] == Byte.WRITTEN and tick_of(write) >= state.cluster.first_tick
    return is_new and cluster_id(checker, state, tick_of(write)) == state.cluster.id


@native
def _unwritten_problem(checker: Checker, state: WarpState, site: Site, start: int, is_whole: bool) -> int:
    """The problem with an unwritten read. It is 0 if taint tracking decides, or the load may have been widened."""
    is_global, problem = state.span.address < LOCAL_WINDOW, 0
    if is_global and is_whole and site.is_plain and _is_past_own_writes(checker, state, state.span, start):
        problem = Problem.UNWRITTEN_SCRATCH
    elif is_global or not site.is_repeatable:
        return Problem.UNWRITTEN if is_whole else Problem.PARTLY_WRITTEN if is_global else 0
    state.wants_tracking = not (state.is_tracking or site.is_used)
    return problem


@native
def _only_writes(checker: Checker, state: WarpState, site: Site) -> bool:
    """An exchange whose result is dropped is a store. Unoptimised code makes it in a function of the toolkit's."""
    if not site.exchanges:
        return state.occurrence.use == Notice.WRITE
    return site.drops_result != 0 or (site.is_in_header != 0 and checker.sites[state.latest_call].drops_result != 0)


@native
def check_bytes(checker: Checker, warp: Warp, state: WarpState, site: Site, lane: int, length: int) -> bool:
    """Reports each lane's invalid or unwritten bytes. Returns whether to go on and check the span for races."""
    span, states, only_writes, is_good = state.span, state.span.states, _only_writes(checker, state, site), True
    if only_writes:
        seen = 0
        for at in range(length):
            seen |= states[at] ^ Byte.WRITTEN
        if seen <= Byte.WRITTEN:
            site.initialises |= seen
            return True
    for start in range(0, length, span.size):
        seen, unwritten, first_bad = 0, 0, -1
        for at in range(start, start + span.size):
            seen |= states[at]
            unwritten += states[at] == Byte.UNWRITTEN
            if first_bad < 0 and states[at] > Byte.WRITTEN:
                first_bad = at
        state.occurrence.address, problem = span.address + max(start, first_bad), 0
        if first_bad >= 0:
            problem, is_good = Problem.FREED if seen & Byte.FREED else Problem.OUTSIDE, False
        elif unwritten and not only_writes:
            problem = _unwritten_problem(checker, state, site, start, unwritten == span.size)
            if state.wants_tracking:
                return False
            if problem == Problem.UNWRITTEN_SCRATCH:
                state.undefined_lanes |= (2 << span.repeats) - 1 << lane + start // span.size
        if problem:
            report(checker, warp, state, problem, lane + start // span.size, -1)
    return is_good


@native
def mark_written(states: Bytes, length: int) -> None:
    for at in range(length):
        states[at] = max(states[at], Byte.WRITTEN)
