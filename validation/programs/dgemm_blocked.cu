// A double-precision matrix product, four results a thread.
#include "../../workloads/programs/workload.h"

__global__ void dgemm(int n, const double* a, const double* b, double* c) {
    __shared__ double a_tile[32][17], b_tile[16][32];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
    double sums[2][2] = {};
    for (int base = 0; base < n; base += 16) {
        for (int half = 0; half < 32; half += 16) {
            a_tile[ty + half][tx] = a[(row + half) * n + base + tx];
            b_tile[ty][tx + half] = b[(base + ty) * n + col + half];
        }
        __syncthreads();
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 4; ++i) sums[i / 2][i % 2] += a_tile[ty + i / 2 * 16][k] * b_tile[k][tx + i % 2 * 16];
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) c[(row + i / 2 * 16) * n + col + i % 2 * 16] = sums[i / 2][i % 2];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(128, 512, 1536);
    DeviceArray<double> a(std::vector<double>(n * n, 0.5)), b(std::vector<double>(n * n, 1.5)), c(n * n);
    dgemm<<<dim3(n / 32, n / 32), dim3(16, 16)>>>(n, a.ptr, b.ptr, c.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
