// Turns an image with bilinear texture fetches.
#include "../../workloads/programs/workload.h"

__global__ void rotate(int side, cudaTextureObject_t image, float* out) {
    int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    float x = float(column) / side - 0.5f, y = float(row) / side - 0.5f, sum = 0;
    for (int sample = 0; sample < 4; ++sample) sum += tex2D<float>(image, 0.8f * x - 0.6f * y + sample * 0.002f, 0.6f * x + 0.8f * y);
    out[row * side + column] = sum;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int side = size(256, 1024, 8192);
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    CHECK(cudaMallocArray(&resource.res.array.array, &format, side, side));
    CHECK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, Rng(1).floats(side * side).data(), 4 * side, 4 * side, side, cudaMemcpyHostToDevice));
    cudaTextureDesc sampling = {{cudaAddressModeWrap, cudaAddressModeWrap}, cudaFilterModeLinear};
    sampling.normalizedCoords = true;
    cudaTextureObject_t image;
    CHECK(cudaCreateTextureObject(&image, &resource, &sampling, nullptr));
    DeviceArray<float> out(side * side);
    rotate<<<dim3(side / 16, side / 16), dim3(16, 16)>>>(side, image, out.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
