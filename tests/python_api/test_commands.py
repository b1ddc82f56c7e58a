import pytest

import warploom
from tests.support.programs import expected_output, simulate, workload


def test_run_measures_what_the_command_does(tmp_path):
    settings = {"sm.count": 8, "memory.flush_between_kernels": True}
    run = warploom.run(workload("saxpy"), "small", settings=settings, quiet=True, stats=tmp_path / "kept.json")
    options = ["--set", "sm.count=8", "--set", "memory.flush_between_kernels=true"]
    command = simulate(workload("saxpy"), "small", mode="timing", options=options)
    assert (run.stdout, run.stderr) == (expected_output("saxpy"), "")
    assert [each["cycles"] for each in run.statistics.kernels] == [each["cycles"] for each in command.kernels]
    assert warploom.Statistics.load(tmp_path / "kept.json") == run.statistics


def test_a_failed_program_raises_with_what_it_did():
    with pytest.raises(warploom.RunError, match="exit status 3") as failure:
        warploom.run("sh", "-c", "cat; exit 3", input="-heard")
    assert failure.value.run.stdout == "-heard"


def test_a_bad_setting_is_named():
    with pytest.raises(warploom.RunError, match=r"sm\.cuont"):
        warploom.run("true", settings={"sm.cuont": 1})
