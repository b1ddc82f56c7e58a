"""Memory that a program maps itself serves wherever an allocation does."""

import subprocess
from pathlib import Path

import pytest

from tests.support.programs import WARPLOOM, compile_cuda, simulate

SOURCE = Path(__file__).with_name("programs") / "reserved.cu"
EXPECTED = "7 10 15 22, status 0\n", 0


@pytest.mark.parametrize("earlier_gib", ["511", "512"])
def test_a_library_computes_on_a_mapping_inside_or_outside_the_arena(earlier_gib):
    run = simulate(compile_cuda(SOURCE), earlier_gib)
    assert (run.stdout, run.status) == EXPECTED, run.stderr


def test_a_checked_run_follows_a_mapping():
    run = simulate(compile_cuda(SOURCE), "600", options=["--check"])
    assert (run.stdout, run.status) == EXPECTED, run.stderr


def test_a_checkpoint_holds_a_mapping(tmp_path):
    run = simulate(compile_cuda(SOURCE), "511", options=["--checkpoint", "fill", "--checkpoint-dir", tmp_path])
    assert (run.stdout, run.status) == EXPECTED, run.stderr
    [saved] = tmp_path.glob("*.checkpoint")
    replay = subprocess.run([*WARPLOOM, "replay", "--mode", "functional", "--verify", saved], capture_output=True)
    assert replay.returncode == 0, replay.stderr
