// An eight-bit matrix product on tensor cores, staged through registers and shared memory.
#include "../../workloads/programs/workload.h"

constexpr int PITCH = 20;  // words in a tile's row of 64 bytes, padded against bank conflicts

__global__ void igemm(int n, int depth, const uint4* a, const uint4* b_transposed, int2* c) {
    __shared__ __align__(16) unsigned left[64][PITCH], right[64][PITCH];
    int t = threadIdx.x, group = t % 32 / 4, member = t % 4, row0 = t / 64 * 32, col0 = t / 32 % 2 * 32, sums[2][4][4] = {};
    for (int base = 0; base < depth / 16; base += 4) {
        for (int row = t / 4; row < 64; row += 32) {
            (uint4&)left[row][4 * member] = a[(blockIdx.y * 64 + row) * (depth / 16) + base + member];
            (uint4&)right[row][4 * member] = b_transposed[(blockIdx.x * 64 + row) * (depth / 16) + base + member];
        }
        __syncthreads();
#pragma unroll
        for (int part = 0; part < 16; ++part) {
            int k = part / 8 * 8 + member, i = part / 4 % 2, j = part % 4, row = row0 + i * 16 + group, column = col0 + j * 8 + group;
            asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                : "+r"(sums[i][j][0]), "+r"(sums[i][j][1]), "+r"(sums[i][j][2]), "+r"(sums[i][j][3])
                : "r"(left[row][k]), "r"(left[row + 8][k]), "r"(left[row][k + 4]), "r"(left[row + 8][k + 4]), "r"(right[column][k]), "r"(right[column][k + 4]));
        }
        __syncthreads();
    }
#pragma unroll
    for (int part = 0; part < 16; ++part) {
        int i = part / 8, j = part / 2 % 4, half = part % 2, row = blockIdx.y * 64 + row0 + i * 16 + half * 8 + group;
        c[(row * n + blockIdx.x * 64 + col0 + j * 8) / 2 + member] = {sums[i][j][2 * half], sums[i][j][2 * half + 1]};
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(256, 1536, 4096), depth = size(1024, 1024, 4096);
    DeviceArray<unsigned> a(Rng(1).words(n * depth / 4)), b(Rng(2).words(n * depth / 4));
    DeviceArray<int2> c(n * n / 2);
    igemm<<<dim3(n / 64, n / 64), 128>>>(n, depth, (uint4*)a.ptr, (uint4*)b.ptr, c.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
