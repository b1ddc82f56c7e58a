// Random walks with double-precision logarithms, roots and exponentials.
#include "../../workloads/programs/workload.h"

__global__ void simulate_paths(int steps, double* total) {
    unsigned long long state = blockIdx.x * blockDim.x + threadIdx.x;
    double value = 1;
    for (int step = 0; step < steps; ++step) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        double uniform = ((state >> 11) + 1) * 0x1p-53;
        value *= exp(0.01 * (sqrt(-2 * log(uniform)) - 1.25));
    }
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    DeviceArray<double> total(1);
    total.zero();
    simulate_paths<<<size(20, 528, 5280), 128>>>(size(16, 30, 60), total.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
