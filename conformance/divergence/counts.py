"""How many instructions each kernel's warps and threads run, which shows the order in which lanes take turns.

Recording needs `ncu`, which counts them.
"""

import csv
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from conformance.divergence import programs, results
from conformance.divergence.results import Case
from conformance.suite import NO_RESULT, Result, Simulation, Suite

METRICS = ("smsp__inst_executed.sum", "smsp__thread_inst_executed.sum")
TOLERANCE = 0.01


def profile(cases: Sequence[Case]) -> dict[str, list[int]]:
    """Runs this module under the profiler, and gives the counts by kernel."""
    options = ["--clock-control", "none", "--cache-control", "none", "--csv", "--page", "raw"]
    program = [sys.executable, "-m", __spec__.name, *(str(case.number) for case in cases)]
    with TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        if subprocess.run(["ncu", "--metrics", ",".join(METRICS), *options, "--log-file", log, *program]).returncode:
            raise RuntimeError(f"ncu failed:\n{log.read_text()}")  # its messages go to the log too
        rows = csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"'))
    launches = (row for row in rows if row["Kernel Name"])  # one row holds the units
    return {row["Kernel Name"]: [int(row[metric].replace(",", "")) for metric in METRICS] for row in launches}


def run(cases: Sequence[Case]) -> Iterator[Result]:
    hashes = dict(zip(cases, results.run(cases), strict=True))
    counts = profile([case for case in cases if not hashes[case].startswith(NO_RESULT)])
    for case in cases:
        if hashes[case].startswith(NO_RESULT):
            yield hashes[case]
        elif programs.spins(case.number):
            yield f"{NO_RESULT}lanes spin, so the counts follow the timing: {counts[case.name]}"
        else:
            yield counts[case.name]


def simulate(cases: Sequence[Case], simulation: Simulation) -> Iterator[Result]:
    import warploom  # the machine that records may lack it

    for unit, of_unit in groupby(cases, lambda case: case.unit):
        with warploom.Simulator(simulation.gpu, mode=simulation.mode, isa=simulation.isa, threads=1) as gpu:
            code = gpu.load(results.binary(unit))
            for case in of_unit:
                out, argument = np.zeros(programs.RESULT_WORDS, np.uint32), np.uint32(programs.argument(case.number))
                launch = gpu.launch(code.kernel(case.name), 1, programs.THREADS, out, argument)
                yield [launch.warp_instructions, launch.thread_instructions]


def agrees(case: Case, found: Result, recorded: Result) -> bool:
    return isinstance(found, list) and np.allclose(found, recorded, rtol=TOLERANCE, atol=0)


SUITE = Suite(results.cases, run, simulate, agrees, isas=("sass",))

if __name__ == "__main__":
    list(results.fingerprints([Case(int(number)) for number in sys.argv[1:]]))
