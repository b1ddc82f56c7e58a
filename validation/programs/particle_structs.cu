// Updates an array of structures: strided loads, and stores to parts of sectors.
#include "../../workloads/programs/workload.h"

struct Particle {
    float position[3], velocity[3], mass;
};

__global__ void advance(int n, float step, Particle* particles) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Particle& particle = particles[i];
    particle.velocity[2] -= step * particle.mass;
    for (int axis = 0; axis < 3; ++axis) particle.position[axis] += step * particle.velocity[axis];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(100000, 2500000, 30000000);
    DeviceArray<float> particles(Rng(1).floats(size_t(n) * 7));
    advance<<<ceil_div(n, 256), 256>>>(n, 0.01f, (Particle*)particles.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
