// Coupled equations with more state than a thread has registers.
#include "../../workloads/programs/workload.h"

constexpr int SPECIES = 72;

__global__ void __launch_bounds__(256, 4) react(int count, int steps, float* state) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    float amount[SPECIES];
#pragma unroll
    for (int i = 0; i < SPECIES; ++i) amount[i] = state[i * count + at];
#pragma unroll 1
    for (int step = 0; step < steps; ++step)
#pragma unroll
        for (int i = 0; i < SPECIES; ++i) amount[i] += 0.01f * (amount[(i * 7 + 3) % SPECIES] * amount[(i * 11 + 5) % SPECIES] - amount[i]);
#pragma unroll
    for (int i = 0; i < SPECIES; ++i) state[i * count + at] = amount[i];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(2048, 264 * 256, 1 << 21);
    DeviceArray<float> state(Rng(1).floats(SPECIES * count));
    react<<<count / 256, 256>>>(count, 12, state.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
