// What two devices share and what they do not. No card recorded this: the right answers are from CUDA's documents.
#include "answers.h"

#define EXPECT(...) ((__VA_ARGS__) || (failures++, printf("line %d: %s\n", __LINE__, #__VA_ARGS__)))

__managed__ int counter = 1;
__device__ int private_counter = 10;
__global__ void count(int* seen) { *seen = counter++ * 100 + private_counter++; }

const char* CODE = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .attribute(.managed) .u32 total = 3;\n"
                   ".visible .entry k() { red.global.add.u32 [total], 1; }";
int failures, *seen;

int count_on(int device, size_t shared_bytes = 0) {
    cudaSetDevice(device), count<<<1, 1, shared_bytes>>>(seen);
    return cudaGetLastError() || cudaDeviceSynchronize() ? -1 : *seen;
}

void variables() {
    counter = 5;
    EXPECT(count_on(1) == 510 && count_on(0) == 610 && count_on(1) == 711 && counter == 8);
    cudaDeviceReset();
    EXPECT(count_on(1) == 810);
}

void attributes() {
    cudaSetDevice(0), cudaFuncSetAttribute(count, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
    EXPECT(count_on(0, 60000) > 0 && count_on(1, 60000) < 0);
}

void modules_and_libraries() {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    CUmodule module;
    CUfunction function;
    int* total;
    cudaSetDevice(0), cudaLibraryLoadData(&library, CODE, nullptr, nullptr, 0, nullptr, nullptr, 0);
    cudaLibraryGetKernel(&kernel, library, "k"), cudaLibraryGetManaged((void**)&total, nullptr, library, "total");
    CU(cuModuleLoadData)(&module, CODE), CU(cuModuleGetFunction)(&function, module, "k");
    for (int device = 0; device < 2; device++) {
        cudaSetDevice(device), cudaLaunchKernel(kernel, 1, 1, nullptr, 0, 0), cudaDeviceSynchronize();
        EXPECT(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr) == device * CUDA_ERROR_INVALID_HANDLE);
    }
    EXPECT(*total == 5);
}

void pools() {
    size_t before[2], after[2], total;
    cudaStream_t stream;
    void* block;
    for (int device = 0; device < 2; device++) cudaSetDevice(device), cudaMemGetInfo(before + device, &total);
    cudaStreamCreate(&stream), cudaSetDevice(0), cudaMallocAsync(&block, 64 << 20, stream);
    for (int device = 0; device < 2; device++) cudaSetDevice(device), cudaMemGetInfo(after + device, &total);
    EXPECT(before[0] == after[0] && before[1] - after[1] == 64 << 20);  // the stream says whose pool it is
}

int main() {
    cudaMallocManaged(&seen, 4);
    variables(), attributes(), modules_and_libraries(), pools();
    if (!failures) puts("ok");
}
