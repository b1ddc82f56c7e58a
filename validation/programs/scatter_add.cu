// Floating-point atomics on random global addresses.
#include "../../workloads/programs/workload.h"

__global__ void scatter_add(int n, const unsigned* targets, const float* values, float* sums, unsigned bins) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&sums[targets[i] % bins], values[i]);
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(100000, 3000000, 60000000), bins = size(3000, 100000, 100000);
    DeviceArray<unsigned> targets(Rng(1).words(n));
    DeviceArray<float> values(Rng(2).floats(n)), sums(bins);
    sums.zero();
    scatter_add<<<size(100, 1000, 4000), 256>>>(n, targets.ptr, values.ptr, sums.ptr, bins);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
