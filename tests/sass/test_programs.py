import csv
from pathlib import Path

import numpy as np
import pytest

from conformance import division_check, random_programs
from tests.support.kernels import run_module
from tests.support.programs import WORKLOADS, compile_cuda, expected_output, simulate, workload
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.targets import Target
from warploom.isa.sass.lifter import lift_module

RECORDINGS = Path(random_programs.__file__).with_name("recordings")
FEATURES = Path(__file__).with_name("features.cu")


@pytest.mark.parametrize(
    ("gpu", "flags"),
    [("h100", "-arch=sm_90"), ("a100", "-arch=sm_80 -rdc=true"), ("t4", "-arch=sm_75")],
)
def test_calls_relocations_teams_and_barriers_run_from_machine_code(gpu, flags):
    outcome = simulate(compile_cuda(FEATURES, *flags.split()), isa="sass", options=["--gpu", gpu])
    assert (outcome.status, outcome.stdout) == (0, "status 0, managed 133\n"), outcome.stderr


@pytest.mark.parametrize("isa", ["sass", "ptx"])
def test_a_random_program_prints_what_an_h100_did(isa):
    kernels = 5
    program = compile_cuda(random_programs.program_text(1, kernels), *random_programs.NVCC_FLAGS, "-arch=sm_90")
    recorded = (RECORDINGS / "random_programs" / "seed1.txt").read_text().splitlines()
    assert simulate(program, isa=isa).stdout.splitlines() == recorded[:kernels]


@pytest.mark.parametrize("name", ["mandelbrot", "spmv_csr"])
def test_divergent_warps_issue_as_many_instructions_as_on_an_h100(name):
    with open(WORKLOADS / "h100_counters.csv") as file:
        rows = [row for row in csv.DictReader(file) if (row["program"], row["size"]) == (name, "small")]
    outcome = simulate(workload(name), "small", isa="sass")
    assert outcome.stdout == expected_output(name)
    assert [kernel["warp_instructions"] for kernel in outcome.kernels] == [int(row["warp_inst"]) for row in rows]


def test_fchk_sends_the_same_divisions_to_the_slow_path_as_an_h100():
    cubin = division_check.patched(assemble(division_check.KERNEL.encode(), Target(90, "a"), "check.ptx", ""))
    pairs = division_check.operand_pairs()
    slow, threads = np.zeros(len(pairs), np.uint8), division_check.BLOCK_THREADS
    run_module(lift_module(cubin, "check.cubin"), pairs, slow, grid=len(pairs) // threads, block=threads)
    assert np.array_equal(slow, np.unpackbits(np.load(RECORDINGS / "division_check.npz")["slow"]))
