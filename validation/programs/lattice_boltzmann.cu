// A fluid's nineteen populations collide and move: many streams of reads and unaligned writes.
#include "../../workloads/programs/workload.h"

__global__ void collide(int side, int cells, const float* __restrict__ in, float* __restrict__ out) {
    constexpr int X[] = {0, 1, -1, 0, 0, 0, 0, 1, -1, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0};
    constexpr int Y[] = {0, 0, 0, 1, -1, 0, 0, 1, -1, -1, 1, 0, 0, 0, 0, 1, -1, 1, -1};
    constexpr int Z[] = {0, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1, -1, -1, 1, 1, -1, -1, 1};
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    float f[19], density = 20, x = 0, y = 0, z = 0;
#pragma unroll
    for (int i = 0; i < 19; ++i) f[i] = in[i * cells + cell], density += f[i], x += X[i] * f[i], y += Y[i] * f[i], z += Z[i] * f[i];
    x /= density, y /= density, z /= density;
#pragma unroll
    for (int i = 0; i < 19; ++i) {
        float along = X[i] * x + Y[i] * y + Z[i] * z, weight = i == 0 ? 1 / 3.0f : i < 7 ? 1 / 18.0f : 1 / 36.0f;
        float balanced = weight * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (x * x + y * y + z * z));
        out[i * cells + (cell + X[i] + (Y[i] + Z[i] * side) * side & cells - 1)] = f[i] + 1.9f * (balanced - f[i]);
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int side = size(32, 128, 256), cells = side * side * size(16, 32, 256);
    DeviceArray<float> in(Rng(1).floats(19 * cells)), out(in.count);
    collide<<<cells / 128, 128>>>(side, cells, in.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
