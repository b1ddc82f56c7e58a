"""What the recordings of an H100 cannot show about graphs, and where warploom differs from them."""

from pathlib import Path

import pytest

from tests.support.programs import compile_cuda, simulate
from warploom.apis.catalogue import declare_all
from warploom.apis.cuda.declarations import DECLARATIONS
from warploom.apis.cuda.headers import exported_names
from warploom.host.shim.library import entry_names

PROGRAMS = Path(__file__).with_name("programs")


@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_each_node_runs_on_the_device_that_it_was_made_for(mode):
    """The answers are from CUDA's manuals, since the recorded machine had one GPU."""
    run = simulate(compile_cuda(PROGRAMS / "spanning_graph.cu"), mode=mode, options=("--devices", "2"))
    assert run.stdout.splitlines() == [
        "events: 400 0 0 0 0 400",
        "a fork: 0 0 0 7 17",
        "memory is reserved on each: 0 1",
        "launched by the other device: 0 0 0 9",
        "a kernel cannot move: 910 7",
        "nor can a copy: 1",
        "a context waits: 600 0",
    ]
    assert run.status == 0, run.stderr
    assert sorted(kernel["device"] for kernel in run.kernels) == [0, 0, 1, 1]


def test_every_name_that_the_real_driver_exports_is_exported():
    assert set((PROGRAMS / "driver_exports.txt").read_text().split()) <= set(entry_names())


def test_a_call_that_works_today_works_in_the_form_of_every_toolkit_since_11_0():
    declare_all()
    for name, versions in exported_names().driver_versions.items():
        forms = [name, *(f"{name}_v{form}" for form in range(2, len(versions) + 1))]
        if forms[-1] in DECLARATIONS:
            replaced_early = sum(version <= 11000 for version in versions[1:])
            assert DECLARATIONS.keys() >= set(forms[replaced_early:])
