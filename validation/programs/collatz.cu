// 64-bit integer loops whose lanes finish at very different times.
#include "../../workloads/programs/workload.h"

__global__ void count_steps(int* steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (unsigned long long x = i + 1; x != 1; ++count) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int blocks = size(24, 800, 12000);
    DeviceArray<int> steps(blocks * 128);
    count_steps<<<blocks, 128>>>(steps.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
