import re

import pytest

from tests.support.planted_bugs import PROGRAMS, program
from tests.support.programs import simulate

WAITS = [
    (mark[1], number, mark[2])
    for number, line in enumerate((PROGRAMS / "hangs.cu").read_text().splitlines(), 1)
    if (mark := re.search(r"  // WAITS (\w+): (.*)", line))
]
ENDLESS = list(dict.fromkeys(case for case, _, _ in WAITS))
QUICK = [
    *((case, "functional", "sass") for case in ("barrier_too_wide", "flag_never_raised")),
    ("two_barriers", "timing", "sass"),
    ("barrier_with_back_off", "functional", "sass"),
    ("flag_never_raised", "timing", "sass"),
    ("lock_never_released", "functional", "ptx"),
]
RUNS = [
    pytest.param(case, mode, isa, marks=() if (case, mode, isa) in QUICK else pytest.mark.slow)
    for case in ENDLESS
    for mode in ("functional", "timing")
    for isa in ("sass", "ptx")
]


@pytest.mark.parametrize(("case", "mode", "isa"), RUNS)
def test_a_kernel_that_cannot_finish_ends_with_who_waits_where(case, mode, isa):
    outcome = simulate(program("hangs"), case, mode=mode, isa=isa, timeout=300)
    assert outcome.status != 0 and "deadlock" in outcome.stderr
    for _, line, words in (each for each in WAITS if each[0] == case):
        assert re.search(rf"{words}.*\n.*hangs.cu:{line},", outcome.stderr), outcome.stderr


@pytest.mark.slow
def test_a_checked_run_records_a_deadlock_as_a_finding():
    outcome = simulate(program("hangs"), "mbarrier_never_fills", options=["--check"])
    assert outcome.status != 0 and [each["kind"] for each in outcome.stats["findings"]] == ["deadlock"]


def test_kernels_that_only_seem_stuck_finish():
    cases = ["gives_up_after_many_tries", "waits_for_the_clock", "waits_for_a_slow_block"]
    outcome = simulate(program("hangs"), *cases, "released_by_the_host", "released_by_a_later_copy")
    assert (outcome.status, len(outcome.kernels)) == (0, 5), outcome.stderr


@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_the_instruction_limit_ends_a_kernel_that_keeps_busy(mode):
    outcome = simulate(program("hangs"), "counts_for_ever", mode=mode, options=["--max-instructions", "20000"])
    assert outcome.status != 0 and "more than the 20,000 instructions" in outcome.stderr
    assert "32 threads are running" in outcome.stderr


@pytest.mark.slow
def test_a_timed_kernel_that_naps_until_the_host_answers_lasts_as_long_as_the_host_sleeps():
    outcome = simulate(program("hangs"), "naps_until_the_host_answers", mode="timing")
    assert outcome.status == 0, outcome.stderr
    assert outcome.kernels[0]["duration_ns"] == pytest.approx(3e9, rel=1e-3)
