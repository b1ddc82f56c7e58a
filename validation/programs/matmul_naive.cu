// A matrix product straight from global memory: bound by the L1.
#include "../../workloads/programs/workload.h"

__global__ void matmul(int n, const float* a, const float* b, float* c) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + col];
    c[row * n + col] = sum;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(96, 384, 1152);
    DeviceArray<float> a(Rng(1).floats(n * n)), b(Rng(2).floats(n * n)), c(n * n);
    matmul<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(n, a.ptr, b.ptr, c.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
