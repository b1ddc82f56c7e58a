// Fourier transforms in shared memory, with 8-byte accesses and bank conflicts.
#include "../../workloads/programs/workload.h"

__global__ void transform(float2* signals) {
    __shared__ float2 points[512];
    float2* mine = signals + blockIdx.x * 512;
    for (int i = threadIdx.x; i < 512; i += 256) points[__brev(i) >> 23] = mine[i];
    for (int half = 1; half < 512; half *= 2) {
        __syncthreads();
        int k = threadIdx.x & (half - 1), low = 2 * threadIdx.x - k;
        float sine, cosine;
        __sincosf(-3.14159265f * k / half, &sine, &cosine);
        float2 a = points[low], b = points[low + half], t = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
        points[low] = {a.x + t.x, a.y + t.y}, points[low + half] = {a.x - t.x, a.y - t.y};
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 512; i += 256) mine[i] = points[i];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int signals = size(80, 4000, 80000);
    DeviceArray<float> data(Rng(1).floats(signals * 1024));
    transform<<<signals, 256>>>((float2*)data.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
