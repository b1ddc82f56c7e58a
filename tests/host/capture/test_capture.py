import subprocess
import sys
from pathlib import Path

import pytest

import warploom
from tests.support.programs import WARPLOOM, compile_cuda

HERE = Path(__file__).parent
ADD = 'extern "C" __global__ void add(int *values, int amount) { values[threadIdx.x] += amount * threadIdx.x; }'
PROGRAM = """
import ctypes, sys
driver, cubin = ctypes.CDLL(sys.argv[1]), open(sys.argv[2], "rb").read()
driver.allocate.restype = ctypes.POINTER(ctypes.c_int)
driver.cuInit()
values = driver.allocate(128)
for amount in 1, 10, 100:
    driver.launch(cubin, len(cubin), values, amount)
print(values[2])
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    options = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
    subprocess.run(["gcc", HERE / "mock_driver.c", *options], check=True)
    return library


def capture(driver, folder, *launches, command=None):
    command = command or [sys.executable, "-c", PROGRAM, driver, compile_cuda(ADD, "-cubin", "-arch=sm_90")]
    options = [*(f"--checkpoint={each}" for each in launches), "--checkpoint-dir", folder, "--cupti", driver]
    return subprocess.run([*WARPLOOM, "capture", *options, *command], capture_output=True, text=True, timeout=120)


def test_captured_launches_replay_to_the_drivers_own_results(driver, tmp_path):
    done = capture(driver, tmp_path, "0", "add@2")
    assert (done.returncode, done.stdout) == (0, "222\n"), done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0-add.checkpoint", "2-add.checkpoint"]
    for path in tmp_path.iterdir():
        assert "bit for bit as the launch left it on a real mock" in warploom.replay(path, mode="functional").stderr


def test_a_choice_that_matches_nothing_fails(driver, tmp_path):
    done = capture(driver, tmp_path, "subtract")
    assert done.returncode == 125
    assert "'subtract' matches none of the program's 3 launches" in done.stderr


def test_a_program_that_finds_no_gpu_fails(driver, tmp_path):
    done = capture(driver, tmp_path, "0", command=["true"])
    assert done.returncode == 125
    assert "needs a real GPU" in done.stderr


def test_a_launch_captured_on_an_h100_replays_with_its_pointers():
    run = warploom.replay(HERE / "linked_list.checkpoint", verify=True)
    assert "bit for bit as the launch left it on a real NVIDIA H100" in run.stderr
    assert run.statistics.kernels[0]["cycles"] > 0
