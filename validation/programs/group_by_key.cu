// Lanes with equal keys find each other with match.any, and one reserves room for all.
#include "../../workloads/programs/workload.h"

__global__ void group(const unsigned* keys, int groups, int room, unsigned* sizes, unsigned* members) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    unsigned key = (keys[at] % 24 + at / 64) % groups, peers = __match_any_sync(~0u, key), first = 0;
    int leader = __ffs(peers) - 1;
    if (lane == leader) first = atomicAdd(sizes + key, __popc(peers));
    members[key * room + (__shfl_sync(~0u, first, leader) + __popc(peers & ((1u << lane) - 1))) % room] = at;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(1 << 15, 1 << 20, 1 << 25), groups = count / 128;
    DeviceArray<unsigned> keys(Rng(1).words(count)), sizes(groups), members(groups * 256);
    sizes.zero();
    group<<<count / 256, 256>>>(keys.ptr, groups, 256, sizes.ptr, members.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
