"""Small real binaries of every kind, and NVIDIA's cuobjdump as the judge of what they hold."""

import subprocess

from tests.support.programs import compile_cuda
from warploom.support.toolchain import tool_path

SOURCE = """
__global__ void reverse(int *data) {
    __shared__ int tile[100];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[99 - threadIdx.x];
}
extern "C" __global__ void f(int *data) {
    volatile int stack[16];
    stack[data[0]] = 1;
    data[0] = stack[data[1]];
}
int main() {}
"""
TWO_TARGETS = (
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]",
)


def sample(*flags):
    return compile_cuda(SOURCE, *flags)


def fat_binary(mode):
    return sample("-fatbin", "-arch=sm_90", f"--compress-mode={mode}", "-Xfatbin=-compress-all")


def cuobjdump(*arguments, **keywords):
    return subprocess.check_output([tool_path("cuobjdump"), *arguments], text=True, **keywords)
