"""`python -m conformance.divergence.record FOLDER` on a machine with an H100, nvcc, ncu and `cuda-bindings`.

It leaves the binaries and the recording in the folder. Each program is also built without ptxas's optimisations. One
whose two builds disagree on the GPU has been miscompiled, and the recording says so in place of its results.
"""

import argparse
import csv
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from cuda.bindings import driver

from conformance.divergence import programs
from conformance.hardware import Gpu, checked

UNITS = 52
BUILDS = {"optimised": (), "plain": ("-Xptxas", "-O0")}
METRICS = ("smsp__inst_executed.sum", "smsp__thread_inst_executed.sum")
HANG_SECONDS = 2


def compile_unit(folder: Path, unit: int) -> None:
    source = folder / f"{unit}.cu"
    source.write_text(programs.source(unit))
    for build, flags in BUILDS.items():
        binary = folder / f"{unit}.{build}.fatbin"
        subprocess.run(["nvcc", *programs.NVCC_FLAGS, *flags, "-fatbin", "-o", binary, source], check=True)


def run_here(folder: Path, build: str, numbers: list[int]) -> None:
    """Prints a fingerprint for each program. The process ends at the first that faults or hangs."""
    out, modules = Gpu().pointers[:1], {}
    for number in numbers:
        if (unit := number // programs.PROGRAMS_PER_UNIT) not in modules:
            modules[unit] = checked(driver.cuModuleLoadData((folder / f"{unit}.{build}.fatbin").read_bytes()))
        kernel = checked(driver.cuModuleGetFunction(modules[unit], programs.kernel_name(number).encode()))
        depth, results = np.array([programs.argument(number)], np.uint32), np.empty(programs.RESULT_WORDS, np.uint32)
        arguments = np.array([out.ctypes.data, depth.ctypes.data], np.uint64)
        checked(driver.cuMemsetD32(int(out[0]), 0, results.size))
        checked(driver.cuLaunchKernel(kernel, 1, 1, 1, programs.THREADS, 1, 1, 0, 0, arguments.ctypes.data, 0))
        signal.alarm(HANG_SECONDS)
        checked(driver.cuMemcpyDtoH(results.ctypes.data, int(out[0]), results.nbytes))
        signal.alarm(0)
        print(programs.fingerprint(results), flush=True)


def _command(folder: Path, build: str, numbers: list[int]) -> list[str]:
    return [sys.executable, "-m", __spec__.name, str(folder), "--run", build, *map(str, numbers)]


def outcomes(folder: Path, build: str, numbers: list[int]) -> list[str]:
    found: list[str] = []
    while len(found) < len(numbers):
        child = subprocess.run(_command(folder, build, numbers[len(found) :]), stdout=subprocess.PIPE, text=True)
        found += child.stdout.split()
        if child.returncode:
            found.append("hangs" if child.returncode == -signal.SIGALRM else "faults")
    return found


def instruction_counts(folder: Path, build: str, numbers: list[int]) -> dict[str, list[str]]:
    """By kernel, the instructions of its warps and of its threads."""
    log = folder / f"{build}.csv"
    options = ["--clock-control", "none", "--cache-control", "none", "--csv", "--page", "raw", "--log-file", log]
    command = ["ncu", "--metrics", ",".join(METRICS), *options, *_command(folder, build, numbers)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    rows = csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"'))
    return {row["Kernel Name"]: [row[metric].replace(",", "") for metric in METRICS] for row in rows}


def record(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda unit: compile_unit(folder, unit), range(UNITS)))
    numbers = list(range(UNITS * programs.PROGRAMS_PER_UNIT))
    optimised, plain = (outcomes(folder, build, numbers) for build in BUILDS)
    sound = [each for each in numbers if optimised[each] == plain[each] and plain[each] not in ("hangs", "faults")]
    counts = instruction_counts(folder, "optimised", sound)
    lines = [f"# {Gpu().name}: program, fingerprint, warp instructions, thread instructions"]
    for number in numbers:
        if number in sound:
            lines.append(" ".join((str(number), optimised[number], *counts[programs.kernel_name(number)])))
        else:
            lines.append(f"# {number} is miscompiled: optimised {optimised[number]}, plain {plain[number]}")
    (folder / "divergence.txt").write_text("\n".join((*lines, "")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        run_here(given.folder, given.run[0], [int(each) for each in given.run[1:]])
    else:
        record(given.folder)
