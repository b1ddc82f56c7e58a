#include <cstdio>

__device__ int shared_counter = 40;
__constant__ int factors[2] = {3, 7};
template <int N> __device__ int weak_counter = N;
static __device__ __noinline__ int helper(int value) { return value + 10; }

__device__ int scaled(int value) { return helper(value) * factors[1]; }
__device__ int (*chosen)(int) = scaled;

__global__ void defined_elsewhere() { printf("provider %d %d\n", shared_counter++, weak_counter<5>); }
