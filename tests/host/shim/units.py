"""Builds programs from two units whose kernels and variables all have the same names."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import LIBRARY_FOLDER, compile_cuda

PROGRAMS = Path(__file__).with_name("programs")
STATIC_RUNTIME = (f"-L{LIBRARY_FOLDER}", "-lcudart_static")
SHARED_RUNTIME = (f"-L{LIBRARY_FOLDER}", "-l:libcudart.so.13")


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def unit_object(number, *flags):
    flags = flags or ("-arch=sm_90",)
    return compile_cuda(PROGRAMS / "unit.cu", "-c", "-Xcompiler=-fPIC", f"-DUNIT={number}", *flags)


def unit_output(*numbers):
    return "".join(
        f"unit {n}: status 0, managed {100 * n} then {100 * n + 100}, total {1112 * n + 100}\n" for n in numbers
    )


def link(output, *arguments):
    subprocess.run(["gcc", "-o", output, *arguments, "-lstdc++"], check=True)
    return output


def two_units(output, *options, runtime=STATIC_RUNTIME):
    return link(output, PROGRAMS / "call_units.c", unit_object(1), unit_object(2), *options, *runtime)


def assert_prints(outcome, expected):
    assert (outcome.status, outcome.stdout) == (0, expected), outcome.stderr
