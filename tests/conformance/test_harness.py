"""The harness itself. For recording, the simulator stands in for a GPU."""

import os
import signal
import sys
from dataclasses import replace

import pytest

import conformance.replay
from conformance import recordings
from conformance.record import results_of
from conformance.replay import path_with_nvcc, recorded_cases, replay
from conformance.suite import CRASHED, FOLDER, load
from tests.support.programs import simulate

SUITE = "instructions.integer"
# Runs `python -m conformance` as on a machine that has neither warploom nor NVIDIA's Python packages.
WITH_ONLY_NUMPY = """
import runpy, sys
sys.modules.update(dict.fromkeys(["warploom", "cuda", "cupy", "nvidia"]))
runpy.run_module("conformance", run_name="__main__")
"""


def record(*arguments):
    environment = os.environ | {"PATH": path_with_nvcc()}
    return simulate(sys.executable, "-c", WITH_ONLY_NUMPY, "record", *arguments, cwd=FOLDER.parent, env=environment)


def test_recording_drops_illegal_forms_and_keeps_earlier_ones(tmp_path):
    pattern, recorded = r"^add\.sat\.[su]32", recordings.read(SUITE).results
    (legal,) = recorded_cases(SUITE, pattern)
    earlier = recorded_cases(SUITE)[0].name
    assert legal.name.replace("s32", "u32") in load(SUITE).cases
    recordings.write(SUITE, recordings.Recording(["another GPU"], {earlier: "kept", "no longer a case": 1}), tmp_path)
    run = record("integer", "--matching", pattern, "--into", tmp_path)
    assert run.stdout == f"{SUITE}: 1 recorded\n", run.stderr
    recorded_on, results = recordings.read(SUITE, tmp_path)
    assert results == {earlier: "kept", legal.name: recorded[legal.name]}
    assert recorded_on[0] == "another GPU" and "H100" in recorded_on[1]


def test_the_simulator_cannot_replace_the_recordings_of_a_gpu():
    run = record("integer", "--matching", "no such case")
    assert run.status == 1 and "must not replace a GPU's" in run.stderr


def test_the_cases_after_a_crash_or_an_early_stop_run_in_a_new_process():
    def run(cases):
        for case in cases:
            if case == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            yield os.getpid()
            if case == "stop":
                return

    first, crashed, second, stopped, third = results_of(run, ["", "crash", "", "stop", ""])
    assert crashed == CRASHED and first != second == stopped != third


def test_an_exception_in_a_suite_is_not_taken_for_a_result():
    with pytest.raises(RuntimeError, match="after 1 of 2 cases"):
        results_of(lambda cases: (1 / case for case in cases), [1, 0])


def test_a_difference_fails_unless_it_is_a_known_miss_and_a_known_miss_must_differ(monkeypatch, tmp_path):
    cases = wrong, missed, fixed, right = recorded_cases(SUITE, r"^(min|max)\.[us]32")
    recording = recordings.read(SUITE)
    recording.results[wrong.name] = recording.results[missed.name] = recording.results[right.name]
    suite = replace(load(SUITE), known_miss=lambda case: "a reason" if case in (missed, fixed) else None)
    monkeypatch.setattr(recordings, "read", lambda name: recording)
    monkeypatch.setattr(conformance.replay, "load", lambda name: suite)
    report = replay(SUITE, cases, "ptx", outputs=tmp_path)
    assert (report.agreeing, report.known_misses, len(report.failures)) == (1, 1, 2)
    assert report.failures[0].startswith(f"{wrong.name}: ") and "threads differ; thread" in report.failures[0]
    assert report.failures[1] == f"{fixed.name}: agrees, but is listed as a known miss (a reason)"
