// Fills half of an open-addressed table with compare-and-swap.
#include "../../workloads/programs/workload.h"

__global__ void insert(const unsigned* keys, unsigned* table, unsigned* values, unsigned mask) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, key = keys[i] | 1, slot = key * 2654435761u >> 7 & mask;
    while (atomicCAS(&table[slot], 0, key) != 0) slot = (slot + 1) & mask;
    values[slot] = i;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int slots = size(1 << 16, 1 << 21, 1 << 25);
    DeviceArray<unsigned> keys(Rng(1).words(slots / 2)), table(slots), values(slots);
    table.zero();
    insert<<<slots / 512, 256>>>(keys.ptr, table.ptr, values.ptr, slots - 1);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
