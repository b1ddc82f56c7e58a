// Built once for each UNIT. Every name but the entry point is the same in all of them.
#include <cstdio>

static __device__ int in_global[2] = {UNIT, 2 * UNIT};
static __device__ int *points_to_global = &in_global[1];
static __constant__ int in_constant = 10 * UNIT;
static __managed__ int in_managed = 100 * UNIT;

static __device__ __noinline__ int own_thousands(int count) { return 1000 * UNIT * count; }

static __global__ void add_up(int *total) {
    in_managed += 100;
    *total = *points_to_global + in_constant + in_managed + own_thousands(blockDim.x);
}

#define JOIN(a, b) a##b
#define ENTRY(number) JOIN(unit, number)

extern "C" void ENTRY(UNIT)() {
    int before = in_managed, total = 0, *on_device;
    cudaMalloc(&on_device, sizeof total);
    add_up<<<1, 1>>>(on_device);
    int status = cudaMemcpy(&total, on_device, sizeof total, cudaMemcpyDeviceToHost);
    printf("unit %d: status %d, managed %d then %d, total %d\n", UNIT, status, before, in_managed, total);
    cudaFree(on_device);
}
