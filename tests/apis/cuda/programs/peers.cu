// The first device writes to the second's memory. The arguments say what memory, and whether it has been given access.
#include "answers.h"

__global__ void set(int* out) { *out = 7; }

int* mapped(bool for_both) {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 1}};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;
    size_t size = 2 << 20;
    CU(cuMemCreate)(&memory, size, &properties, 0), CU(cuMemAddressReserve)(&address, size, 0, 0, 0);
    CU(cuMemMap)(address, size, 0, memory, 0);
    for (int device = !for_both; device < 2; device++) {
        CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CU(cuMemSetAccess)(address, size, &access, 1);
    }
    return (int*)address;
}

int main(int, char** arguments) {
    auto is = [&](int place, const char* word) { return !strcmp(arguments[place], word); };
    int *own, *theirs, value = 0;
    cudaMalloc(&own, 4);
    cudaSetDevice(1);
    if (is(1, "plain")) cudaMalloc(&theirs, 4);
    if (is(1, "managed")) cudaMallocManaged(&theirs, 4);
    if (is(1, "mapped")) theirs = mapped(is(2, "granted"));
    if (is(1, "pooled")) cudaMallocAsync(&theirs, 4, nullptr);
    if (is(1, "pooled") && is(2, "granted")) {
        cudaMemPool_t pool;
        cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
        cudaDeviceGetMemPool(&pool, 1), cudaMemPoolSetAccess(pool, &access, 1);
    }
    set<<<1, 1>>>(theirs), cudaMemsetAsync(theirs, 0, 4);
    int at_home = cudaDeviceSynchronize();
    cudaSetDevice(0);
    if (is(2, "peer") || is(2, "former-peer")) cudaDeviceEnablePeerAccess(1, 0);
    if (is(2, "former-peer")) set<<<1, 1>>>(theirs), cudaDeviceDisablePeerAccess(1), at_home += cudaDeviceSynchronize();
    set<<<1, 1>>>(theirs);
    int status = cudaMemcpy(&value, theirs, 4, cudaMemcpyDefault);
    printf("%d %d %d\n", at_home, status, value);
}
