// Chained SHA-256 compressions, unrolled into a loop of some 70 KB of code.
#include "../../workloads/programs/workload.h"

__device__ unsigned turn(unsigned x, int by) { return __funnelshift_r(x, x, by); }

__global__ void hash(int rounds, unsigned* out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, s[8], w[16];
    for (int i = 0; i < 16; ++i) s[i / 2] = w[i] = at * (2 * i + 1);
#pragma unroll 1
    for (int round = 0; round < rounds; ++round)
#pragma unroll
        for (int i = 0; i < 192; ++i) {
            unsigned early = w[(i + 1) % 16], late = w[(i + 14) % 16];
            w[i % 16] += (turn(early, 7) ^ turn(early, 18) ^ early >> 3) + w[(i + 9) % 16] + (turn(late, 17) ^ turn(late, 19) ^ late >> 10);
            auto v = [&](int k) -> unsigned& { return s[(k - i) & 7]; };
            v(7) += (turn(v(4), 6) ^ turn(v(4), 11) ^ turn(v(4), 25)) + (v(4) & v(5) ^ ~v(4) & v(6)) + 0x9E3779B9u * i + w[i % 16];
            v(3) += v(7);
            v(7) += (turn(v(0), 2) ^ turn(v(0), 13) ^ turn(v(0), 22)) + (v(0) & v(1) ^ v(0) & v(2) ^ v(1) & v(2));
        }
    out[at] = s[0];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int blocks = size(6, 264, 4096);
    DeviceArray<unsigned> out(blocks * 128);
    hash<<<blocks, 128>>>(3, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
