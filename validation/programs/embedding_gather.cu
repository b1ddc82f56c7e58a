// Sums random rows of a 2 GB table, with streaming loads and stores.
#include "../../workloads/programs/workload.h"

constexpr int BAG = 16;

__global__ void gather(const unsigned* picks, unsigned rows, const float2* table, float2* out) {
    int bag = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
    float2 sum = {};
#pragma unroll 4
    for (int i = 0; i < BAG; ++i) {
        float2 part = __ldcs(table + size_t(picks[bag * BAG + i] % rows) * 32 + lane);
        sum.x += part.x, sum.y += part.y;
    }
    __stcs(out + bag * 32 + lane, sum);
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int bags = size(512, 12000, 400000), rows = size(1 << 18, 1 << 23, 1 << 23);
    DeviceArray<unsigned> picks(Rng(1).words(bags * BAG));
    DeviceArray<float2> table(size_t(rows) * 32), out(bags * 32);  // its values do not matter
    gather<<<bags / 8, 256>>>(picks.ptr, rows, table.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
