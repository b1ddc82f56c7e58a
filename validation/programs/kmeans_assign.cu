// Nearest centres of points stored as rows: strided loads that hit the L1.
#include "../../workloads/programs/workload.h"

__global__ void assign(int n, int dimensions, int clusters, const float* points, const float* centres, int* nearest) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float best = INFINITY;
    for (int cluster = 0; cluster < clusters; ++cluster) {
        float distance = 0;
        for (int d = 0; d < dimensions; ++d) {
            float difference = points[i * dimensions + d] - centres[cluster * dimensions + d];
            distance += difference * difference;
        }
        if (distance < best) best = distance, nearest[i] = cluster;
    }
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(5000, 200000, 4000000), dimensions = 12, clusters = 10;
    DeviceArray<float> points(Rng(1).floats(n * dimensions)), centres(Rng(2).floats(clusters * dimensions));
    DeviceArray<int> nearest(n);
    assign<<<ceil_div(n, 256), 256>>>(n, dimensions, clusters, points.ptr, centres.ptr, nearest.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
