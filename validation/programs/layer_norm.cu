// Three passes over each row, with shared floating-point atomics between them.
#include "../../workloads/programs/workload.h"

__device__ float block_sum(float value) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(&total, value);
    __syncthreads();
    value = total;
    __syncthreads();
    return value;
}

__global__ void normalise(int width, const float* in, const float* gains, float* out) {
    const float* row = in + blockIdx.x * width;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) sum += row[i];
    float mean = block_sum(sum) / width;
    for (int i = threadIdx.x; i < width; i += blockDim.x) squares += (row[i] - mean) * (row[i] - mean);
    float scale = rsqrtf(block_sum(squares) / width + 1e-5f);
    for (int i = threadIdx.x; i < width; i += blockDim.x) out[blockIdx.x * width + i] = (row[i] - mean) * scale * gains[i];
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int rows = size(60, 3000, 60000), width = 2048;
    DeviceArray<float> in(Rng(1).floats(rows * width)), gains(Rng(2).floats(width)), out(in.count);
    normalise<<<rows, 256>>>(width, in.ptr, gains.ptr, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
