// Option prices: divisions and special functions over streamed data.
#include "../../workloads/programs/workload.h"

__global__ void price(int n, const float* spot, const float* strike, float* call, float* put) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float s = 30 + 10 * spot[i], k = 30 + 10 * strike[i], years = 1.5f + spot[i] * strike[i], spread = 0.3f * sqrtf(years);
    float d1 = (logf(s / k) + 0.065f * years) / spread, d2 = d1 - spread, discounted = k * expf(-0.02f * years);
    call[i] = s * normcdff(d1) - discounted * normcdff(d2);
    put[i] = call[i] + discounted - s;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int n = size(40000, 1500000, 30000000);
    DeviceArray<float> spot(Rng(1).floats(n)), strike(Rng(2).floats(n)), call(n), put(n);
    price<<<ceil_div(n, 128), 128>>>(n, spot.ptr, strike.ptr, call.ptr, put.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
