// A matrix times a vector, a warp a row, with 16-byte loads: bound by DRAM.
#include "../../workloads/programs/workload.h"

__global__ void matvec(int quads, const float4* matrix, const float4* x, float* y) {
    int row = blockIdx.x * 4 + threadIdx.x / 32;
    float sum = 0;
    for (int i = threadIdx.x % 32; i < quads; i += 32) {
        float4 a = matrix[(size_t)row * quads + i], b = x[i];
        sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_xor_sync(~0u, sum, offset);
    if (threadIdx.x % 32 == 0) y[row] = sum;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(1024, 5120, 16384);
    DeviceArray<float> matrix(Rng(1).floats(size_t(n) * n)), x(Rng(2).floats(n)), y(n);
    matvec<<<n / 4, 128>>>(n / 4, (float4*)matrix.ptr, (float4*)x.ptr, y.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
