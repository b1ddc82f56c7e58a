// Mbarriers, tensor maps and tensor copies.
#pragma once
#include <cuda.h>
#include <cudaTypedefs.h>

#include "../../workloads/programs/workload.h"

__device__ inline unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

struct Barrier {
    uint64_t word;
    __device__ void start(int count) { asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;" ::"r"(in_shared(this)), "r"(count) : "memory"); }
    __device__ void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(in_shared(this)) : "memory"); }
    __device__ void expect(int bytes) { asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(this)), "r"(bytes) : "memory"); }
    __device__ void wait(int parity) {
        asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(in_shared(this)), "r"(parity) : "memory");
    }
};

__device__ inline void load_tile(void* to, const CUtensorMap& map, int x, int y, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(in_shared(to)), "l"(&map), "r"(x), "r"(y), "r"(in_shared(&barrier)) : "memory");
}

__device__ inline void store_tile(const CUtensorMap& map, int x, int y, const void* from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(&map), "r"(x), "r"(y), "r"(in_shared(from)) : "memory");
}

template <typename T>
CUtensorMap tensor_map(T* matrix, cuuint64_t width, cuuint64_t height, cuuint32_t box_width, cuuint32_t box_height, bool swizzled = false) {
    PFN_cuTensorMapEncodeTiled_v12000 encode;
    CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault));
    const cuuint64_t sizes[] = {width, height}, pitch = width * sizeof(T);
    const cuuint32_t box[] = {box_width, box_height}, steps[] = {1, 1};
    CUtensorMap map;
    CHECK(cudaError_t(encode(&map, sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, matrix, sizes, &pitch, box,
                             steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
                             CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
    return map;
}
