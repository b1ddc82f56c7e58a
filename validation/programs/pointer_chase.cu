// Few threads hop through a random graph: bound by memory latency.
#include "../../workloads/programs/workload.h"

__global__ void follow(const unsigned* next, unsigned nodes, int hops, unsigned* ends) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, at = thread * 2654435761u % nodes;
    for (int hop = 0; hop < hops; ++hop) at = (next[at] + thread) % nodes;
    ends[thread] = at;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int nodes = size(1 << 18, 1 << 22, 1 << 24), blocks = size(8, 132, 1056);
    DeviceArray<unsigned> next(Rng(1).words(nodes)), ends(blocks * 64);
    follow<<<blocks, 64>>>(next.ptr, nodes, size(40, 150, 400), ends.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
