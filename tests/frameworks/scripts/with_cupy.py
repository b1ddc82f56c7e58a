"""Generated and raw kernels, CUB's algorithms, the three libraries with stand-ins, and a captured graph."""

import cupy as cp
import numpy as np


def check(result, expected):
    np.testing.assert_allclose(result.get(), expected, rtol=1e-4, atol=1e-4)


host = np.random.default_rng(1).standard_normal((32, 32), np.float32)
device = cp.asarray(host)
check(device * device + device, host * host + host)
check(device.sum(), host.sum())
check(device.cumsum(), host.cumsum())
check(cp.sort(device.ravel()), np.sort(host.ravel()))
check(device @ device, host @ host)
check(cp.fft.fft(device), np.fft.fft(host))

cp.random.seed(1)
assert np.allclose(np.sort(cp.random.rand(4096).get()), np.linspace(0, 1, 4096), atol=0.03)

count = cp.RawKernel('extern "C" __global__ void count(int *out) { out[threadIdx.x] = threadIdx.x; }', "count")
count((1,), (32,), (numbers := cp.zeros(32, np.int32),))
check(numbers, np.arange(32))

with cp.cuda.Stream(non_blocking=True) as stream:
    stream.begin_capture()
    device += device
    graph = stream.end_capture()
    graph.launch()
    graph.launch()
    check(device, 4 * host)
print("ok")
