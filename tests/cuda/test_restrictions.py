"""Recordings of an H100 that need more than a plain run: faults, relocatable code, a timed run, and known misses."""

from pathlib import Path

import pytest

from tests.support.programs import compile_cuda, simulate

PROGRAMS = Path(__file__).with_name("programs")
FULL_COOPERATIVE_GRIDS = "8"  # a part of framework_answers.cu


def recording(name):
    return (PROGRAMS / f"{name}.txt").read_text().splitlines()


def test_a_kernel_faults_on_memory_that_it_has_no_right_to():
    run = simulate(compile_cuda(PROGRAMS / "access_rights.cu"))
    assert run.stdout.splitlines() == recording("access_rights")
    assert "in read-only memory" in run.stderr
    assert "that this device has no access to" in run.stderr


@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_held_streams_and_a_faulted_device_answer_as_on_an_h100(mode):
    run = simulate(compile_cuda(PROGRAMS / "held_and_faulted.cu"), mode=mode)
    assert run.stdout.splitlines() == recording("held_and_faulted")


@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_dynamic_parallelism_is_refused_where_an_h100_refuses_it(isa):
    run = simulate(compile_cuda(PROGRAMS / "nested_graphs.cu", "-O2", "-arch=sm_90", "-rdc=true"), isa=isa)
    assert (run.stdout.splitlines(), run.status) == (recording("nested_graphs"), 0), run.stderr


def test_a_timed_run_holds_every_cooperative_grid_that_the_occupancy_calls_allow():
    run = simulate(compile_cuda(PROGRAMS / "framework_answers.cu"), FULL_COOPERATIVE_GRIDS, mode="timing")
    expected = [line for line in recording("framework_answers") if "a multiprocessor" in line or "clusters" in line]
    assert (run.stdout.splitlines(), run.status) == (expected, 0), run.stderr


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="warploom refuses the call, and an H100 takes it")
@pytest.mark.parametrize("part", range(len(recording("known_differences"))))
def test_a_known_difference(part):
    run = simulate(compile_cuda(PROGRAMS / "known_differences.cu"), str(part + 1))
    assert run.stdout.splitlines() == [recording("known_differences")[part]]
