// CUB's merge sort, then its selection of the odd keys.
#include "../../workloads/programs/workload.h"

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_select.cuh>

struct Less {
    __device__ bool operator()(unsigned a, unsigned b) const { return a < b; }
};
struct Odd {
    __device__ bool operator()(unsigned a) const { return a & 1; }
};

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(1 << 14, 600000, 1 << 23);
    DeviceArray<unsigned> keys(Rng(1).words(count)), odd(count), found(1);
    DeviceArray<char> scratch(8 * count);
    size_t bytes = scratch.count;
    CHECK(cub::DeviceMergeSort::SortKeys(scratch.ptr, bytes, keys.ptr, count, Less()));
    CHECK(cub::DeviceSelect::If(scratch.ptr, bytes, keys.ptr, odd.ptr, found.ptr, count, Odd()));
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
