// A histogram spread over a cluster's shared memory: atomics on other blocks' bins.
#include "../../workloads/programs/workload.h"

#include <cooperative_groups.h>

constexpr int BINS = 4096, BLOCKS = 4;

__global__ void __cluster_dims__(BLOCKS, 1, 1) count_values(int count, const unsigned* values, unsigned* totals) {
    __shared__ unsigned bins[BINS];
    auto cluster = cooperative_groups::this_cluster();
    for (int i = threadIdx.x; i < BINS; i += blockDim.x) bins[i] = 0;
    cluster.sync();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        unsigned bin = values[i] % (BINS * BLOCKS);
        atomicAdd(cluster.map_shared_rank(bins, bin / BINS) + bin % BINS, 1);
    }
    cluster.sync();
    for (int i = threadIdx.x; i < BINS; i += blockDim.x) atomicAdd(totals + cluster.block_rank() * BINS + i, bins[i]);
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    DeviceArray<unsigned> values(Rng(1).words(size(1 << 16, 1 << 22, 1 << 26))), totals(BINS * BLOCKS);
    CHECK(cudaMemset(totals.ptr, 0, totals.count * sizeof(unsigned)));
    count_values<<<size(16, 256, 256), 512>>>(values.count, values.ptr, totals.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
