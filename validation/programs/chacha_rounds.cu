// A stream cipher: a thousand integer instructions in a straight line.
#include "../../workloads/programs/workload.h"

__device__ void quarter_round(unsigned& a, unsigned& b, unsigned& c, unsigned& d) {
    a += b, d = __funnelshift_l(d ^ a, d ^ a, 16), c += d, b = __funnelshift_l(b ^ c, b ^ c, 12);
    a += b, d = __funnelshift_l(d ^ a, d ^ a, 8), c += d, b = __funnelshift_l(b ^ c, b ^ c, 7);
}

__global__ void keystream(unsigned seed, unsigned* out) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, x[16];
    for (int i = 0; i < 16; ++i) x[i] = seed * i + thread;
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        for (int i = 0; i < 4; ++i) quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
        for (int i = 0; i < 4; ++i) quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
    }
    for (int i = 0; i < 16; ++i) out[i * gridDim.x * blockDim.x + thread] = x[i];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int blocks = size(40, 2500, 50000);
    DeviceArray<unsigned> out(size_t(blocks) * 128 * 16);
    keystream<<<blocks, 128>>>(12345, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
