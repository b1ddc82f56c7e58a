// Real bugs that look like what the checker lets pass, and overruns that end up closer to another allocation.
#include "cases.h"

CASE(race_on_a_used_word, 1, 64) {
    __shared__ __align__(16) int row[4];
    if (T < 4) row[T] = in[T];
    __syncthreads();
    if (T == 32) row[2] = 5;  // FINDS race_on_a_used_word: shared-race
    out[T] = row[0] + row[2] + row[3];
}

__global__ void word_used_on_one_path(int4* quads, int* out, int rounds) {
    int4 quad = quads[0];  // FINDS word_used_on_one_path: out-of-bounds
    out[T] = quad.x + quad.y + quad.z;
    for (int round = 0; round < rounds; ++round) atomicAdd(out, quad.w);
}
HOST_CASE(word_used_on_one_path) { word_used_on_one_path<<<1, 1>>>((int4*)allocate(3), out, 2); }

__global__ void exchange_that_is_read(int* fresh, int* out) {
    out[T] = atomicExch(&fresh[T], 1);  // FINDS exchange_that_is_read: uninitialised
}
HOST_CASE(exchange_that_is_read) { exchange_that_is_read<<<1, 32>>>(allocate(32, false), out); }

__global__ void dropped_sum(int* fresh) {
    atomicAdd(&fresh[T], 1);  // FINDS dropped_sum: uninitialised
}
HOST_CASE(dropped_sum) { dropped_sum<<<1, 32>>>(allocate(32, false)); }

// The allocations of 1,000 bytes and 1,024 bytes have 4,120 between them.
#define STRAYS(name, ...)                                                       \
    int *lower = allocate(250), *upper = allocate(256), **table = allocate<int*>(1); \
    cudaMemcpy(table, &lower, sizeof lower, cudaMemcpyHostToDevice);            \
    name<<<1, 1>>>(__VA_ARGS__)

__device__ int sum_of_column(const int* first, int step) {
    int sum = 0;
#pragma unroll
    for (int row = 0; row < 20; ++row) sum += first[row * step];
    return sum;
}
__global__ void walks_up(int* lower, int* upper, int step) { *upper = sum_of_column(lower, step); }
HOST_CASE(walks_up) { STRAYS(walks_up, lower, upper, 64); }

__global__ void walks_down(int* lower, int* upper, int step) { *lower = sum_of_column(upper, step); }
HOST_CASE(walks_down) { STRAYS(walks_down, lower, upper, -64); }

__global__ void walks_up_from_a_table(int** table, int* upper, int step) { *upper = sum_of_column(*table, step); }
HOST_CASE(walks_up_from_a_table) { STRAYS(walks_up_from_a_table, table, upper, 64); }

__global__ void jumps_up(int* lower, int* upper, int index) { lower[index] = *upper; }
HOST_CASE(jumps_up) { STRAYS(jumps_up, lower, upper, 1250); }

__global__ void jumps_down(int* lower, int* upper, int index) { upper[index] = *lower; }
HOST_CASE(jumps_down) { STRAYS(jumps_down, lower, upper, -1000); }

__global__ void jumps_into_freed_memory(int* lower, int index) { lower[index] = 1; }
HOST_CASE(jumps_into_freed_memory) {
    int *lower = allocate(250), *upper = allocate(256);
    cudaFree(upper);
    jumps_into_freed_memory<<<1, 1>>>(lower, upper - lower);
}
