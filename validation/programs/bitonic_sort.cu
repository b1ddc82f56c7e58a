// Sorting networks in shared memory: a barrier every few instructions.
#include "../../workloads/programs/workload.h"

__global__ void sort_tiles(unsigned* keys) {
    __shared__ unsigned tile[1024];
    unsigned t = threadIdx.x, *mine = keys + blockIdx.x * 1024;
    tile[t] = mine[t], tile[t + 512] = mine[t + 512];
    for (unsigned run = 2; run <= 1024; run *= 2)
        for (unsigned gap = run / 2; gap > 0; gap /= 2) {
            __syncthreads();
            unsigned low = 2 * t - (t & (gap - 1)), a = tile[low], b = tile[low + gap];
            if ((a > b) == ((low & run) == 0)) tile[low] = b, tile[low + gap] = a;
        }
    __syncthreads();
    mine[t] = tile[t], mine[t + 512] = tile[t + 512];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int tiles = size(12, 600, 12000);
    DeviceArray<unsigned> keys(Rng(1).words(tiles * 1024));
    sort_tiles<<<tiles, 512>>>(keys.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
