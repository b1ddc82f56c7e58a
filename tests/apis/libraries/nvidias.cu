// Uses whichever of NVIDIA's libraries is named by a -D option, and prints what it computed.
#include <cstdio>

static void print(int status, const float *device) {
    float host[4];
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDefault);
    printf("%d: %g %g %g %g\n", status, host[0], host[1], host[2], host[3]);
}

#if defined(CURAND)
#include <curand.h>
static void compute(float *data) {
    for (curandRngType_t kind : {CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_PHILOX4_32_10}) {
        curandGenerator_t generator;
        curandCreateGenerator(&generator, kind);
        curandSetPseudoRandomGeneratorSeed(generator, 5);
        print(curandGenerateNormal(generator, data, 4, 0, 1), data);
        curandSetGeneratorOrdering(generator, CURAND_ORDERING_PSEUDO_LEGACY);
        print(curandGenerateUniform(generator, data, 4), data);
    }
}
#elif defined(CUBLAS)
#include <cublas_v2.h>
static void compute(float *data) {
    cublasHandle_t handle;
    float one = 1, zero = 0;
    cublasCreate(&handle);
    print(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, data, 2, data, 2, &zero, data + 4, 2), data + 4);
}
#else
#include <cufft.h>
static void compute(float *data) {
    cufftHandle plan;
    cufftPlan1d(&plan, 2, CUFFT_C2C, 1);
    print(cufftExecC2C(plan, (cufftComplex *)data, (cufftComplex *)data, CUFFT_FORWARD), data);
}
#endif

int main() {
    float numbers[8] = {1, 2, 3, 4}, *data;
    cudaMalloc(&data, sizeof numbers);
    cudaMemcpy(data, numbers, sizeof numbers, cudaMemcpyDefault);
    compute(data);
}
