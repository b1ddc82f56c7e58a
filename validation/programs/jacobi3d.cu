// A seven-point stencil in double precision, each thread marching along one axis.
#include "../../workloads/programs/workload.h"

__global__ void relax(int n, const double* __restrict__ in, double* __restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x >= n - 1 || y >= n - 1) return;
    for (int z = 1, i = (n + y) * n + x; z < n - 1; ++z, i += n * n)
        out[i] = (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]) * (1.0 / 6);
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(48, 160, 512);
    DeviceArray<double> in(std::vector<double>(size_t(n) * n * n, 1.0)), out(in.count);
    relax<<<dim3(ceil_div(n, 32), n / 4), dim3(32, 4)>>>(n, in.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
