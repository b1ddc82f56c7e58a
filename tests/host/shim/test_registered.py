"""Memory that the program registers moves to where kernels can reach it, and nothing written to it is lost."""

import pytest

from tests.host.shim.units import PROGRAMS, assert_prints, needs
from tests.support.programs import compile_cuda, simulate

NOTHING_LOST = "device 20, lost 0 and 0\n"


@pytest.fixture(scope="module")
def app():
    return compile_cuda(PROGRAMS / "registered.cu")


def test_other_threads_keep_their_writes_and_their_sleep(app):
    assert_prints(simulate(app, "threads"), NOTHING_LOST + "short sleeps 0\n")


def test_no_call_of_another_thread_is_cut_short_or_kept_from_timing_out():
    assert_prints(simulate(compile_cuda(PROGRAMS / "waiting_calls.cu")), "undisturbed\n")


@pytest.mark.parametrize(
    "tool",
    [
        pytest.param(("gdb", "-batch", "-nx", "-ex=run", "--args"), marks=needs("gdb"), id="gdb"),
        pytest.param(("valgrind", "-q", "--tool=none", "--fair-sched=yes"), marks=needs("valgrind"), id="valgrind"),
    ],
)
def test_threads_that_cannot_be_traced_keep_their_writes(app, tool):
    assert NOTHING_LOST in simulate(*tool, app, "threads").stdout


def test_the_calling_threads_stack_may_be_registered(app):
    assert_prints(simulate(app, "stack"), "device 20\n")


def test_a_mapped_file_gets_what_the_host_and_kernels_write(app, tmp_path):
    assert_prints(simulate(app, "file", tmp_path / "words"), "file 5 2\n")
