"""Whether the bytes of an access are in live memory, and have been written."""

from warploom.check.races.sectors import use_cells
from warploom.check.races.vector_clocks import cluster_name, tick_of
from warploom.check.records import ALL_WRITTEN, Byte, Bytes, Checker, Problem, Run, Site, WarpState
from warploom.check.reports import report
from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, view
from warploom.state.addresses import LOCAL_WINDOW
from warploom.state.records import Warp
from warploom.state.watching import Notice

_LONGEST_OVERRUN = 512


@native
def is_written(states: Bytes, length: int) -> bool:
    if (address_of(states) | length) & 3:
        odd = 0
        for at in range(length):
            odd |= states[at] ^ Byte.WRITTEN
        return odd == 0
    words = view(Words, address_of(states))
    if length == 4:
        return words[0] == ALL_WRITTEN
    odd = 0
    for index in range(length >> 2):
        odd |= words[index] ^ ALL_WRITTEN
    return odd == 0


@native
def _is_past_own_writes(checker: Checker, state: WarpState, run: Run, start: int) -> bool:
    """A block may keep a tile in global memory, and read past its valid part as it would in shared memory."""
    lowest = max(start - _LONGEST_OVERRUN, run.low - run.address)
    while start > lowest and run.states[start] == Byte.UNWRITTEN:
        start -= 1
    use_cells(checker, run.address + start, 1)
    write = run.writes[(run.address + start >> run.shift) - (run.address >> run.shift)]
    is_new = run.states[start] == Byte.WRITTEN and tick_of(write) >= state.cluster.first_tick
    return is_new and cluster_name(checker, state, tick_of(write)) == state.cluster.name


@native
def _unwritten_problem(checker: Checker, state: WarpState, site: Site, run: Run, start: int, is_whole: bool) -> int:
    """0 if that depends on what becomes of the value, or if a compiler may have widened a load of variables."""
    is_global, problem = run.address < LOCAL_WINDOW, 0
    if is_global and is_whole and site.is_plain and _is_past_own_writes(checker, state, run, start):
        problem = Problem.UNWRITTEN_SCRATCH
    elif is_global or not site.can_be_followed:
        return Problem.UNWRITTEN if is_whole else Problem.PARTLY_WRITTEN * is_global
    state.wants_to_follow = not (state.is_following or site.is_used)
    return problem


@native
def _only_writes(checker: Checker, state: WarpState, site: Site) -> bool:
    """An exchange whose result is dropped is a store. Unoptimised code makes it in a function of the toolkit's."""
    if not site.exchanges:
        return state.instance.use == Notice.WRITE
    return site.drops_result != 0 or (site.is_in_header != 0 and checker.sites[state.latest_call].drops_result != 0)


@native
def check_bytes(checker: Checker, warp: Warp, state: WarpState, site: Site, run: Run, lane: int, length: int) -> bool:
    """Returns whether they are all in live memory."""
    states, only_writes, is_good = run.states, _only_writes(checker, state, site), True
    if only_writes:
        seen = 0
        for at in range(length):
            seen |= states[at] ^ Byte.WRITTEN
        if seen <= Byte.WRITTEN:
            site.initialises |= seen
            return True
    for start in range(0, length, run.size):
        seen, unwritten, first_bad = 0, 0, -1
        for at in range(start, start + run.size):
            seen |= states[at]
            unwritten += states[at] == Byte.UNWRITTEN
            if first_bad < 0 and states[at] > Byte.WRITTEN:
                first_bad = at
        state.instance.address, problem = run.address + max(start, first_bad), 0
        if first_bad >= 0:
            problem, is_good = Problem.FREED if seen & Byte.FREED else Problem.OUTSIDE, False
        elif unwritten and not only_writes:
            problem = _unwritten_problem(checker, state, site, run, start, unwritten == run.size)
            if state.wants_to_follow:
                return False
            if problem == Problem.UNWRITTEN_SCRATCH:
                state.undefined_lanes |= (2 << run.repeats) - 1 << lane + start // run.size
        if problem:
            report(checker, warp, state, problem, lane + start // run.size, -1)
    return is_good


@native
def mark_written(states: Bytes, length: int) -> None:
    for at in range(length):
        states[at] = max(states[at], Byte.WRITTEN)
