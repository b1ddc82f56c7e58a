// A 7 by 7 filter with its weights in constant memory: unaligned loads that hit the L1.
#include "../../workloads/programs/workload.h"

__constant__ float weights[49];

__global__ void convolve(int n, const float* in, float* out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = 0; dy < 7; ++dy)
        for (int dx = 0; dx < 7; ++dx) sum += weights[dy * 7 + dx] * in[(y + dy) * (n + 6) + x + dx];
    out[y * n + x] = sum;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(192, 1280, 6400);
    DeviceArray<float> in(Rng(1).floats((n + 6) * (n + 6))), out(n * n);
    CHECK(cudaMemcpyToSymbol(weights, Rng(2).floats(49).data(), sizeof weights));
    convolve<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(n, in.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
