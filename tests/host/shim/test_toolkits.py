"""Programs of CUDA 11, 12 and 13 run under one install. WARPLOOM_TEST_NVCC lists the older compilers, as PATH does."""

import os
import re
import subprocess
import sys

import pytest

from tests.host.shim.units import PROGRAMS, assert_prints, link, unit_output
from tests.support.programs import WORKLOADS, compile_cuda, expected_output, simulate

OLDER_COMPILERS = list(filter(None, os.environ.get("WARPLOOM_TEST_NVCC", "").split(os.pathsep)))
# As an H100 prints it.
OUTPUT = """9.0 132 65536 131072 52428800 1 232448 1024
{}
runtime is the toolkit's: 1
binary 90
preferred -1, prefetched 0, type 3
capturing 1, edges 1, value 11
fetched 12
"""
OLDER_OUTPUT = OUTPUT.format("older: 1980000 1 0 0 268435456 2619000 2 too many threads: 9")
CURRENT_OUTPUT = OUTPUT.format(" too many threads: 1")

each_older_compiler = pytest.mark.parametrize("nvcc", OLDER_COMPILERS)


def build(nvcc, output, *arguments):
    subprocess.run([nvcc, "-o", output, *arguments], check=True)
    return output


def test_a_cuda_13_program_gets_todays_calls():
    assert_prints(simulate(compile_cuda(PROGRAMS / "versions.cu")), CURRENT_OUTPUT)


@pytest.mark.parametrize(
    ("library", "version", "clock"), [("11.0", 11080, 1980000), ("12", 12090, 1980000), ("13", 13000, 0)]
)
def test_each_name_of_the_runtime_opens_that_version(library, version, clock):
    script = f"""import ctypes
runtime, version, properties = ctypes.CDLL("libcudart.so.{library}"), ctypes.c_int(), (ctypes.c_int * 300)()
statuses = runtime.cudaRuntimeGetVersion(ctypes.byref(version)), runtime.cudaGetDeviceProperties(properties, 0)
print(*statuses, runtime.cudaDeviceSynchronize(), version.value, properties[87])"""
    assert_prints(simulate(sys.executable, "-S", "-c", script), f"0 0 0 {version} {clock}\n")


@each_older_compiler
@pytest.mark.parametrize(
    "flags",
    ["-arch=sm_90", "-cudart=shared", "-cudart=shared -default-stream=per-thread", "-G -default-stream=per-thread"],
)
def test_an_older_program_gets_the_calls_and_structures_of_its_toolkit(nvcc, flags, tmp_path):
    assert_prints(simulate(build(nvcc, tmp_path / "app", PROGRAMS / "versions.cu", *flags.split())), OLDER_OUTPUT)


@each_older_compiler
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_one_process_may_hold_two_runtimes(nvcc, runtime, tmp_path):
    flags = "-shared", "-Xcompiler=-fPIC"
    older = build(nvcc, tmp_path / "older.so", PROGRAMS / "versions.cu", *flags, f"-cudart={runtime}")
    current = compile_cuda(PROGRAMS / "versions.cu", *flags)
    outcome = simulate(link(tmp_path / "app", PROGRAMS / "open_units.c"), older, "exercise", current, "exercise")
    assert_prints(outcome, OLDER_OUTPUT + CURRENT_OUTPUT)


@each_older_compiler
@pytest.mark.parametrize("flags", ["-arch=sm_90", "-arch=sm_90 -rdc=true", "-rdc=true"])
def test_older_units_get_their_initialisers(nvcc, flags, tmp_path):
    units = [
        build(nvcc, tmp_path / f"{n}.o", "-c", f"-DUNIT={n}", PROGRAMS / "unit.cu", *flags.split()) for n in (1, 2)
    ]
    program = build(nvcc, tmp_path / "app", PROGRAMS / "call_units.c", *units, *flags.split())
    for isa in "ptx", "sass":
        assert_prints(simulate(program, isa=isa), unit_output(1, 2))


@each_older_compiler
@pytest.mark.parametrize("name", ["sgemm_tiled", "device_printf_malloc", "coop_grid_sync", "streams_events"])
def test_an_older_build_of_a_workload_prints_what_an_h100_does(nvcc, name, tmp_path):
    program = build(nvcc, tmp_path / name, WORKLOADS / f"{name}.cu", "-O2", "-arch=sm_90")
    assert_prints(simulate(program, "small", isa="sass", mode="timing"), expected_output(name))


@each_older_compiler
def test_a_stripped_older_program_is_told_the_cause_and_the_fix(nvcc, tmp_path):
    outcome = simulate(build(nvcc, tmp_path / "app", PROGRAMS / "versions.cu", "-Xlinker=-s"))
    assert outcome.status != 0
    assert re.search("stripped.*-cudart shared", outcome.stderr)
