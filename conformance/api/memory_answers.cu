// Virtual, managed and host memory, and questions about addresses.
#include <sys/mman.h>

#include "topics.h"

__device__ int variable;
__managed__ int shared_variable;
__global__ void store(int* to, int value) { *to = value; }

constexpr size_t PAGE = 2 * MiB;
CUdeviceptr address, another;
CUmemGenericAllocationHandle handle;
void* pointer;
size_t size;
unsigned flags;
int number;

CUmemAllocationProp described(int type = 1, int location = 1, int id = 0, int handles = 0) {
    return {(CUmemAllocationType)type, (CUmemAllocationHandleType)handles, {(CUmemLocationType)location, id}};
}
int create(CUmemAllocationProp asked, size_t bytes = PAGE, int flags = 0) { return CU(cuMemCreate)(&handle, bytes, &asked, flags); }
int granularity(CUmemAllocationProp asked, int option) { return CU(cuMemGetAllocationGranularity)(&size, &asked, (CUmemAllocationGranularity_flags)option); }
int reserve(size_t bytes, size_t alignment = 0, CUdeviceptr at = 0, int flags = 0) { return CU(cuMemAddressReserve)(&address, bytes, alignment, at, flags); }
int grant(CUdeviceptr at, size_t bytes, int rights, int location = 1, int id = 0) {
    CUmemAccessDesc access = {{(CUmemLocationType)location, id}, (CUmemAccess_flags)rights};
    return CU(cuMemSetAccess)(at, bytes, &access, 1);
}
int rights(CUdeviceptr at, int location = 1, int id = 0) {
    CUmemLocation where = {(CUmemLocationType)location, id};
    return CU(cuMemGetAccess)((unsigned long long*)&size, &where, at);
}

void reservations() {
    cudaFree(nullptr);
    SHOW(reserve(0));
    SHOW(reserve(4096));
    SHOW(reserve(PAGE + 65536));
    SHOW(reserve(PAGE, 3));
    SHOW(reserve(PAGE, 4096));
    SHOW(reserve(PAGE, 0, 0, 1));
    SHOW(reserve(PAGE, 0, 4097));
    SHOW(reserve(PAGE, 0, 4096));
    GIVES(address % GiB, reserve(PAGE, GiB));
    SHOW(CU(cuMemAddressFree)(address, 2 * PAGE));
    SHOW(CU(cuMemAddressFree)(0, 0));
    reserve(GiB), another = address, CU(cuMemAddressFree)(address, GiB);
    GIVES(address - another, reserve(32 * PAGE, 0, another + 32 * PAGE));
    GIVES(address - another, reserve(32 * PAGE, 0, another + 64 * PAGE));
    GIVES(address == another + 64 * PAGE, reserve(32 * PAGE, 0, another + 64 * PAGE));
    create(described(), 2 * PAGE);
    SHOW(CU(cuMemMap)(another + 63 * PAGE, 2 * PAGE, 0, handle, 0));
    int count = 0;
    while (count < 64 && !reserve(90 * GiB)) count++;
    SHOW(count);
    SHOW(reserve(4096 * GiB));
    SHOW(CU(cuMemMap)(address + 4000 * GiB, 2 * PAGE, 0, handle, 0));
    SHOW(grant(address + 4000 * GiB, 2 * PAGE, 3));
    store<<<1, 1>>>((int*)(address + 4000 * GiB), 7);
    GIVES(number, cudaMemcpy(&number, (void*)(address + 4000 * GiB), 4, cudaMemcpyDefault));
    SHOW(reserve(size_t(1) << 50));
}

void mappings() {
    cudaFree(nullptr);
    EACH(int, option, 0, 1, 2) GIVES(size, granularity(described(), option));
    for (CUmemAllocationProp asked : {described(0), described(2), described(1, 0), described(1, 1, 99), 
                                      described(1, 4), described(1, 9), described(1, 1, 0, 1), described(1, 1, 0, 2)}) {
        printf("type %d, location %d, %d, handles %d:\n", asked.type, asked.location.type, asked.location.id, asked.requestedHandleTypes);
        SHOW(create(asked));
    }
    CUmemAllocationProp asked = described(), found;
    SHOW(create(asked, PAGE, 1));
    SHOW(create(asked, 0));
    SHOW(create(asked, 500 * GiB));
    SHOW((asked.allocFlags.compressionType = 5, create(asked)));
    GIVES(found.requestedHandleTypes, (create(described(1, 1, 0, 1)), CU(cuMemGetAllocationPropertiesFromHandle)(&found, handle)));
    create(described(), 2 * PAGE), reserve(8 * PAGE);
    SHOW(CU(cuMemMap)(address, 2 * PAGE, 0, handle, 1));
    SHOW(CU(cuMemMap)(address, PAGE, PAGE, handle, 0));
    SHOW(CU(cuMemMap)(address + 4 * PAGE, PAGE, 0, handle, 0));
    SHOW(CU(cuMemMap)(address, 3 * PAGE, 0, handle, 0));
    SHOW(CU(cuMemMap)(address, 2 * PAGE, 0, handle, 0));
    GIVES(size, rights(address));
    SHOW(cudaMemset((void*)address, 0, 4));
    SHOW(cudaMemcpy(&number, (void*)address, 4, cudaMemcpyDeviceToHost));
    SHOW(grant(address, PAGE, 3));
    SHOW(grant(address, 3 * PAGE, 3));
    SHOW(grant(address, 2 * PAGE, 2));
    SHOW(grant(address, 2 * PAGE, 3, 0));
    SHOW(grant(address, 2 * PAGE, 3, 1, 99));
    SHOW(grant(address, 2 * PAGE, 3, 2));
    SHOW(CU(cuMemSetAccess)(address, 2 * PAGE, nullptr, 0));
    SHOW(grant(address, 2 * PAGE, 3));
    GIVES(size, rights(address + 5));
    GIVES(size, rights(address + 2 * PAGE));
    GIVES(size, rights(address, 1, 99));
    GIVES(size, (cudaMalloc(&pointer, 4), rights((CUdeviceptr)pointer)));
    SHOW(cudaFree((void*)address));
    SHOW(CU(cuMemUnmap)(address, PAGE));
    SHOW(CU(cuMemUnmap)(address + 6 * PAGE, PAGE));
    SHOW(CU(cuMemUnmap)(address, 3 * PAGE));
    SHOW(CU(cuMemRelease)(0));
}

void host_memory() {
    char* pages = (char*)mmap(nullptr, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void* device;
    cudaMalloc(&device, 4);
    EACH(unsigned, asked, 0, 1, 2, 4, 7, 8) {
        GIVES(flags, cudaHostAlloc(&pointer, 4, asked) ?: cudaHostGetFlags(&flags, pointer));
        GIVES(flags, CU(cuMemHostAlloc)(&pointer, 4, asked) ?: CU(cuMemHostGetFlags)(&flags, pointer));
    }
    EACH(unsigned, asked, 0, 1, 2, 3, 4, 8, 16) {
        GIVES(flags, cudaHostRegister(pages, 4096, asked) ?: cudaHostGetFlags(&flags, pages));
        cudaHostUnregister(pages);
    }
    SHOW((cudaHostRegister(pages, 4096, cudaHostRegisterReadOnly), cudaMemcpy(pages, device, 4, cudaMemcpyDefault)));
    SHOW(cudaMemset(pages, 0, 4));
    SHOW(cudaFreeHost(pages));
    cudaHostUnregister(pages), mprotect(pages, 4096, PROT_READ), mprotect(pages + 2 * 4096, 4096, PROT_NONE);
    SHOW(cudaHostRegister(pages, 4096, 0));
    SHOW(cudaHostRegister(pages, 4096, cudaHostRegisterReadOnly));
    SHOW(cudaHostRegister(pages + 4096, 3 * 4096, 0));
    SHOW(cudaHostRegister(device, 4, 0));
    SHOW(cudaHostUnregister(nullptr));
    SHOW(cudaHostUnregister(device));
    SHOW((cudaMallocHost(&pointer, 4), cudaHostUnregister(pointer)));
    SHOW((cudaMallocManaged(&pointer, 4), cudaHostGetFlags(&flags, pointer)));
    SHOW(cudaHostGetDevicePointer(&device, pointer, 0));
    SHOW(cudaHostRegister(pointer, 4, 0));
    SHOW(cudaFreeHost(pointer));
    GIVES(size, cudaMallocPitch(&pointer, &size, 0, 4));
    GIVES(size, cudaMallocPitch(&pointer, &size, 4, 0));
    GIVES(size, cudaMallocPitch(&pointer, &size, 4 * GiB, 1));
    SHOW(CU(cuMemAllocPitch)(&address, &size, 0, 4, 4));
    SHOW(CU(cuMemAllocPitch)(&address, &size, 4, 4, 2));
    cudaIpcMemHandle_t exported;
    cudaMalloc(&device, 4), cudaIpcGetMemHandle(&exported, device);
    EACH(unsigned, asked, 0, 1, 2) SHOW(cudaIpcOpenMemHandle(&pointer, exported, asked));
}

char* managed;
int advise(size_t offset, size_t bytes, int advice, int location = 1, int id = 0) {
    return cudaMemAdvise(managed + offset, bytes, (cudaMemoryAdvise)advice, {(cudaMemLocationType)location, id});
}
int range(size_t offset, size_t bytes, int which, size_t room = 4) {
    static int values[4];
    int status = cudaMemRangeGetAttribute(values, room, (cudaMemRangeAttribute)which, managed + offset, bytes);
    return number = values[0], status;
}

void managed_memory() {
    cudaStream_t stream;
    cudaStreamCreate(&stream), cudaMallocManaged(&managed, MiB);
    for (int advice = 0; advice < 8; advice++) {
        printf("advice %d:", advice);
        for (int location : {0, 1, 2, 3, 4, 9}) printf(" %d", advise(0, MiB, advice, location));
        printf(", device 99: %d", advise(0, MiB, advice, 1, 99));
        printf(", node 99: %d\n", advise(0, MiB, advice, 3, 99));
    }
    EACH(int, location, 0, 1, 2, 3, 4, 9) {
        cudaMallocManaged(&managed, MiB);
        SHOW(cudaMemPrefetchAsync(managed, MiB, {(cudaMemLocationType)location, 0}, 0, stream));
        if (location < 3) advise(0, MiB, cudaMemAdviseSetPreferredLocation, location);
        cudaDeviceSynchronize();
        for (int which : {2, 4, 5, 6, 7, 8}) range(0, MiB, which), printf("%d%c", number, which < 8 ? ' ' : '\n');
    }
    SHOW(cudaMemPrefetchAsync(managed, MiB, {cudaMemLocationTypeDevice, 99}, 0, stream));
    SHOW(cudaMemPrefetchAsync(managed, 0, {cudaMemLocationTypeDevice, 0}, 0, stream));
    SHOW(cudaMemPrefetchAsync(managed, MiB + 1, {cudaMemLocationTypeDevice, 0}, 0, stream));
    SHOW(advise(0, 0, 1));
    SHOW(advise(100, 1, cudaMemAdviseSetReadMostly));
    GIVES(number, range(0, 4096, cudaMemRangeAttributeReadMostly));
    GIVES(number, range(0, 4097, cudaMemRangeAttributeReadMostly));
    SHOW(range(0, 4096, cudaMemRangeAttributeReadMostly, 8));
    SHOW(range(0, 4096, cudaMemRangeAttributeAccessedBy, 6));
    SHOW(range(0, 4096, 9));
    int users[3];
    advise(0, MiB, cudaMemAdviseSetAccessedBy, 2), advise(0, MiB, cudaMemAdviseSetAccessedBy, 1);
    cudaMemRangeGetAttribute(users, sizeof users, cudaMemRangeAttributeAccessedBy, managed, MiB);
    printf("accessed by %d %d %d\n", users[0], users[1], users[2]);
    SHOW(cudaMemRangeGetAttributes(nullptr, nullptr, nullptr, 0, managed, MiB));
    SHOW(cudaStreamAttachMemAsync(stream, managed, MiB, cudaMemAttachSingle));
    SHOW(cudaStreamAttachMemAsync(stream, managed, 4096, cudaMemAttachSingle));
    SHOW(cudaStreamAttachMemAsync(stream, managed + 4096, 0, cudaMemAttachSingle));
    SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
    SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachHost));
    SHOW(cudaMallocManaged(&pointer, 4, cudaMemAttachSingle));
    SHOW(cudaMallocManaged(&pointer, 4, 0));
    managed = (char*)&shared_variable;
    GIVES(number, advise(0, 4, cudaMemAdviseSetReadMostly) ?: range(0, 4, cudaMemRangeAttributeReadMostly));
}

// One column for each attribute: the status of a refusal, or the value and the number of bytes that were written.
void describe(const char* what, void* at) {
    printf("%s:", what);
    for (int which = 1; which <= 20; which++) {
        if (which == CU_POINTER_ATTRIBUTE_P2P_TOKENS || which == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE) continue;
        unsigned long long value[2] = {0xEEEEEEEEEEEEEEEE};
        int status = CU(cuPointerGetAttribute)(value, (CUpointer_attribute)which, (CUdeviceptr)at), width = 8;
        for (int narrow : {4, 1})
            if (value[0] >> 8 * narrow == 0xEEEEEEEEEEEEEEEE >> 8 * narrow) width = narrow;
        if (width < 8) value[0] &= (1ull << 8 * width) - 1;
        bool varies = which == 1 || which == 3 || which == 4 || which == 7 || which == 11 || (which >= 17 && which <= 20);
        if (status) printf(" %d:e%d", which, status);
        else printf(" %d:%llu/%d", which, varies ? !!value[0] : value[0], width);
    }
    cudaPointerAttributes found = {};
    int status = cudaPointerGetAttributes(&found, at);
    printf("; runtime %d: %d %d %d %d\n", status, found.type, found.device, !!found.devicePointer, !!found.hostPointer);
}

void addresses() {
    describe("device", (cudaMalloc(&pointer, 1000), pointer));
    describe("past the end", (char*)pointer + 1000);
    describe("freed", (cudaFree(pointer), pointer));
    describe("pinned", (cudaMallocHost(&pointer, 1000), pointer));
    describe("managed", (cudaMallocManaged(&pointer, 1000), pointer));
    describe("pooled", (cudaMallocAsync(&pointer, 1000, 0), pointer));
    describe("freed to its pool", (cudaFreeAsync(pointer, 0), cudaDeviceSynchronize(), pointer));
    describe("registered", (cudaHostRegister(pointer = aligned_alloc(4096, 4096), 1000, 0), pointer));
    describe("variable", (cudaGetSymbolAddress(&pointer, variable), pointer));
    describe("managed variable", &shared_variable);
    describe("reserved", (reserve(4 * PAGE), (void*)address));
    describe("mapped", (create(described()), CU(cuMemMap)(address, PAGE, 0, handle, 0), (void*)address));
    describe("accessible", (grant(address, PAGE, 3), (void*)address));
    CUpointer_attribute several[] = {CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MAPPED,
                                     CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    cudaMalloc(&pointer, 1000);
    for (void* at : {pointer, (void*)&number}) {
        long long values[] = {-1, -1, -1, -1, -1};
        void* results[] = {values, values + 1, values + 2, values + 3, values + 4};
        SHOW(CU(cuPointerGetAttributes)(5, several, results, (CUdeviceptr)at));
        printf("%llx %llx %llx %llx %llx\n", values[0], values[1], values[2], values[3], values[4]);
    }
    GIVES(size, CU(cuMemGetAddressRange)(&another, &size, address));
    number = 1;
    SHOW(CU(cuPointerSetAttribute)(&number, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    SHOW(CU(cuPointerSetAttribute)(&number, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)&number));
    SHOW(CU(cuPointerGetAttributes)(0, nullptr, nullptr, address));
}

int array(size_t width, size_t height, unsigned flags) {
    cudaArray_t made;
    cudaChannelFormatDesc word = {32, 0, 0, 0, cudaChannelFormatKindFloat};
    return cudaMallocArray(&made, &word, width, height, flags);
}

void textures() {
    EACH(unsigned, asked, 0x10, 0x20) SHOW(array(8, 8, asked));
    cudaResourceDesc resource = {};
    cudaChannelFormatDesc word = {32, 0, 0, 0, cudaChannelFormatKindFloat};
    cudaMallocArray(&resource.res.array.array, &word, 8, 8);
    cudaTextureDesc sampler;
    cudaTextureObject_t texture;
#define SAMPLER(change) SHOW((sampler = {}, change, cudaCreateTextureObject(&texture, &resource, &sampler, nullptr)))
    SAMPLER(sampler.addressMode[0] = (cudaTextureAddressMode)4);
    SAMPLER(sampler.filterMode = (cudaTextureFilterMode)2);
    SAMPLER(sampler.mipmapFilterMode = (cudaTextureFilterMode)2);
    SAMPLER(sampler.maxAnisotropy = 99);
    SAMPLER(resource.flags = 1);
    CUDA_RESOURCE_DESC driver_resource = {CU_RESOURCE_TYPE_ARRAY};
    CUDA_TEXTURE_DESC driver_sampler = {};
    driver_resource.res.array.hArray = (CUarray)resource.res.array.array;
    EACH(unsigned, asked, 4, 8, 0x80, 0x100) SHOW((driver_sampler.flags = asked, CU(cuTexObjectCreate)(&texture, &driver_resource, &driver_sampler, nullptr)));
    SHOW((driver_sampler.flags = 0, driver_resource.flags = 1, CU(cuTexObjectCreate)(&texture, &driver_resource, &driver_sampler, nullptr)));
    SHOW(CU(cuSurfObjectCreate)(&texture, &driver_resource));
}

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(reservations), TOPIC(mappings), TOPIC(host_memory),
                                  TOPIC(managed_memory), TOPIC(addresses), TOPIC(textures)});
}
