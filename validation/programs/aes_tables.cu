// Rounds of a block cipher: random look-ups in shared tables, with their bank conflicts.
#include "../../workloads/programs/workload.h"

__constant__ unsigned round_keys[44];

__global__ void encrypt(int count, const unsigned* tables, uint4* blocks) {
    __shared__ unsigned table[4][256];
    for (int i = 0; i < 4; ++i) table[i][threadIdx.x] = tables[i * 256 + threadIdx.x];
    __syncthreads();
    for (int at = blockIdx.x * 256 + threadIdx.x; at < count; at += gridDim.x * 256) {
        uint4 block = blocks[at];
        unsigned s[4] = {block.x, block.y, block.z, block.w}, t[4];
        for (int round = 0; round < 11; ++round) {
            for (int i = 0; i < 4; ++i)
                t[i] = table[0][s[i] >> 24] ^ table[1][s[(i + 1) % 4] >> 16 & 255] ^ table[2][s[(i + 2) % 4] >> 8 & 255] ^ table[3][s[(i + 3) % 4] & 255];
            for (int i = 0; i < 4; ++i) s[i] = t[i] ^ round_keys[4 * round + i];
        }
        blocks[at] = {s[0], s[1], s[2], s[3]};
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(1 << 14, 1 << 19, 1 << 24);
    DeviceArray<unsigned> tables(Rng(1).words(1024)), text(Rng(2).words(4 * count));
    CHECK(cudaMemcpyToSymbol(round_keys, Rng(3).words(44).data(), sizeof round_keys));
    encrypt<<<count / 512, 256>>>(count, tables.ptr, (uint4*)text.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
