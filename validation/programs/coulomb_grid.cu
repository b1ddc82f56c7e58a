// The potential of atoms on a grid: 32 KB of constant memory read in a loop.
#include "../../workloads/programs/workload.h"

constexpr int MOST_ATOMS = 2000;
__constant__ float4 atoms[MOST_ATOMS];

__global__ void potential(int count, float* out) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    float left = 0, right = 0;
    for (int i = 0; i < count; ++i) {
        float dy = y * 0.01f - atoms[i].y, rest = dy * dy + atoms[i].z, dx = x * 0.01f - atoms[i].x;
        left += atoms[i].w * rsqrtf(dx * dx + rest);
        right += atoms[i].w * rsqrtf((dx + 0.16f) * (dx + 0.16f) + rest);
    }
    out[y * gridDim.x * 32 + x] = left, out[y * gridDim.x * 32 + x + 16] = right;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int width = size(64, 128, 1024), height = size(32, 128, 512);
    CHECK(cudaMemcpyToSymbol(atoms, Rng(1).floats(4 * MOST_ATOMS).data(), sizeof atoms));
    DeviceArray<float> out(width * height);
    potential<<<dim3(width / 32, height / 8), dim3(16, 8)>>>(size(300, MOST_ATOMS, MOST_ATOMS), out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
