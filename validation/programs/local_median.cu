// An insertion sort in each thread's local memory.
#include "../../workloads/programs/workload.h"

__global__ void medians(int n, const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float window[25];
    for (int count = 0; count < 25; ++count) {
        float value = in[i + count * n];
        int at = count;
        for (; at > 0 && window[at - 1] > value; --at) window[at] = window[at - 1];
        window[at] = value;
    }
    out[i] = window[12];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = 128 * size(16, 700, 14000);
    DeviceArray<float> in(Rng(1).floats(n * 25)), out(n);
    medians<<<n / 128, 128>>>(n, in.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
