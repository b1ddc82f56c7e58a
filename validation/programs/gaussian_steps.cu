// Gaussian elimination: two tiny launches a column, the larger with uncoalesced accesses.
#include "../../workloads/programs/workload.h"

__global__ void find_factors(int n, int pivot, const float* matrix, float* factors) {
    int row = pivot + 1 + blockIdx.x * blockDim.x + threadIdx.x;
    if (row < n) factors[row] = matrix[row * n + pivot] / matrix[pivot * n + pivot];
}

__global__ void eliminate(int n, int pivot, float* matrix, const float* factors) {
    int row = pivot + 1 + blockIdx.x * blockDim.x + threadIdx.x, column = pivot + blockIdx.y * blockDim.y + threadIdx.y;
    if (row < n && column < n) matrix[row * n + column] -= factors[row] * matrix[pivot * n + column];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(96, 640, 4096), side = size(4, 16, 16);
    DeviceArray<float> matrix(Rng(1).floats(n * n)), factors(n);
    for (int pivot = 0; pivot < 6; ++pivot) {
        find_factors<<<ceil_div(n, 512), 512>>>(n, pivot, matrix.ptr, factors.ptr);
        eliminate<<<dim3(n / side, n / side), dim3(side, side)>>>(n, pivot, matrix.ptr, factors.ptr);
    }
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
