// Sequences of calls as frameworks make them: their allocators, captures, probes and shutdowns.
#include <cooperative_groups.h>

#include <thread>

#include "graph_questions.h"

const size_t MiB = 1 << 20;
__device__ int variable[4];
__global__ void meet(int* cell) {
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) atomicAdd(cell, 1);
}
__global__ void meet_with_barriers(int* cell) {
    asm volatile("bar.sync 15, 32;");
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) atomicAdd(cell, 1);
}

int capture_status(cudaStream_t asked = stream) {
    cudaStreamCaptureStatus status;
    return cudaStreamIsCapturing(asked, &status) ? -1 : status;
}

#define IN_CAPTURE(...)                                                                                  \
    (cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal),                                        \
     ROW(("%s", #__VA_ARGS__), (__VA_ARGS__), capture_status(), cudaStreamEndCapture(stream, &graph),    \
         graph ? nodes_of(graph).size() : 0),                                                            \
     cudaGetLastError())

void calls_during_a_capture() {
    int value, *block, *spare, *pinned_spare;
    size_t pitch;
    float time;
    cudaPointerAttributes pointer;
    cudaFuncAttributes function;
    cudaDeviceProp properties;
    cudaStream_t made, apart;
    cudaEvent_t done;
    cudaMemPool_t pool;
    cudaIpcMemHandle_t shared;
    CUdeviceptr address;
    CUmemGenericAllocationHandle memory;
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking), cudaEventCreate(&done), cudaEventRecord(done, apart);
    cudaDeviceGetDefaultMemPool(&pool, 0), cudaMalloc(&spare, 64), cudaMallocHost(&pinned_spare, 64);
    cudaDeviceSynchronize();
    IN_CAPTURE(cudaMemGetInfo(&pitch, &count));
    IN_CAPTURE(cudaFree(nullptr));
    IN_CAPTURE(cudaFreeHost(nullptr));
    IN_CAPTURE(cudaFreeAsync(nullptr, stream));
    IN_CAPTURE(cudaMalloc(&block, 0));
    IN_CAPTURE(cudaMallocAsync(&block, 0, stream));
    IN_CAPTURE(cudaMallocAsync(&block, 64, apart));
    IN_CAPTURE(cudaFreeAsync(spare, stream));
    IN_CAPTURE(cudaFreeHost(pinned_spare));
    IN_CAPTURE(cudaMallocPitch(&block, &pitch, 64, 2));
    IN_CAPTURE(cudaMallocManaged(&block, 64));
    IN_CAPTURE(cudaHostAlloc(&block, 64, 0));
    IN_CAPTURE(cudaHostRegister(pageable, 64, 0));
    IN_CAPTURE(cudaHostGetDevicePointer(&block, pinned, 0));
    IN_CAPTURE(cudaPointerGetAttributes(&pointer, device));
    IN_CAPTURE(cudaFuncGetAttributes(&function, set));
    IN_CAPTURE(cudaFuncSetAttribute(set, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
    IN_CAPTURE(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, set, 64, 0));
    IN_CAPTURE(cudaGetDeviceProperties(&properties, 0));
    IN_CAPTURE(cudaSetDevice(0));
    IN_CAPTURE(cudaDeviceGetLimit(&pitch, cudaLimitStackSize));
    IN_CAPTURE(cudaDeviceSetLimit(cudaLimitStackSize, 1024));
    IN_CAPTURE(cudaDeviceSetCacheConfig(cudaFuncCachePreferNone));
    IN_CAPTURE(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, -1));
    IN_CAPTURE(cudaStreamDestroy(made));
    IN_CAPTURE(cudaStreamGetPriority(stream, &value));
    IN_CAPTURE(cudaStreamGetDevice(stream, &value));
    IN_CAPTURE(cudaEventQuery(done));
    IN_CAPTURE(cudaEventSynchronize(done));
    IN_CAPTURE(cudaEventElapsedTime(&time, done, done));
    IN_CAPTURE(cudaStreamQuery(apart));
    IN_CAPTURE(cudaStreamSynchronize(apart));
    IN_CAPTURE(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, apart));
    IN_CAPTURE(cudaMemcpyAsync(device, pinned, 0, cudaMemcpyDefault, stream));
    IN_CAPTURE(cudaMemsetAsync(device, 0, 0, stream));
    IN_CAPTURE(cudaMemcpyAsync(pageable, pinned, 4, cudaMemcpyHostToHost, stream));
    IN_CAPTURE(cudaMemcpyPeerAsync(device, 0, device + 1, 0, 4, stream));
    IN_CAPTURE(cudaMemcpyToSymbolAsync(variable, pinned, 4, 0, cudaMemcpyHostToDevice, stream));
    IN_CAPTURE(cudaGetSymbolAddress((void**)&block, variable));
    IN_CAPTURE(cudaMemPrefetchAsync(managed, 64, {cudaMemLocationTypeDevice, 0}, 0, stream));
    IN_CAPTURE(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0}));
    IN_CAPTURE(cudaStreamAttachMemAsync(stream, managed));
    IN_CAPTURE(cudaMemPoolTrimTo(pool, 0));
    IN_CAPTURE(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &pitch));
    IN_CAPTURE(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &(pitch = 0)));
    IN_CAPTURE(cudaDeviceGraphMemTrim(0));
    IN_CAPTURE(cudaIpcGetMemHandle(&shared, device));
    IN_CAPTURE(CU(cuMemAddressReserve)(&address, 2 * MiB, 0, 0, 0));
    IN_CAPTURE(CU(cuMemCreate)(&memory, 2 * MiB, &kind, 0));
    IN_CAPTURE(CU(cuMemMap)(address, 2 * MiB, 0, memory, 0));
    IN_CAPTURE(CU(cuMemSetAccess)(address, 2 * MiB, &access, 1));
    IN_CAPTURE(CU(cuMemUnmap)(address, 2 * MiB));
    IN_CAPTURE(CU(cuMemRelease)(memory));
    IN_CAPTURE(add<<<0, 1, 0, stream>>>(device, 1), cudaGetLastError());
    IN_CAPTURE(add<<<1, 2048, 0, stream>>>(device, 1), cudaGetLastError());
    IN_CAPTURE(add<<<1, 1, 100000, stream>>>(device, 1), cudaGetLastError());
    IN_CAPTURE(cudaMemcpyAsync(nullptr, device, 4, cudaMemcpyDeviceToDevice, stream));
    IN_CAPTURE(cudaGraphDestroy(new_graph()));
    instantiate(graph_of(KERNEL));
    IN_CAPTURE(cudaGraphLaunch(executable, apart));
    IN_CAPTURE(cudaGraphExecDestroy(executable));
}

void rarer_calls_during_a_capture() {
    const cudaMemLocation HERE = {cudaMemLocationTypeDevice, 0};
    const char CODE[] = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }";
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {}, HERE};
    cudaMemAccessDesc access = {HERE, cudaMemAccessFlagsProtReadWrite};
    cudaMemcpy3DPeerParms box = {nullptr, {}, {device, 4, 4, 1}, 0, nullptr, {}, {device + 1, 4, 4, 1}, 0, {4, 1, 1}};
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {device, cudaCreateChannelDesc<int>(), 64};
    cudaTextureDesc sampler = {};
    cudaTextureObject_t texture, spare_texture;
    cudaGraphExecUpdateResultInfo info;
    cudaMemPool_t pool, made;
    cudaArray_t array;
    cudaEvent_t spare;
    cudaFuncCache preference;
    cudaLibrary_t library;
    CUmodule module, loaded;
    CUcontext context;
    CUdeviceptr address;
    int value, *block;
    CU(cuCtxGetCurrent)(&context), CU(cuModuleLoadData)(&module, CODE), cudaMemPoolCreate(&pool, &properties);
    cudaHostRegister(pageable, 64, 0), cudaMallocArray(&array, &resource.res.linear.desc, 4);
    cudaCreateTextureObject(&spare_texture, &resource, &sampler, nullptr), instantiate(other = graph_of(KERNEL));
    IN_CAPTURE(cudaHostUnregister(pageable));
    IN_CAPTURE(cudaMallocHost(&block, 0));
    IN_CAPTURE(cudaMallocManaged(&block, 0));
    IN_CAPTURE(cudaMemPoolCreate(&made, &properties));
    IN_CAPTURE(cudaMemPoolSetAccess(pool, &access, 1));
    IN_CAPTURE(cudaMemPoolGetAccess(&access.flags, pool, &access.location));
    IN_CAPTURE(cudaDeviceGetDefaultMemPool(&made, 0));
    IN_CAPTURE(cudaDeviceGetMemPool(&made, 0));
    IN_CAPTURE(cudaDeviceSetMemPool(0, made));
    IN_CAPTURE(cudaMemPoolDestroy(pool));
    IN_CAPTURE(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeReadMostly, managed, 64));
    IN_CAPTURE(cudaMemcpy3DPeerAsync(&box, stream));
    IN_CAPTURE(CU(cuMemcpyPeerAsync)(CUdeviceptr(device), context, CUdeviceptr(device + 1), context, 4, stream));
    IN_CAPTURE(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    IN_CAPTURE(cudaDestroyTextureObject(spare_texture));
    IN_CAPTURE(cudaFreeArray(array));
    IN_CAPTURE(CU(cuModuleLoadData)(&loaded, CODE));
    IN_CAPTURE(CU(cuModuleUnload)(module));
    IN_CAPTURE(cudaLibraryLoadData(&library, CODE, nullptr, nullptr, 0, nullptr, nullptr, 0));
    IN_CAPTURE(cudaLibraryUnload(library));
    IN_CAPTURE(cudaFuncSetCacheConfig(set, cudaFuncCachePreferNone));
    IN_CAPTURE(cudaDeviceGetCacheConfig(&preference));
    IN_CAPTURE(CU(cuCtxSetSharedMemConfig)(CU_SHARED_MEM_CONFIG_DEFAULT_BANK_SIZE));
    IN_CAPTURE(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 64));
    IN_CAPTURE(cudaCtxResetPersistingL2Cache());
    IN_CAPTURE(cudaSetDeviceFlags(0));
    IN_CAPTURE(cudaEventCreate(&spare));
    IN_CAPTURE(cudaEventDestroy(spare));
    IN_CAPTURE(cudaGraphExecUpdate(executable, other, &info));
    IN_CAPTURE(cudaGraphExecNodeSetParams(executable, node, parameters_of(KERNEL, nullptr)));
    IN_CAPTURE(cudaGraphNodeSetEnabled(executable, node, 1));
    IN_CAPTURE(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &count));
    IN_CAPTURE(CU(cuMemGetAddressRange)(&address, &count, CUdeviceptr(device)));
    IN_CAPTURE(CU(cuPointerSetAttribute)(&(value = 0), CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, CUdeviceptr(device)));
    cudaStream_t apart;
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking), cudaHostUnregister(pageable);
    IN_CAPTURE(cudaMemPrefetchAsync(managed, 64, HERE, 0, apart));
    IN_CAPTURE(cudaMemcpyPeerAsync(device, 0, device + 1, 0, 4, apart));
}

void unusual_properties() {
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle memory;
    ROW(("an unknown usage"), (kind.allocFlags.usage = 8, CU(cuMemCreate)(&memory, 2 * MiB, &kind, 0)));
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 0}, &kind};
    cudaMemPool_t pool;
    ROW(("security attributes"), cudaMemPoolCreate(&pool, &properties));
    auto asked = allocation_of(64);
    cudaMemAccessDesc access = {properties.location, cudaMemAccessFlagsProtRead};
    asked.accessDescs = &access, asked.accessDescCount = 1;
    ROW(("a read-only allocation node"), cudaGraphAddMemAllocNode(&node, new_graph(), nullptr, 0, &asked));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {device, cudaCreateChannelDesc<int>(), 64};
    cudaTextureDesc sampler = {};
    cudaTextureObject_t texture;
    sampler.readMode = cudaTextureReadMode(2);
    ROW(("an unknown read mode"), cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
}

void running_out_of_memory() {
    void* block = device;
    ROW(("cudaMalloc"), cudaMalloc(&block, 1ull << 40), !block, cudaPeekAtLastError(), cudaGetLastError(), cudaGetLastError());
    ROW(("the largest size"), cudaMalloc(&(block = device), SIZE_MAX), !block);
    ROW(("cudaMallocAsync"), cudaMallocAsync(&(block = device), 1ull << 40, stream), !block, cudaStreamSynchronize(stream));
    ROW(("its largest size"), cudaMallocAsync(&block, SIZE_MAX, stream));
    ROW(("cudaMallocPitch"), cudaMallocPitch(&(block = device), &count, 1 << 20, 1 << 20), !block);
    ROW(("no bytes"), cudaMalloc(&(block = device), 0), !block, cudaMallocHost(&(block = device), 0), !block,
        cudaMallocAsync(&(block = device), 0, stream), !block, cudaMallocManaged(&(block = device), 0), !block);
    cudaGetLastError();
    ROW(("a driver's error is not the runtime's"), CU(cuMemAlloc)((CUdeviceptr*)&block, 1ull << 40), cudaGetLastError());
    cudaSetDevice(9);
    std::thread([] { ROW(("another thread's last error"), cudaGetLastError()); }).join();
    ROW(("a success keeps it"), cudaDeviceSynchronize(), cudaGetLastError());
}

void unfinished_work() {
    CU(cuStreamWaitValue32)(stream, CUdeviceptr(pinned + 9), (pinned[9] = 0) + 1, CU_STREAM_WAIT_VALUE_EQ);
    cudaEvent_t pending;
    float time;
    cudaEventCreate(&pending), cudaEventRecord(event, second), cudaEventRecord(pending, stream);
    ROW(("not ready is no error"), cudaEventQuery(pending), cudaGetLastError(), cudaStreamQuery(stream), cudaGetLastError(),
        cudaEventElapsedTime(&time, event, pending), cudaGetLastError());
    ROW(("the legacy stream"), cudaStreamQuery(0), cudaStreamQuery(cudaStreamPerThread));
    ROW(("destroying a pending event"), cudaStreamWaitEvent(second, pending), cudaEventDestroy(pending), cudaStreamQuery(second));
    ROW(("recording anew"), cudaEventRecord(event, stream), cudaEventRecord(event, cudaStreamPerThread), cudaEventSynchronize(event));
    *(volatile int*)(pinned + 9) = 1;
    ROW(("released"), cudaDeviceSynchronize());
}

void callbacks() {
    cudaLaunchHostFunc(stream, [](void*) {
        void* block;
        int value;
        CUcontext context;
        cudaPointerAttributes found;
        ROW(("work from a host function"), cudaMalloc(&block, 4), cudaStreamQuery(second), cudaEventRecord(event, second),
            cudaMemsetAsync(device, 0, 4, second), CU(cuStreamQuery)(second));
        ROW(("its last error"), cudaGetLastError(), cudaGetLastError(), !strcmp(cudaGetErrorName(cudaSuccess), "cudaSuccess"));
        ROW(("its questions"), cudaGetDevice(&value), cudaGetDeviceCount(&value), cudaDriverGetVersion(&value),
            cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0), cudaPointerGetAttributes(&found, device),
            CU(cuCtxGetCurrent)(&context), cudaSetDevice(0));
    }, nullptr);
    ROW(("afterwards"), cudaDeviceSynchronize());
}

void replays() {
    cudaGraphExecUpdateResultInfo info;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    cudaMemcpyAsync(device, &(pageable[0] = 1), 4, cudaMemcpyDefault, stream), add<<<1, 1, 0, stream>>>(device, 10);
    cudaStreamEndCapture(stream, &graph), instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    ROW(("a pageable source is read at each replay"), cudaGraphDestroy(graph), (pageable[0] = 2, launch()), read_back(),
        (pageable[0] = 3, launch()), read_back());
    clear(), instantiate(graph = graph_of(KERNEL));
    Parameters asked = parameters_of(KERNEL, nullptr);
    for (one = 1; one < 1000; one *= 10) cudaGraphExecNodeSetParams(executable, node, asked), launch();
    ROW(("updates leave earlier launches alone"), (one = 1, cudaGraphExecDestroy(executable)), read_back());
    clear(), instantiate(graph), cudaGraphNodeSetEnabled(executable, node, 0);
    ROW(("a node stays disabled"), cudaGraphExecUpdate(executable, graph, &info), launch(), read_back());
    ROW(("an empty graph"), instantiate(new_graph()), launch(), cudaGraphLaunch(executable, 0), read_back());
    cudaStream_t side;
    cudaStreamCreate(&side), cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventRecord(event, stream), cudaStreamWaitEvent(side, event), add<<<1, 1, 0, side>>>(device, 5);
    cudaEventRecord(event, side), cudaStreamWaitEvent(stream, event);
    ROW(("a joined stream is destroyed"), cudaStreamDestroy(side), capture_status(), cudaStreamEndCapture(stream, &graph));
    ROW(("the event afterwards"), cudaEventQuery(event), cudaEventRecord(event, stream), cudaEventSynchronize(event));
    cudaStreamCreate(&side), cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal);
    void* block;
    ROW(("the origin is destroyed"), cudaStreamDestroy(side), cudaMalloc(&block, 4), cudaDeviceSynchronize());
}

void pointer_probes() {
    int *freed, *block;
    cudaMalloc(&freed, 4 * MiB), cudaMallocAsync(&block, 100, stream), cudaStreamSynchronize(stream), cudaFree(freed);
    const void* pointers[] = {nullptr, pageable, device + 5, pinned + 5, managed + 5, freed, block + 5, (void*)add, variable};
    for (const void*& each : pointers) {
        cudaPointerAttributes found;
        CUdeviceptr base = 0;
        int type = -1, ordinal = -1, is_managed = 0;
        CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                       CU_POINTER_ATTRIBUTE_IS_MANAGED};
        void* answers[] = {&type, &ordinal, &is_managed};
        ROW(("pointer %d", int(&each - pointers)), cudaPointerGetAttributes(&found, each), found.type, found.device,
            found.devicePointer == each, found.hostPointer == each,
            CU(cuPointerGetAttributes)(3, asked, answers, CUdeviceptr(each)), type, ordinal, is_managed,
            CU(cuMemGetAddressRange)(&base, &(count = 0), CUdeviceptr(each)), base ? CUdeviceptr(each) - base : 0, count);
    }
}

void fresh_threads() {
    std::thread([] {
        CUcontext context;
        CUdevice ordinal;
        CUdeviceptr block;
        int value;
        ROW(("no context yet"), CU(cuCtxGetCurrent)(&context), !context, CU(cuCtxGetDevice)(&ordinal), CU(cuMemAlloc)(&block, 4));
        ROW(("driver calls on a stream"), CU(cuStreamQuery)(stream), CU(cuStreamSynchronize)(stream),
            CU(cuEventRecord)(event, stream), CU(cuEventSynchronize)(event), CU(cuStreamQuery)(0),
            CU(cuMemsetD32Async)(CUdeviceptr(device), 0, 1, stream), CU(cuStreamGetCtx)(stream, &context),
            CU(cuMemcpyDtoHAsync)(pinned, CUdeviceptr(device), 4, stream), CU(cuMemAllocAsync)(&block, 4, stream),
            CU(cuPointerGetAttribute)(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(device)));
        ROW(("cudaGetDevice"), cudaGetDevice(&value), CU(cuCtxGetCurrent)(&context), !context);
        ROW(("cudaDeviceGetAttribute"), cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0), CU(cuCtxGetCurrent)(&context), !context);
        ROW(("cudaFree"), cudaFree(nullptr), CU(cuCtxGetCurrent)(&context), !context);
    }).join();
}

void full_cooperative_grids() {
    void* parameters[] = {&device};
    for (void* kernel : {(void*)meet, (void*)meet_with_barriers}) {
        int blocks, threads = kernel == meet ? 1024 : 32;
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0), clear();
        ROW(("%d a multiprocessor", blocks), cudaLaunchCooperativeKernel(kernel, 132 * blocks, threads, parameters), read_back(),
            cudaLaunchCooperativeKernel(kernel, 132 * blocks + 1, threads, parameters));
    }
    cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeClusterDimension}, {cudaLaunchAttributeCooperative}};
    attributes[0].val.clusterDim = {4, 1, 1}, attributes[1].val.cooperative = 1;
    cudaLaunchConfig_t shape = {4, 32, 200000, stream, attributes, 1};
    cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000);
    for (size_t shared_bytes : {200000, 100000}) {
        int clusters;
        shape.dynamicSmemBytes = shared_bytes, shape.numAttrs = 1, cudaOccupancyMaxActiveClusters(&clusters, meet, &shape);
        shape.gridDim = 4 * clusters, shape.numAttrs = 2, clear();
        ROW(("all the clusters that fit"), cudaLaunchKernelEx(&shape, meet, device), read_back() == 4 * clusters);
    }
}

void reset_during_a_capture() {
    void* block;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), add<<<1, 1, 0, stream>>>(device, 1);
    ROW(("reset"), cudaDeviceReset(), cudaMalloc(&block, 4), cudaMemset(block, 0, 4), cudaDeviceSynchronize());
}

int main(int, char** argument) {
    return ask(argument, {calls_during_a_capture, running_out_of_memory, unfinished_work, callbacks, replays, pointer_probes,
                          fresh_threads, full_cooperative_grids, rarer_calls_during_a_capture, unusual_properties,
                          reset_during_a_capture});
}
