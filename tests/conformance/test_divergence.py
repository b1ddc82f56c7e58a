import pytest

from conformance.divergence import programs
from conformance.divergence.replay import agrees, answers, recorded

CARD = recorded()
QUICK_UNIT = 0
# Their results are right, but in each a few lanes take their turns in another order than on the H100.
COUNTS_DIFFER = (11, 205, 241, 493)
UNITS = sorted({number // programs.PROGRAMS_PER_UNIT for number in CARD})


def differing(unit, isa, mode="functional"):
    ours = dict(answers(None, unit, isa, mode))
    assert {number: each.fingerprint for number, each in ours.items()} == {n: CARD[n].fingerprint for n in ours}
    return [number for number, each in ours.items() if not agrees(number, each, CARD[number], isa)]


@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_divergent_programs_give_the_results_and_counts_of_an_h100(isa):
    assert differing(QUICK_UNIT, isa) == []


def test_a_timed_run_takes_lanes_in_the_same_order():
    assert differing(QUICK_UNIT, "sass", "timing") == []


@pytest.mark.slow
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_every_recorded_divergent_program_agrees_with_an_h100(isa, unit):
    found = differing(unit, isa)
    assert found == [n for n in COUNTS_DIFFER if isa == "sass" and n // programs.PROGRAMS_PER_UNIT == unit]
    if found:
        pytest.xfail(f"the instruction counts of {found} are off by more than 1%")
