// Nothing here is an error. A comment "// WARNS case: kind" marks a race that the program means.
#include <mma.h>

#include "cases.h"

CASE(lanes_with_syncwarp, 2, 64) {
    __shared__ int tile[64];
    for (int round = 0; round < 3 + zero; ++round) {
        tile[T] = in[T + round];
        __syncwarp();
        out[G] += tile[T ^ 1];
        __syncwarp();
    }
}
CASE(tiles_of_eight_lanes, 1, 64) {
    __shared__ int tile[64];
    auto team = cg::tiled_partition<8>(cg::this_thread_block());
    for (int round = 0; round <= T / 8 + zero; ++round) {
        tile[T] = in[T + round];
        team.sync();
        out[T] += tile[T ^ 7] + team.shfl(round, 3);
        team.sync();
    }
}
CASE(syncwarp_in_both_branches, 1, 32) {
    __shared__ int tile[32];
    if (in[T] % 2) {
        tile[T] = 1;
        __syncwarp();
        out[T] = tile[T ^ 1];
    } else {
        tile[T] = in[T + 5];
        __syncwarp();
        atomicAdd(&out[T], tile[T ^ 3]);
    }
}
CASE(tiles_of_several_warps, 1, 128) {
    auto team = cg::tiled_partition<64>(cg::this_thread_block());
    out[T] = team.shfl(in[T], 40);
}
CASE(early_return, 1, 96) {
    __shared__ int tile[96];
    tile[T] = in[T];
    if (T >= 40) {
        if (T % 2) atomicAdd(&out[T], 7);
        return;
    }
    __syncthreads();
    out[T] = tile[T + 40];
}
CASE(bytes_side_by_side, 2, 64) {
    __shared__ char letters[64];
    letters[T] = in[T];
    ((char*)out)[G] = letters[T];
}
CASE(producer_and_consumer, 1, 64) {
    __shared__ int tile[32];
    if (T < 32) {
        tile[T] = in[T];
        asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[T] = tile[63 - T];
    }
}
CASE(last_block_with_fence, 200, 64) {
    __shared__ bool is_last;
    if (T == 0) {
        out[1 + blockIdx.x] = in[blockIdx.x];
        __threadfence();
        is_last = atomicAdd(out, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last) out[1024 + T] = out[1 + T] + out[100 + T];  // WARNS last_block_with_fence: flag
}
CASE(release_and_acquire, 2, 64) {
    cuda::atomic_ref<int, cuda::thread_scope_device> ready(out[0]);
    if (blockIdx.x == 1) {
        out[1 + T] = in[T];
        __syncthreads();
        if (T == 0) ready.store(1, cuda::memory_order_release);
    } else {
        while (!ready.load(cuda::memory_order_acquire)) {}
        out[100 + T] = out[64 - T];
    }
}
CASE(lock_in_shared_memory, 2, 64) {
    __shared__ int lock, total;
    if (T == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    total += in[T];
    __threadfence_block();
    *(volatile int*)&lock = 0;
    __syncthreads();
    out[G] = total;
}
CASE(float_atomics_in_shared_memory, 2, 128) {
    __shared__ float sums[4];
    if (T < 4) sums[T] = 0;
    __syncthreads();
    atomicAdd(&sums[T % 4], in[T]);
    __syncthreads();
    out[G] = sums[T % 4];
}
CASE(exchange_in_cluster, 4, 64, __cluster_dims__(2)) {
    __shared__ int tile[64];
    cg::cluster_group cluster = cg::this_cluster();
    for (int round = 0; round < 3 + zero; ++round) {
        tile[T] = in[G + round];
        cluster.sync();
        out[G] += cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[63 - T];
        cluster.sync();
    }
}
CASE(copies_on_a_barrier, 2, 64) {
    __shared__ alignas(16) int bulk[64], small[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (T == 0) init(&barrier, 64);
    __syncthreads();
    for (int round = 0; round < 3 + zero; ++round) {
        if (T == 0) cuda::memcpy_async(bulk, in + 64 * round, cuda::aligned_size_t<16>(sizeof bulk), barrier);
        cuda::memcpy_async(&small[T], &in[T + round], cuda::aligned_size_t<4>(4), barrier);
        barrier.arrive_and_wait();
        out[G] += bulk[63 - T] + small[63 - T];
        barrier.arrive_and_wait();
    }
}
CASE(fragments_side_by_side, 1, 64) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) float tile[16][32];
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, T / 32);
    store_matrix_sync(&tile[0][T / 32 * 16], sums, 32, mem_row_major);
    __syncthreads();
    out[T] = tile[T / 32][T % 32];
}

__device__ __noinline__ int depth_sum(const int* outer, int depth) {
    int own[4] = {depth, outer[depth % 4], 2, 3};
    return depth ? depth_sum(own, depth - 1) + own[depth % 4] : own[1];
}
CASE(recursion_and_heap, 1, 32) {
    int* block = (int*)malloc(16);
    memcpy(block, in, 16);
    out[T] = depth_sum(block, T % 5);
    free(block);
}

CASE(same_value, 4, 64) {
    if (in[G] % 3 == 0) out[0] = 1;  // WARNS same_value: same-value
}
CASE(monotonic_flag, 4, 64) {
    if (out[zero]) return;
    if (in[G] > 100) out[0] = 1;  // WARNS monotonic_flag: flag
}
CASE(look_before_atomic, 4, 64) {
    if (in[G] > out[zero]) atomicMax(out, in[G]);  // WARNS look_before_atomic: flag
}

CASE(flag_between_fences, 2, 64) {
    if (blockIdx.x == 0) out[32 + T] = in[T];
    __syncthreads();
    if (G == 0) {
        __threadfence();
        *(volatile int*)out = 1;
    } else if (G == 64) {
        while (!*(volatile int*)out) {}
        __threadfence();
    }
    __syncthreads();
    if (blockIdx.x == 1) out[128 + T] = out[32 + T];
}
CASE(unwritten_shared_is_dropped, 2, 64) {
    __shared__ int tile[64];
    const int count = 41 + zero;
    if (T < count) tile[T] = in[G];
    __syncthreads();
    int sum = *(volatile int*)&tile[T];
    for (int step = 1; step < 32; step *= 2) {
        int before = __shfl_up_sync(~0u, sum, step);
        sum += T % 32 >= step ? before : 0;
    }
    __syncthreads();
    tile[63 - T] = sum;
    __syncthreads();
    int next = *(volatile int*)&tile[(62 - T) & 63];
    if (T < count) out[G] = T + 1 < count && next > sum ? next : sum;
}
CASE(sum_over_half_a_warp, 1, 16) {
    int sum = in[T];
    for (int step = 8; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (T == 0) out[0] = sum;
}
CASE(whole_warps_return_in_a_loop, 1, 96) {
    for (int round = 0; round < 3 + zero; ++round) {
        out[T] += in[round];
        if (T / 32 == round) return;
        __syncthreads();
    }
}
CASE(lock_with_one_fence, 4, 1) {
    while (atomicCAS(out, 0, 1)) {}
    out[1] += 1;  // WARNS lock_with_one_fence: flag
    __threadfence();
    atomicExch(out, 0);
}
CASE(padding_through_shared_memory, 1, 32) {
    struct Pair {
        char key;
        int value;
    };
    __shared__ Pair pairs[32];
    pairs[T].key = T, pairs[T].value = in[T];
    __syncthreads();
    out[T] = ((volatile int*)pairs)[63 - T];  // WARNS padding_through_shared_memory: uninitialised
}

__global__ void scratch_read_past_its_end(int* scratch, int* out, int count) {
    if (T < count) scratch[T] = T;
    __syncthreads();
    int next = scratch[T + 1];  // WARNS scratch_read_past_its_end: uninitialised
    out[T] = next * (T + 1 < count) + (next & count >> 8);
}
HOST_CASE(scratch_read_past_its_end) { scratch_read_past_its_end<<<1, 32>>>(allocate(64, false), out, 20); }

// ptxas reads each row with one 16-byte load, and the word that it does not need is being written.
template <int UNUSED> __device__ int beside_a_store(int* in, bool is_guarded) {
    __shared__ __align__(16) int row[4];
    if (T < 4) row[T] = in[T];
    __syncthreads();
    if (T == 32) row[UNUSED] = 5;
    int sum = 0;
    if (!is_guarded || T < 3) sum = row[(UNUSED + 1) % 4] + row[(UNUSED + 2) % 4] + row[(UNUSED + 3) % 4];
    return __shfl_xor_sync(~0u, sum, 1);
}
CASE(widened_shared_loads, 1, 64) {
    out[T] = beside_a_store<0>(in, false) + beside_a_store<1>(in, true) + beside_a_store<2>(in, false) +
             beside_a_store<3>(in, true);
}

// The fourth element is past the end of one allocation, unwritten in the next, and being written in the last.
template <class Element> __device__ int sum_of_three(const void* start) {
    auto elements = (const Element*)__builtin_assume_aligned(start, 16);
    return elements[0] + elements[1] + elements[2];
}
__global__ void widened_global_loads(int* words, short* halves, unsigned char* bytes, int* out) {
    out[T] = sum_of_three<int>(words) + sum_of_three<short>(halves) + sum_of_three<unsigned char>(bytes);
    if (T == 40) bytes[3] = 1;
}
HOST_CASE(widened_global_loads) {
    short* halves = allocate<short>(4, false);
    cudaMemset(halves, 0, 3 * sizeof(short));
    widened_global_loads<<<1, 64>>>(allocate(3), halves, allocate<unsigned char>(4), out);
}

__global__ void exchanges_as_stores(unsigned long long* fresh, int* out) {
    __shared__ int tile[32];
    atomicExch(&fresh[T], 1);
    atomicExch((float*)&fresh[32 + T], 2.f);
    atomicExch(&tile[T], 3);
    out[T] = atomicExch(&tile[T], 4) + fresh[T] + *(float*)&fresh[32 + T];
}
HOST_CASE(exchanges_as_stores) { exchanges_as_stores<<<1, 32>>>(allocate<unsigned long long>(64, false), out); }
