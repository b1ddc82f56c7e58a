// Kernels that use memory with and without the right to.
// A fault ends a process's use of the GPU, so each question has a process of its own.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "answers.h"

enum Use { READ, STORE, WIDE_STORE, ATOMIC, BULK_STORE, USES };
const char* const USE_NAMES[] = {"read", "store", "wide store", "atomic", "bulk store"};
const size_t PAGE = 2 << 20;

__global__ void touch(int* cells, Use use, int* seen) {
    __shared__ alignas(16) int tile[4];
    if (use == READ) *seen = cells[0];
    if (use == STORE) cells[threadIdx.x] = 1;
    if (use == WIDE_STORE) ((int4*)cells)[threadIdx.x] = {1, 2, 3, 4};
    if (use == ATOMIC) atomicAdd(cells, 1);
    if (use == BULK_STORE && threadIdx.x == 0)
        asm volatile(
            "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;"
            "cp.async.bulk.wait_group 0;" ::"l"(cells), "r"((unsigned)__cvta_generic_to_shared(tile)) : "memory");
}

int* registered_read_only() {
    int *cells = (int*)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *seen_at;
    cells[0] = 7;
    printf(" %d", cudaHostRegister(cells, 4096, cudaHostRegisterReadOnly));
    printf(" %d", cudaHostGetDevicePointer(&seen_at, cells, 0));
    return seen_at;
}

// The second of two neighbouring mappings, the first of which stays writable.
template <int FLAGS> int* mapped() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr start;
    CU(cuMemAddressReserve)(&start, 2 * PAGE, 0, 0, 0);
    for (size_t offset = 0; offset < 2 * PAGE; offset += PAGE)
        CU(cuMemCreate)(&memory, PAGE, &properties, 0), CU(cuMemMap)(start + offset, PAGE, 0, memory, 0);
    CU(cuMemSetAccess)(start, 2 * PAGE, &access, 1);
    int *cells = (int*)(start + PAGE), value = 7, attribute = -1;
    cudaMemcpy(cells, &value, 4, cudaMemcpyDefault), cudaDeviceSynchronize();
    unsigned long long flags = 9;
    access.flags = CUmemAccess_flags(FLAGS);
    printf(" %d", CU(cuMemSetAccess)(start + PAGE, PAGE, &access, 1));
    CU(cuMemGetAccess)(&flags, &access.location, start + PAGE);
    CU(cuPointerGetAttribute)(&attribute, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, start + PAGE);
    printf(" %llu %d %d", flags, attribute, cudaMemcpy(&value, cells, 4, cudaMemcpyDefault));
    printf(" %d", cudaMemcpy(cells, &value, 4, cudaMemcpyDefault));
    printf(" %d", cudaMemset(cells + 1, 0, 4));
    printf(" %d", cudaMemset(cells - 1, 0, 8));
    return cells;
}

// A negative FLAGS leaves the pool's access as it was made.
template <cudaMemLocationType PLACE, int FLAGS> int* pooled() {
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {}, {PLACE, 0}};
    cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlags(FLAGS)};
    cudaMemPool_t pool;
    int *cells, value = 7;
    cudaMemPoolCreate(&pool, &properties);
    if (FLAGS >= 0) printf(" %d", cudaMemPoolSetAccess(pool, &access, 1));
    cudaMemPoolGetAccess(&access.flags, pool, &access.location);
    printf(" %d %d", access.flags, cudaMallocFromPoolAsync(&cells, 4096, pool, 0));
    cudaDeviceSynchronize();
    PLACE == cudaMemLocationTypeDevice ? cudaMemcpy(cells, &value, 4, cudaMemcpyDefault) : *cells = value;
    return cells;
}

void ask(const char* label, int* (*make)(), int uses) {
    for (int use = READ; use < uses; use++) {
        if (fork()) {
            wait(nullptr);
            continue;
        }
        printf("%s, %s:", label, USE_NAMES[use]);
        int* seen;
        cudaMallocHost(&seen, 4), *seen = 0;
        touch<<<1, 32>>>(make(), Use(use), seen);
        int status = cudaDeviceSynchronize();
        printf(", then %d %d\n", status, status ? 0 : *seen);
        exit(0);
    }
}

int main() {
    ask("registered read-only", registered_read_only, 2);
    ask("mapped read-only", mapped<1>, USES);
    ask("mapped without access", mapped<0>, 1);
    ask("host pool", pooled<cudaMemLocationTypeHostNuma, -1>, 1);
    ask("host pool, read-only", pooled<cudaMemLocationTypeHostNuma, 1>, 2);
    ask("host pool, writable", pooled<cudaMemLocationTypeHostNuma, 3>, 2);
    ask("pool of any host node", pooled<cudaMemLocationTypeHost, -1>, 1);
    ask("own pool, read-only", pooled<cudaMemLocationTypeDevice, 1>, 2);
}
