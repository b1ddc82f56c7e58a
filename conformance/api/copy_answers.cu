// Which calls wait for earlier work, and right and wrong copies and fills.
#include "topics.h"

__device__ int variable;
char *device, *pinned, *managed, *pageable, *registered;
cudaStream_t stream;
cudaArray_t array;
const cudaChannelFormatDesc BYTE = {8, 0, 0, 0, cudaChannelFormatKindUnsigned};
constexpr auto ANY = cudaMemcpyDefault;

void start() {
    cudaStreamCreate(&stream), cudaMalloc(&device, 8 * MiB), cudaMallocHost(&pinned, MiB), cudaMallocManaged(&managed, MiB);
    pageable = (char*)calloc(8, MiB), registered = (char*)aligned_alloc(4096, MiB), cudaHostRegister(registered, MiB, 0);
    cudaMallocArray(&array, &BYTE, 64, 4), cudaMemcpyToSymbol(variable, pageable, 4), cudaMemset(managed, 0, 4);
}

// A host function holds the stream until the call has returned, or until its patience ends. A call that is expected to
// return gets so long that a busy machine cannot change the answer.
volatile bool returned;
volatile int patience_ms;
void hold(void*) {
    for (; patience_ms > 0 && !returned; patience_ms -= 1) usleep(1000);
}
template <class Call> void time_call(const char* text, bool should_wait, Call call) {
    cudaDeviceSynchronize();
    returned = false, patience_ms = should_wait ? 15 : 3000;
    cudaLaunchHostFunc(stream, hold, nullptr);
    int status = call();
    printf("%s = %d, %s\n", text, status, patience_ms ? "returns" : "waits");
    returned = true, cudaDeviceSynchronize();
}
#define TIME(should_wait, ...) time_call(#__VA_ARGS__, should_wait, [&] { return (int)(__VA_ARGS__); })
#define WAITS(...) TIME(true, __VA_ARGS__)
#define RETURNS(...) TIME(false, __VA_ARGS__)

int batch(void* to, const void* from, int order, size_t size = 4, int flags = 0) {
    cudaMemcpyAttributes how = {(cudaMemcpySrcAccessOrder)order, {}, {}, (unsigned)flags};
    size_t first = 0;
    return cudaMemcpyBatchAsync(&to, &from, &size, 1, &how, &first, 1, stream);
}

int box_batch(void* to, const void* from, int order, int flags = 0) {
    cudaMemcpy3DBatchOp copy = {};
    copy.src.type = copy.dst.type = cudaMemcpyOperandTypePointer, copy.src.op.ptr.ptr = (void*)from, copy.dst.op.ptr.ptr = to;
    copy.extent = {4, 1, 1}, copy.srcAccessOrder = (cudaMemcpySrcAccessOrder)order, copy.flags = flags;
    return cudaMemcpy3DBatchAsync(1, &copy, 0, stream);
}

void copies_that_wait() {
    start();
    const char* names[] = {"pageable", "pinned", "registered", "managed", "device"};
    char* places[] = {pageable, pinned, registered, managed, device};
    enum { PAGEABLE, PINNED, REGISTERED, MANAGED, DEVICE };
    for (int from = PAGEABLE; from <= DEVICE; from++)
        for (int to = PAGEABLE; to <= DEVICE; to++) {
            char *target = places[to] + 64, *source = places[from];
            printf("%s to %s\n", names[from], names[to]);
            TIME(from != DEVICE || to != DEVICE, cudaMemcpy(target, source, 4, ANY));
            TIME(to == PAGEABLE || (from < MANAGED && to < MANAGED), cudaMemcpyAsync(target, source, 4, ANY, stream));
            TIME(from == PAGEABLE && to >= MANAGED, batch(target, source, cudaMemcpySrcAccessOrderStream));
            TIME(from >= MANAGED || (from != PAGEABLE && to != PAGEABLE), batch(target, source, cudaMemcpySrcAccessOrderDuringApiCall));
            RETURNS(batch(target, source, cudaMemcpySrcAccessOrderAny));
        }
}

void others_that_wait() {
    start();
    EACH(cudaMemcpyKind, kind, cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice) {
        WAITS(cudaMemcpyAsync(pinned + 64, pinned, 4, kind, stream));
        TIME(kind != 3, cudaMemcpyAsync(managed + 64, managed, 4, kind, stream));
        TIME(kind % 2 == 0, cudaMemcpyAsync(managed, pinned, 4, kind, stream));
        TIME(kind < 2, cudaMemcpyAsync(pinned, managed, 4, kind, stream));
        RETURNS(cudaMemcpy(device + 64, device, 4, kind));
    }
    WAITS(cudaMemcpy2DAsync(pinned + 64, 8, pinned, 8, 4, 2, ANY, stream));
    RETURNS(cudaMemcpyAsync(device, pageable, MiB, ANY, stream));
    RETURNS(cudaMemcpy(pageable, device, 0, ANY));
    RETURNS(cudaMemcpyPeer(device + 64, 0, device, 0, 4));
    WAITS(cudaMemcpyToSymbol(variable, pageable, 4));
    RETURNS(cudaMemcpy2DToArray(array, 0, 0, device, 64, 64, 4, ANY));
    WAITS(cudaMemcpy2DToArray(array, 0, 0, pageable, 64, 64, 4, ANY));
    RETURNS(cudaMemset(device, 0, 4));
    WAITS(cudaMemset(pinned, 0, 4));
    WAITS(cudaMemset(registered, 0, 4));
    WAITS(cudaMemset(managed, 0, 4));
    RETURNS(cudaMemsetAsync(pinned, 0, 4, stream));
    RETURNS(cudaMemsetAsync(managed, 0, 4, stream));
    RETURNS(cudaMemPrefetchAsync(managed, 4, {cudaMemLocationTypeDevice, 0}, 0, stream));
    void* pointer;
    cudaMemPool_t pool;
    cudaDeviceGetDefaultMemPool(&pool, 0);
    RETURNS(cudaMalloc(&pointer, 4));
    WAITS(cudaFree(pointer));
    RETURNS(cudaFree(nullptr));
    RETURNS(cudaMallocHost(&pointer, 4));
    WAITS(cudaFreeHost(pointer));
    RETURNS(cudaMallocManaged(&pointer, 4));
    WAITS(cudaFree(pointer));
    RETURNS(cudaMallocAsync(&pointer, 4, stream));
    RETURNS(cudaFree(pointer));
    RETURNS((cudaMallocAsync(&pointer, 2 * GiB, stream), cudaFreeAsync(pointer, stream), cudaMemPoolTrimTo(pool, 0)));
    RETURNS((cudaMalloc(&pointer, 4), cudaFreeAsync(pointer, stream)));
    cudaMemPoolProps asked = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
    RETURNS((cudaMemPoolCreate(&pool, &asked), cudaMallocFromPoolAsync(&pointer, 4, pool, stream), cudaFreeAsync(pointer, stream), cudaMemPoolDestroy(pool)));
    cudaResourceDesc resource = {cudaResourceTypeArray, {{array}}};
    cudaTextureDesc sampler = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    RETURNS(cudaDestroyTextureObject(texture));
    WAITS(cudaFreeArray(array));
    WAITS(cudaHostUnregister(registered));
    WAITS(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    RETURNS(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 32));
    WAITS(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 0));
    RETURNS(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
}

void synchronous_memory() {
    start();
    int on = 1;
    char* plain;
    cudaMalloc(&plain, 64);
    SHOW(CU(cuPointerSetAttribute)(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)device));
    WAITS(cudaMemset(device, 0, 4));
    RETURNS(cudaMemsetAsync(device, 0, 4, stream));
    WAITS(cudaMemcpy(device, plain, 4, ANY));
    WAITS(cudaMemcpy(plain, device, 4, ANY));
    RETURNS(cudaMemcpyAsync(device, plain, 4, ANY, stream));
    RETURNS(cudaMemset(plain, 0, 4));
    SHOW(CU(cuCtxSetFlags)(CU_CTX_SYNC_MEMOPS));
    WAITS(cudaMemset(plain, 0, 4));
    WAITS(cudaMemcpy(plain + 8, plain, 4, ANY));
    RETURNS(cudaMemsetAsync(plain, 0, 4, stream));
    GIVES(on, (on = 0, CU(cuPointerGetAttribute)(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)plain)));
}

// The source holds 1 at the call, and an earlier host function then changes it to 2.
template <class Call> void when_read(const char* text, char* source, bool should_wait, Call call) {
    *source = 1, returned = false, patience_ms = should_wait ? 15 : 3000;
    cudaLaunchHostFunc(stream, [](void* at) { hold(at), *(char*)at = 2; }, source);
    int status = call();
    char copied;
    returned = true, cudaDeviceSynchronize(), cudaMemcpy(&copied, device, 1, ANY);
    printf("%s = %d, copies %d\n", text, status, copied);
}
#define READ(source, should_wait, ...) when_read(#__VA_ARGS__, source, should_wait, [&] { return (int)(__VA_ARGS__); })

void batches() {
    start();
    READ(pageable, true, cudaMemcpy(device, pageable, 4, ANY));
    READ(pageable, false, cudaMemcpyAsync(device, pageable, 4, ANY, stream));
    EACH(int, order, 1, 2, 3) {
        READ(pageable, order == 1, batch(device, pageable, order));
        READ(pinned, order == 2, batch(device, pinned, order));
        READ(managed, order == 2, batch(device, managed, order));
        READ(pageable, order == 1, box_batch(device, pageable, order));
        READ(pinned, order == 2, box_batch(device, pinned, order));
    }
    SHOW(batch(device, pinned, 4));
    SHOW(batch(device, pinned, 1, 0));
    SHOW(batch(device, pinned, 1, 4, 1));
    SHOW(batch(device, pinned, 1, 4, 2));
    SHOW(batch(nullptr, pinned, 1));
    SHOW(batch(device, pinned, 1, 2 * MiB));
    SHOW(box_batch(device, pinned, 4));
    SHOW(box_batch(device, pinned, 1, 1));
    SHOW(box_batch(device, pinned, 1, 2));
    void* to[] = {device, device + 8, device + 16};
    const void* from[] = {pinned, pinned, pageable};
    size_t sizes[] = {4, 4, 4};
    cudaMemcpyAttributes how[4] = {};
    for (auto& each : how) each.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    auto with = [&](std::initializer_list<size_t> firsts, size_t count = 3) {
        return cudaMemcpyBatchAsync(to, from, sizes, count, how, (size_t*)firsts.begin(), firsts.size(), stream);
    };
    SHOW(with({0, 2}));
    SHOW(with({}));
    SHOW(with({1}));
    SHOW(with({0, 0}));
    SHOW(with({0, 3}));
    SHOW(with({0, 2, 1}));
    SHOW(with({0, 1, 2, 3}));
    SHOW(with({0}, 0));
    SHOW(cudaMemcpyBatchAsync(to, from, sizes, 3, nullptr, nullptr, 1, stream));
    SHOW((how[0].srcLocHint = {cudaMemLocationTypeDevice, 99}, with({0})));
    SHOW((how[0].srcLocHint = {(cudaMemLocationType)9, 0}, with({0})));
    how[0].srcLocHint = {};
    size_t zero = 0;
    SHOW(cudaMemcpyBatchAsync(to, from, sizes, 3, how, &zero, 1, cudaStreamPerThread));
    cudaGraph_t graph;
    SHOW((cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), with({0}, 2)));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW((cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), box_batch(device, pinned, 1)));
    SHOW(cudaStreamEndCapture(stream, &graph));
}

void shapes() {
    start();
    cudaMemcpy3DParms whole = {}, box;
    whole.srcPtr = {pageable, 16, 16, 4}, whole.dstPtr = {device, 16, 16, 4}, whole.extent = {16, 4, 2}, whole.kind = ANY;
#define BOX(change) SHOW((box = whole, change, cudaMemcpy3D(&box)))
    BOX(box.extent.width = 17);
    BOX(box.extent.height = 5);
    BOX((box.extent = {16, 5, 1}));
    BOX((box.extent = {17, 1, 1}));
    BOX(box.extent.depth = 0);
    BOX(box.srcPos.x = 1);
    BOX(box.dstPos.y = 1);
    BOX(box.dstPos.z = 1);
    BOX((box.dstPtr.ysize = 0, box.extent.depth = 1));
    BOX((box.dstPtr.pitch = 0, box.extent = {16, 1, 1}));
    BOX(box.dstPtr.xsize = 1);
    BOX(box.dstPtr.ysize = 0);
    BOX(box.dstPtr.pitch = 0);
    BOX(box.dstPtr.ptr = nullptr);
    BOX(box.kind = (cudaMemcpyKind)9);
    cudaMemcpy3DPeerParms peer = {};
    peer.srcPtr = {device + 512, 16, 16, 4}, peer.dstPtr = whole.dstPtr, peer.extent = whole.extent;
    SHOW(cudaMemcpy3DPeer(&peer));
    SHOW((peer.srcDevice = 99, cudaMemcpy3DPeer(&peer)));
    SHOW(cudaMemcpyPeer(device, 99, device + 8, 0, 4));
    SHOW(cudaMemcpyPeer(device, 0, pageable, 0, 4));
    SHOW(cudaMemcpy2D(device, 4, pageable, 4, 8, 1, ANY));
    SHOW(cudaMemcpy2D(device, 0, pageable, 0, 8, 1, ANY));
    SHOW(cudaMemcpy2D(device, 4, pageable, 4, 8, 0, ANY));
    SHOW(cudaMemcpy2D(device, 4 * GiB, pageable, 8, 8, 1, ANY));
    SHOW(cudaMemcpy(device, pageable, 0, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(device, registered + MiB - 4, 8, ANY));
    CUDA_MEMCPY3D entire = {}, asked;
    entire.srcMemoryType = CU_MEMORYTYPE_HOST, entire.srcHost = pageable, entire.srcPitch = entire.dstPitch = entire.WidthInBytes = 16;
    entire.dstMemoryType = CU_MEMORYTYPE_DEVICE, entire.dstDevice = (CUdeviceptr)device;
    entire.srcHeight = entire.dstHeight = entire.Height = 4, entire.Depth = 2;
#define DRIVER_BOX(change) SHOW((asked = entire, change, CU(cuMemcpy3D)(&asked)))
    DRIVER_BOX(asked.srcLOD = 1);
    DRIVER_BOX(asked.reserved0 = device);
    DRIVER_BOX(asked.dstMemoryType = (CUmemorytype)0);
    DRIVER_BOX(asked.dstMemoryType = (CUmemorytype)5);
    DRIVER_BOX(asked.dstMemoryType = CU_MEMORYTYPE_UNIFIED);
    DRIVER_BOX(asked.dstDevice = (CUdeviceptr)pageable + 512);
    DRIVER_BOX(asked.dstDevice = (CUdeviceptr)pinned);
    DRIVER_BOX(asked.srcHost = device + 512);
    DRIVER_BOX(asked.dstPitch = 0);
    DRIVER_BOX(asked.dstPitch = 8);
    DRIVER_BOX(asked.dstHeight = 0);
    DRIVER_BOX(asked.dstHeight = 3);
    DRIVER_BOX(asked.dstXInBytes = 1);
    DRIVER_BOX(asked.dstY = 1);
    DRIVER_BOX((asked.dstY = 1, asked.Depth = 1));
    DRIVER_BOX((asked.dstXInBytes = 1, asked.Depth = asked.Height = 1));
    DRIVER_BOX((asked.dstXInBytes = 1, asked.dstPitch = 0, asked.Depth = asked.Height = 1));
    DRIVER_BOX((asked.dstY = 1, asked.dstHeight = 0, asked.Depth = 1));
    SHOW(cudaMemset2D(device, 4, 0, 8, 1));
    SHOW(cudaMemset3D({device, 16, 16, 4}, 0, {17, 4, 2}));
    SHOW(cudaMemset3D({device, 16, 16, 4}, 0, {16, 5, 2}));
    SHOW(cudaMemset3D({device, 16, 16, 4}, 0, {16, 5, 1}));
    SHOW(cudaMemset3D({device, 16, 16, 0}, 0, {16, 4, 1}));
    SHOW(cudaMemset3D({device, 16, 1, 4}, 0, {16, 4, 2}));
    SHOW(CU(cuMemsetD2D32)((CUdeviceptr)device, 18, 0, 4, 2));
    SHOW(CU(cuMemsetD2D32)((CUdeviceptr)device, 18, 0, 4, 1));
    SHOW(CU(cuMemsetD16)((CUdeviceptr)device + 1, 0, 0));
    EACH(unsigned, flags, 1, 2, 4, 1u << 30) {
        SHOW(CU(cuStreamWriteValue32)(stream, (CUdeviceptr)device, 0, flags));
        SHOW((cudaMemset(device, flags == 2, 4), CU(cuStreamWaitValue32)(stream, (CUdeviceptr)device, flags == 2, flags)));
    }
    SHOW(CU(cuStreamWriteValue64)(stream, (CUdeviceptr)device + 4, 0, 0));
    SHOW(CU(cuStreamWriteValue32)(stream, (CUdeviceptr)pageable, 0, 0));
    SHOW(CU(cuStreamWriteValue32)(stream, (CUdeviceptr)managed, 0, 0));
    static CUstreamBatchMemOpParams steps[257];
    for (auto& step : steps) step.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32, step.writeValue.address = (CUdeviceptr)device;
    EACH(unsigned, count, 255, 256, 257) SHOW(CU(cuStreamBatchMemOp)(stream, count, steps, 0));
    SHOW((steps[0] = {CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES}, CU(cuStreamBatchMemOp)(stream, 1, steps, 0)));
    SHOW((steps[0] = {CU_STREAM_MEM_OP_BARRIER}, CU(cuStreamBatchMemOp)(stream, 1, steps, 0)));
    SHOW((steps[0].memoryBarrier.flags = 9, CU(cuStreamBatchMemOp)(stream, 1, steps, 0)));
}

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(copies_that_wait), TOPIC(others_that_wait), TOPIC(synchronous_memory), TOPIC(batches), TOPIC(shapes)});
}
