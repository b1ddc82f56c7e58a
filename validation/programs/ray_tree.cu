// Rays walk a tree of spheres: divergent loops, a stack in local memory and scattered loads.
#include "../../workloads/programs/workload.h"

__global__ void trace(int width, int leaves, const float4* __restrict__ spheres, float* image) {
    int column = blockIdx.x * 8 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y, stack[24], depth = 0;
    float x = 2.0f * column / width - 1, y = 2.0f * row / width - 1, nearest = 9;
    for (stack[depth++] = 1; depth;) {
        int node = stack[--depth];
        float4 sphere = spheres[node];
        float inside = sphere.w * sphere.w - (x - sphere.x) * (x - sphere.x) - (y - sphere.y) * (y - sphere.y);
        if (inside < 0) continue;
        if (node >= leaves) nearest = fminf(nearest, sphere.z - sqrtf(inside));
        else stack[depth++] = 2 * node, stack[depth++] = 2 * node + 1;
    }
    image[row * width + column] = nearest;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int width = size(32, 256, 2048), leaves = 1 << 14;
    Rng rng(1);
    std::vector<float4> tree(2 * leaves, {0, 0, 0, 1.5f});
    for (int node = 2; node < 2 * leaves; ++node) {
        float4 parent = tree[node / 2];
        float reach = 0.4f * parent.w;
        tree[node] = {parent.x + reach * rng.centred(), parent.y + reach * rng.centred(), rng.unit(), 0.68f * parent.w};
    }
    DeviceArray<float4> spheres(tree);
    DeviceArray<float> image(width * width);
    trace<<<dim3(width / 8, width / 8), dim3(8, 8)>>>(width, leaves, spheres.ptr, image.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
