import subprocess
import sys

import numpy as np
import pytest

import warploom
from tests.support.programs import WARPLOOM, compile_cuda

SOURCE = """
__constant__ float offset = 0;
namespace blas {
template <class T> __global__ void axpy(int n, T a, const T *x, T *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] + offset;
}
template __global__ void axpy(int, float, const float *, float *);
template __global__ void axpy(int, double, const double *, double *);
}
extern "C" __global__ void shift(float *from, float *to, float by) {
    float value = from[threadIdx.x];
    __syncthreads();
    to[threadIdx.x] = value + by;
}
int main() {}
"""


@pytest.fixture
def gpu():
    with warploom.Simulator(mode="functional") as simulator:
        yield simulator


def built(kind, folder):
    if kind == "cu":
        (folder / "source.cu").write_text(SOURCE)
        return folder / "source.cu"
    if kind == "ptxplus":
        subprocess.run([*WARPLOOM, "convert", built("cubin", folder), "-o", folder / "code.ptxplus"], check=True)
        return folder / "code.ptxplus"
    return compile_cuda(SOURCE, "-arch=sm_90", *([] if kind == "executable" else [f"-{kind}"]))


@pytest.fixture
def program(gpu):
    return gpu.load(built("ptx", None))


@pytest.mark.parametrize("kind", ["cu", "ptx", "cubin", "ptxplus", "executable"])
def test_every_kind_of_code_runs_on_arrays(gpu, kind, tmp_path):
    program = gpu.load(built(kind, tmp_path))
    gpu.variable(program, "offset", np.float32).set(0.5)
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    gpu.launch(program.kernel("blas::axpy<float>"), np.int64(2), (64, 1), 100, 2, x, y)
    assert y.tolist() == [2 * i + 1.5 for i in range(100)]


def test_text_compiles_and_ptx_gives_the_types_of_an_unmangled_kernel(gpu):
    values = gpu.array(np.zeros(4, np.float32))
    gpu.launch(gpu.compile(built("ptx", None).read_text()).kernel("shift"), 1, 4, values, values, 3)
    assert values.get().tolist() == [3] * 4


def test_a_number_of_unknown_type_is_refused(gpu):
    shift, values = gpu.load(built("cubin", None)).kernel("shift"), np.zeros(4, np.float32)
    with pytest.raises(warploom.WarploomError, match="parameter 3 of shift is 4 bytes, of unknown type"):
        gpu.launch(shift, 1, 4, values, values, 3)
    gpu.launch(shift, 1, 4, values, values, np.float32(3))
    assert values.tolist() == [3] * 4


def test_overlapping_views_overlap_on_the_device(gpu, program):
    values = np.arange(6, dtype=np.float32)
    gpu.launch(program.kernel("shift"), 1, 4, values[2:], values[:4], 10)
    assert values.tolist() == [12, 13, 14, 15, 4, 5]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({0: 1.5}, "is int, and cannot take 1.5"),
        ({0: 1 << 32}, "is int, and cannot take 4294967296"),
        ({1: np.zeros(4, np.float32)}, "is float, and cannot take an array"),
        ({2: np.zeros(4)}, r"is float const\*, and cannot take an array of float64"),
        ({2: np.zeros(8, np.float32)[::2]}, "contiguous"),
        ({2: [1, 2]}, r"cannot take \[1, 2\]"),
        ({4: 0}, "takes 4 arguments, not 5"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(gpu, program, change, complaint):
    arguments = dict(enumerate([4, 2.0, np.zeros(4, np.float32), np.zeros(4, np.float32)])) | change
    with pytest.raises(warploom.WarploomError, match=complaint):
        gpu.launch(program.kernel("axpy<float>"), 1, 4, *arguments.values())


@pytest.mark.parametrize(("name", "complaint"), [("axpy", "more than one kernel"), ("axpz", "no kernel.*shift")])
def test_a_name_must_mean_one_kernel(program, name, complaint):
    with pytest.raises(warploom.WarploomError, match=complaint):
        program.kernel(name)


def test_a_fault_raises_and_leaves_the_arrays_alone(gpu, program):
    values = np.ones(4, np.float32)
    with pytest.raises(warploom.WarploomError, match="null pointer"):
        gpu.launch(program.kernel("shift"), 1, 4, 0, values, 1)
    assert values.tolist() == [1] * 4


def test_statistics_come_as_a_frame_and_show_a_warm_cache():
    with warploom.Simulator("h100", {"sm.count": 66}) as gpu:
        axpy = gpu.load(built("ptx", None)).kernel("axpy<double>")
        x = gpu.array(np.ones(4096))
        cold, warm = (gpu.launch(axpy, 16, 256, 4096, 1, x, x) for _ in range(2))
        assert warm.cycles < cold.cycles
        assert gpu.statistics.gpu["sm"]["count"] == 66
        assert gpu.statistics.frame()["cycles"].tolist() == [cold.cycles, warm.cycles]


def test_importing_the_package_imports_nothing_else_of_it():
    code = "import sys, warploom; print([name for name in sys.modules if name.startswith(('warploom.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_launches_queued_on_the_device_are_counted_and_not_taken_for_a_later_one():
    with warploom.Simulator(threads=1) as gpu:
        shift, array = gpu.load(built("ptx", None)).kernel("shift"), gpu.array(np.zeros(32, np.float32))
        gpu.device.launch(shift.code, 1, 8, array.address, array.address, 1.0)
        assert len(gpu.statistics.kernels) == 1
        gpu.device.launch(shift.code, 1, 8, array.address, array.address, 1.0)
        assert gpu.launch(shift, 1, 32, array, array, 1).block == (32, 1, 1)
