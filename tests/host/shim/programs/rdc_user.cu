#include <cstdio>

extern __device__ int shared_counter;
extern __constant__ int factors[2];
extern __device__ int (*chosen)(int);
__device__ int scaled(int value);
__global__ void defined_elsewhere();

template <int N> __device__ int weak_counter = N;
static __device__ __noinline__ int helper(int value) { return value + 1; }

__global__ void user() {
    weak_counter<5> += 1;
    printf("user %d %d %d\n", scaled(helper(threadIdx.x)) + factors[0], shared_counter++, chosen(2));
}

int main() {
    user<<<1, 1>>>();
    defined_elsewhere<<<1, 1>>>();
    int counter, status = cudaMemcpyFromSymbol(&counter, shared_counter, sizeof counter);
    printf("status %d, counter %d\n", status, counter);
}
