// A language model's decoding step: four-bit weights are unpacked to halves and multiplied by a vector.
#include "../../workloads/programs/workload.h"

#include <cuda_fp16.h>

__global__ void multiply(int depth, const uint4* __restrict__ weights, const uint4* __restrict__ vector, float* out) {
    int row = blockIdx.x * 4 + threadIdx.x / 32;
    float total = 0;
    for (int at = threadIdx.x % 32; at < depth / 32; at += 32) {
        uint4 packed = weights[row * (depth / 32) + at];
        half2 sum = {};
        for (int word = 0; word < 4; ++word) {
            uint4 inputs = vector[4 * at + word];
            for (int i = 0; i < 4; ++i) {
                unsigned pair = (&packed.x)[word] >> 4 * i & 0x000F000F | 0x64006400;
                sum = __hfma2(__hsub2((half2&)pair, __float2half2_rn(1032)), ((half2*)&inputs)[i], sum);
            }
        }
        total += float(sum.x) + float(sum.y);
    }
    for (int offset = 16; offset; offset /= 2) total += __shfl_xor_sync(~0u, total, offset);
    if (threadIdx.x % 32 == 0) out[row] = total;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int rows = size(512, 11008, 65536), depth = 4096;
    DeviceArray<unsigned> weights(Rng(1).words(rows * (depth / 8))), vector(std::vector<unsigned>(depth / 2, 0x30003400));
    DeviceArray<float> out(rows);
    multiply<<<rows / 4, 128>>>(depth, (uint4*)weights.ptr, (uint4*)vector.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
