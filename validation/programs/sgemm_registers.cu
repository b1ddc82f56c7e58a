// A matrix product with 64 results a thread: bound by the issue of multiply-adds.
#include "../../workloads/programs/workload.h"

__global__ void sgemm(int n, int depth, const float4* a_transposed, const float4* b, float4* c) {
    __shared__ float4 a_tile[8][32], b_tile[8][32];
    int t = threadIdx.x, tx = t % 16, ty = t / 16;
    float sums[8][8] = {};
    for (int base = 0; base < depth; base += 8) {
        a_tile[t / 32][t % 32] = a_transposed[(base + t / 32) * (n / 4) + blockIdx.y * 32 + t % 32];
        b_tile[t / 32][t % 32] = b[(base + t / 32) * (n / 4) + blockIdx.x * 32 + t % 32];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            float4 left[2] = {a_tile[k][ty], a_tile[k][ty + 16]}, right[2] = {b_tile[k][tx], b_tile[k][tx + 16]};
#pragma unroll
            for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] += ((float*)left)[i / 8] * ((float*)right)[i % 8];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        int row = blockIdx.y * 128 + i / 8 * 64 + ty * 4 + i / 2 % 4;
        float* from = &sums[i / 2][i % 2 * 4];
        c[row * (n / 4) + blockIdx.x * 32 + i % 2 * 16 + tx] = make_float4(from[0], from[1], from[2], from[3]);
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(256, 2048, 4096), depth = size(96, 80, 512);
    DeviceArray<float> a(Rng(1).floats(n * depth)), b(Rng(2).floats(n * depth)), c(n * n);
    sgemm<<<dim3(n / 128, n / 128), 256>>>(n, depth, (float4*)a.ptr, (float4*)b.ptr, (float4*)c.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
