// Fills a matrix in mapped memory with a kernel, and squares it with cuBLAS.
// The argument is how many GiB of addresses to reserve first.
#include "answers.h"

__global__ void fill(float* matrix) { matrix[threadIdx.x] = threadIdx.x + 1; }

template <typename... Arguments>
int cublas(const char* name, Arguments... arguments) {
    return ((int (*)(Arguments...))dlsym(dlopen("libcublas.so.13", RTLD_NOW), name))(arguments...);
}

int main(int, char** arguments) {
    const size_t PAGE = 2 << 20, GIB = 1 << 30;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr unused, address;
    cudaFree(nullptr);
    CU(cuMemAddressReserve)(&unused, atoi(arguments[1]) * GIB, 0, 0, 0);
    CU(cuMemAddressReserve)(&address, GIB, 0, 0, 0);
    CU(cuMemCreate)(&memory, PAGE, &properties, 0), CU(cuMemMap)(address, PAGE, 0, memory, 0);
    CU(cuMemSetAccess)(address, PAGE, &access, 1);

    float *matrix = (float*)address, one = 1, zero = 0, square[4] = {};
    void *handle, *large;
    fill<<<1, 4>>>(matrix);
    cublas("cublasCreate_v2", &handle);
    cublas("cublasSgemm_v2", handle, 0, 0, 2, 2, 2, &one, matrix, 2, matrix, 2, &zero, matrix + 4, 2);
    cudaMemcpy(square, matrix + 4, sizeof square, cudaMemcpyDefault);
    printf("%g %g %g %g, status %d\n", square[0], square[1], square[2], square[3], cudaMalloc(&large, GIB));
}
