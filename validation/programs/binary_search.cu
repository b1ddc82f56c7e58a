// Binary searches of a table that fits the L2: gathers that scatter more at each step.
#include "../../workloads/programs/workload.h"

__global__ void search(int n, const unsigned* sorted, const unsigned* keys, int* places) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, low = 0, high = n;
    for (unsigned key = keys[i]; low < high;) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(50000, 1000000, 8000000), blocks = size(80, 2000, 60000);
    std::vector<unsigned> values = Rng(1).words(n);
    std::sort(values.begin(), values.end());
    DeviceArray<unsigned> sorted(values), keys(Rng(2).words(blocks * 256));
    DeviceArray<int> places(keys.count);
    search<<<blocks, 256>>>(n, sorted.ptr, keys.ptr, places.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
