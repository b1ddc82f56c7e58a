"""Counts the occurrences of each problem, and passes the first to Python."""

from warploom.check.records import REPORT_SLOTS, Checker, WarpState
from warploom.isa.state.records import Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, atomic_add, atomic_replace, call

_MOST_PROBES = 64
_SCRAMBLER = 0x2545F4914F6CDD1D


@native
def report(checker: Checker, warp: Warp, state: WarpState, problem: int, lane: int, other_pc: int) -> None:
    """Other details are in `state.occurrence`. If the hash table is crowded, every occurrence goes to Python."""
    occurrence = state.occurrence
    occurrence.problem, occurrence.lane, occurrence.other_pc = problem, lane, other_pc
    call_site = state.latest_call if checker.sites[occurrence.pc].is_in_header else 0
    key = ((occurrence.pc << 26 | other_pc + 1) ^ call_site * _SCRAMBLER) << 5 | problem
    for probe in range(_MOST_PROBES):
        slot = ((key * _SCRAMBLER >> 40) + probe) & REPORT_SLOTS - 1
        entry = checker.reports[slot]
        if entry.key[0] == 0 and atomic_replace(entry.key, 0, 0, key):
            call(checker.on_report, warp, address_of(occurrence), slot)
        if entry.key[0] == key:
            atomic_add(entry.count, 0, 1)
            return
    call(checker.on_report, warp, address_of(occurrence), -1)
