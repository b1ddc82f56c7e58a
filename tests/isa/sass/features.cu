// What machine code does differently from PTX: calls, jump tables, relocations, bank 0 and teams of lanes.
// Each check prints its name if a thread's answer is wrong.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>
#include <cuda/barrier>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;

#define EXPECT(condition) if (!(condition)) printf("thread %d: %s\n", threadIdx.x, #condition)

__device__ int numbers[4] = {10, 20, 30, 40};
__device__ int* second = numbers + 1;
__constant__ int primes[6] = {2, 3, 5, 7, 11, 13};
__constant__ int* third = numbers + 2;
__device__ const int* a_prime = primes + 4;
__managed__ int managed = 5;
struct __attribute__((packed)) Packed { char tag; int* pointer; };
__device__ Packed packed = {1, numbers + 3};
struct Wide { char first; double values[40]; short last; };

__global__ void variables(const __grid_constant__ Wide wide, int one) {
    EXPECT(*second + *third + *packed.pointer == 90);
    EXPECT(*a_prime == 11 && primes[threadIdx.x % 2 + 2 * one] == 5 + threadIdx.x % 2 * 2);
    const double* volatile in_parameters = wide.values;
    EXPECT(in_parameters[threadIdx.x % 40] == threadIdx.x % 40 && wide.values[39 * one] == 39);
    EXPECT(wide.first == -3 && wide.last == -300);
    EXPECT(__isGlobal(second) && __isConstant(a_prime) && !__isShared(second));
    extern __shared__ int dynamic[];
    __shared__ int fixed[5];
    unsigned size;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
    dynamic[threadIdx.x] = threadIdx.x, fixed[threadIdx.x % 5] = -1;
    EXPECT(__syncthreads_count(threadIdx.x % 4 == 0) == 16 && __syncthreads_and(one) && !__syncthreads_and(threadIdx.x));
    EXPECT(size == 256 && dynamic[63 - threadIdx.x] == 63 - threadIdx.x && fixed[one] == -1);
    atomicAdd(&managed, 1);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int twice(int n) { return 2 * n; }
__device__ __noinline__ void fill(int* out, int count) { for (int i = 0; i < count; ++i) out[i] = i * i; }
__device__ int (*functions[2])(int) = {fibonacci, twice};
struct Shape { __device__ virtual int corners() const { return 0; } };
struct Square : Shape { __device__ int corners() const override { return 4; } };

__device__ __noinline__ int dispatch(int n, int x) {
    switch (n) {
        case 0: return fibonacci(x);
        case 1: return twice(x) + numbers[0];
        case 2: return x / numbers[1];
        case 3: return twice(twice(x));
        case 4: return primes[x - 5];
        case 5: return __popc(x) + numbers[3];
        case 6: return -fibonacci(x - 1);
        default: return -1;
    }
}

__global__ void calls(int ten) {
    const int t = threadIdx.x, series[] = {0, 1, 1, 2, 3, 5, 8, 13}, cases[] = {55, 30, 0, 40, 13, 42, -34, -1};
    EXPECT(functions[t % 2](t % 8) == (t % 2 ? 2 * (t % 8) : series[t % 8]));
    EXPECT(dispatch(t % 8, ten) == cases[t % 8]);
    int squares[12];
    fill(squares, ten + 2);
    EXPECT(squares[t % 12] == t % 12 * (t % 12));
    Shape* volatile shape = t % 3 ? new Square : new Shape;
    EXPECT(shape->corners() == (t % 3 ? 4 : 0));
    delete shape;
}

__global__ void teams(int one) {
    const unsigned t = threadIdx.x, lane = t % 32, team = 0xffu * one << (lane & 24);
    EXPECT(__ballot_sync(team, lane % 2) == (team & 0xaaaaaaaa));
    EXPECT(__any_sync(team, lane == 9) == (lane / 8 == 1) && __all_sync(team, lane != 9) == (lane / 8 != 1));
    EXPECT(__match_any_sync(team, lane % 2) == (team & 0x55555555 << lane % 2));
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    EXPECT(cg::reduce(tile, t, cg::plus<unsigned>()) == (t & ~7) * 8 + 28);
    if (lane % 3) {
        auto active = cg::coalesced_threads();
        EXPECT(cg::reduce(active, 1, cg::plus<int>()) == active.size());
    }
    if (lane & one) {
        EXPECT(__shfl_xor_sync(~0u, twice(t), 1) == fibonacci(t % 8));
    } else {
        EXPECT(__shfl_xor_sync(~0u, fibonacci(t % 8 + 1), 1) == 2 * t + 2);
    }
}

__global__ void barriers(const int* source) {
    __shared__ int staged[64];
    __shared__ float total;
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, blockDim.x), total = 0;
    __syncthreads();
    for (int round = 0; round < 3; ++round) {
        cuda::memcpy_async(staged + threadIdx.x, source + (threadIdx.x + round) % 4, cuda::aligned_size_t<4>(4), barrier);
        barrier.arrive_and_wait();
        EXPECT(staged[63 - threadIdx.x] == 10 + (63 - threadIdx.x + round) % 4 * 10);
        barrier.arrive_and_wait();
    }
    float* volatile generic = &total;
    atomicAdd(generic, 0.5f);
    __syncthreads();
    EXPECT(total == 32);
}

#if __CUDA_ARCH_LIST__ >= 900
__global__ void __cluster_dims__(3, 2, 1) clusters() {
    __shared__ unsigned rank;
    auto cluster = cg::this_cluster();
    EXPECT(cluster.block_index().x == blockIdx.x % 3 && cluster.block_index().y == blockIdx.y % 2);
    EXPECT(cluster.num_blocks() == 6 && cg::this_grid().cluster_index().x == blockIdx.x / 3);
    rank = cluster.block_rank();
    cluster.sync();
    EXPECT(*cluster.map_shared_rank(&rank, threadIdx.x % 6) == threadIdx.x % 6);
    cluster.sync();
}
#endif

int main() {
    Wide wide = {-3, {}, -300};
    for (int i = 0; i < 40; ++i) wide.values[i] = i;
    void* source;
    cudaGetSymbolAddress(&source, numbers);
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    variables<<<2, 64, 256>>>(wide, 1);
    calls<<<1, 48>>>(10);
    teams<<<1, 64>>>(1);
    barriers<<<2, 64>>>(static_cast<int*>(source));
#if __CUDA_ARCH_LIST__ >= 900
    clusters<<<dim3(21, 2), 32>>>();
#endif
    const cudaError_t status = cudaDeviceSynchronize();
    printf("status %d, managed %d\n", status, managed);
}
