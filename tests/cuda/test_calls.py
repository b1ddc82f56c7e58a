from pathlib import Path

import pytest

from conformance.api_coverage import PAGE, coverage_table
from tests.support.programs import compile_cuda, simulate

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize("recording", sorted(PROGRAMS.glob("*_answers.txt")), ids=lambda path: path.stem)
def test_right_and_wrong_calls_get_the_answers_that_an_h100_gave(recording):
    run = simulate(compile_cuda(recording.with_suffix(".cu")))
    assert run.stdout.splitlines() == recording.read_text().splitlines()
    assert run.status == 0, run.stderr


@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_less_common_calls_do_what_the_manuals_say(isa):
    run = simulate(compile_cuda(PROGRAMS / "features.cu"), isa=isa, timeout=300)
    assert (run.stdout, run.status) == ("ok\n", 0), run.stderr


@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_devices_share_managed_variables_and_libraries_but_not_modules_or_attributes(isa):
    run = simulate(compile_cuda(PROGRAMS / "several_devices.cu"), isa=isa, options=("--devices", "2"))
    assert (run.stdout, run.status) == ("ok\n", 0), run.stderr


def test_the_coverage_table_in_the_docs_is_current():
    assert coverage_table() in PAGE.read_text(), "run `python -m conformance.api_coverage`"
