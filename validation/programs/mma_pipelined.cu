// A half-precision matrix product on tensor cores, fed by asynchronous copies.
#include "../../workloads/programs/workload.h"

constexpr int PITCH = 40;  // halves in a tile's row of 32, padded against bank conflicts

__device__ unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void load_matrices(unsigned (&to)[4], const short* from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(in_shared(from)));
}

__global__ void hgemm(int n, int depth, const short* a, const short* b_transposed, float2* c) {
    __shared__ __align__(16) short tiles[2][2][128 * PITCH];
    int t = threadIdx.x, lane = t % 32, row0 = t / 128 * 64, col0 = t / 32 % 4 * 32;
    float sums[4][4][4] = {};
    auto fetch = [&](int base) {
        for (int i = 0; i < 4; ++i) {
            int row = t / 4 + i % 2 * 64;
            const short* from = i < 2 ? a + (blockIdx.y * 128 + row) * depth : b_transposed + (blockIdx.x * 128 + row) * depth;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                         : : "r"(in_shared(&tiles[base / 32 % 2][i / 2][row * PITCH + t % 4 * 8])), "l"(from + base + t % 4 * 8));
        }
    };
    fetch(0);
    for (int base = 0; base < depth; base += 32) {
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (base + 32 < depth) fetch(base + 32);
#pragma unroll
        for (int k = 0; k < 32; k += 16) {
            unsigned left[4][4], right[2][4];
            int within = lane % 16 * PITCH + k + lane / 16 * 8;
            for (int i = 0; i < 4; ++i) load_matrices(left[i], &tiles[base / 32 % 2][0][(row0 + i * 16) * PITCH + within]);
            for (int j = 0; j < 2; ++j) load_matrices(right[j], &tiles[base / 32 % 2][1][(col0 + j * 16) * PITCH + within]);
#pragma unroll
            for (int tile = 0; tile < 16; ++tile) {
                int i = tile / 4, j = tile % 4;
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                             : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                             : "r"(left[i][0]), "r"(left[i][1]), "r"(left[i][2]), "r"(left[i][3]),
                               "r"(right[j / 2][j % 2]), "r"(right[j / 2][j % 2 + 2]));
            }
        }
    }
#pragma unroll
    for (int part = 0; part < 32; ++part) {
        int i = part / 8, j = part / 2 % 4, half = part % 2, row = blockIdx.y * 128 + row0 + i * 16 + half * 8 + lane / 4;
        c[(row * n + blockIdx.x * 128 + col0 + j * 8) / 2 + lane % 4] = {sums[i][j][2 * half], sums[i][j][2 * half + 1]};
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(256, 2048, 4096), depth = size(512, 512, 4096);
    DeviceArray<short> a(std::vector<short>(n * depth, 0x3800)), b(std::vector<short>(n * depth, 0x3400));
    DeviceArray<float2> c(n * n / 2);
    hgemm<<<dim3(n / 128, n / 128), 256>>>(n, depth, a.ptr, b.ptr, c.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
