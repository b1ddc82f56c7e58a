// Sequence alignment by diagonals: many launches of a few one-warp blocks.
#include "../../workloads/programs/workload.h"

__global__ void align_diagonal(int n, int diagonal, const int* scores, int* table) {
    __shared__ int tile[33][34];
    int t = threadIdx.x, x0 = blockIdx.x * 32, y0 = (diagonal - blockIdx.x) * 32;
    tile[0][t + 1] = table[y0 * (n + 1) + x0 + t + 1];
    tile[t + 1][0] = table[(y0 + t + 1) * (n + 1) + x0];
    if (t == 0) tile[0][0] = table[y0 * (n + 1) + x0];
    for (int step = 0; step < 63; ++step) {
        __syncthreads();
        int y = step - t;
        if (y < 0 || y >= 32) continue;
        int match = tile[y][t] + scores[(y0 + y) * n + x0 + t] % 8;
        tile[y + 1][t + 1] = max(match, max(tile[y][t + 1], tile[y + 1][t]) - 2);
    }
    __syncthreads();
    for (int y = 1; y <= 32; ++y) table[(y0 + y) * (n + 1) + x0 + t + 1] = tile[y][t + 1];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(128, 512, 4096);
    DeviceArray<unsigned> scores(Rng(1).words(n * n));
    DeviceArray<int> table((n + 1) * (n + 1));
    table.zero();
    for (int diagonal = 0; diagonal < n / 32; ++diagonal)
        align_diagonal<<<diagonal + 1, 32>>>(n, diagonal, (int*)scores.ptr, table.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
