// Steps of diffusion within clusters: neighbours' shared memory is read between cluster barriers.
#include "../../workloads/programs/workload.h"

#include <cooperative_groups.h>

constexpr int WIDTH = 256, ROWS = 8, BLOCKS = 8;

__global__ void __cluster_dims__(BLOCKS, 1, 1) diffuse(int steps, float* field) {
    __shared__ float cells[2][ROWS][WIDTH];
    auto cluster = cooperative_groups::this_cluster();
    int x = threadIdx.x, rank = cluster.block_rank();
    float* own = field + blockIdx.x * ROWS * WIDTH + x;
    for (int y = 0; y < ROWS; ++y) cells[0][y][x] = own[y * WIDTH];
    cluster.sync();
    for (int step = 0; step < steps; ++step) {
        auto& now = cells[step % 2];
        float above = *cluster.map_shared_rank(&now[ROWS - 1][x], (rank + BLOCKS - 1) % BLOCKS);
        float below = *cluster.map_shared_rank(&now[0][x], (rank + 1) % BLOCKS);
        for (int y = 0; y < ROWS; ++y)
            cells[1 - step % 2][y][x] = 0.25f * ((y ? now[y - 1][x] : above) + (y < ROWS - 1 ? now[y + 1][x] : below) +
                                                 now[y][(x + 1) % WIDTH] + now[y][(x + WIDTH - 1) % WIDTH]);
        cluster.sync();
    }
    for (int y = 0; y < ROWS; ++y) own[y * WIDTH] = cells[steps % 2][y][x];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int blocks = size(32, 512, 4096);
    DeviceArray<float> field(Rng(1).floats(blocks * ROWS * WIDTH));
    diffuse<<<blocks, WIDTH>>>(size(8, 20, 64), field.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
