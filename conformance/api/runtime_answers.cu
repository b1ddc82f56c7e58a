// Right and wrong calls of the runtime API.
#include "answers.h"

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int constant_value = 7;
__global__ void empty() {}
__global__ void __launch_bounds__(128) bounded() {}
__global__ void __cluster_dims__(2, 1, 1) paired() {}
__global__ void add(int* out, int amount) { out[threadIdx.x] += amount + constant_value; }
__global__ void staged(int* out) {
    __shared__ int tile[1000];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = tile[31 - threadIdx.x];
}
__global__ void wait_for(volatile int* flag) { while (!*flag) {} }
__global__ void say(int number) { printf("device %d\n", number); }
static void not_a_kernel() {}
static void CUDART_CB count(void* counter) { ++*static_cast<int*>(counter); }

int number, other, host[256], *device, *pinned, *managed;
size_t size, total;
unsigned flags;
void* pointer;
float milliseconds;
cudaStream_t stream, second;
cudaEvent_t event, later;

void devices() {
    cudaDeviceProp properties;
    SHOW(cudaGetDeviceCount(nullptr));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaGetDeviceProperties(&properties, 99));
    SHOW(cudaGetDeviceProperties(nullptr, 0));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)9999, 0));
    SHOW(cudaDeviceGetLimit(&size, (cudaLimit)99));
    SHOW(cudaDeviceSetLimit((cudaLimit)99, 1));
    SHOW((cudaDeviceSetLimit(cudaLimitStackSize, 2001), cudaDeviceGetLimit(&size, cudaLimitStackSize), size));
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 30));
    SHOW((cudaDeviceGetStreamPriorityRange(&number, &other), number * 100 + other));
    SHOW((cudaGetDeviceFlags(&flags), flags));
    SHOW(cudaSetDeviceFlags(0xffff));
    SHOW((cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), cudaGetDeviceFlags(&flags), flags));
    SHOW(cudaDeviceCanAccessPeer(&number, 0, 0));
    SHOW(number);
    SHOW(cudaDeviceCanAccessPeer(&number, 0, 99));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceDisablePeerAccess(0));
    SHOW(cudaDeviceSetCacheConfig((cudaFuncCache)9));
    SHOW((cudaRuntimeGetVersion(&number), number));
    SHOW((cudaDriverGetVersion(&number), number));
    printf("%s: %s\n", cudaGetErrorName(cudaErrorIllegalAddress), cudaGetErrorString(cudaErrorIllegalAddress));
    printf("%s: %s\n", cudaGetErrorName((cudaError_t)12345), cudaGetErrorString((cudaError_t)12345));
}

void describe(const char* name, const void* address) {
    cudaPointerAttributes found;
    int status = cudaPointerGetAttributes(&found, address);
    printf("%s: status %d type %d device %d on device %d on host %d\n", name, status, found.type, found.device,
           found.devicePointer != nullptr, found.hostPointer == address);
}

void memory() {
    SHOW(cudaMalloc(nullptr, 4));
    SHOW(cudaMalloc(&pointer, size_t(1) << 50));
    SHOW(cudaMalloc(&pointer, size_t(100) << 30));
    SHOW((pointer = host, cudaMalloc(&pointer, 0)));
    SHOW(pointer);
    SHOW((pointer = host, cudaMallocHost(&pointer, 0)));
    SHOW(pointer);
    SHOW((pointer = host, cudaMallocManaged(&pointer, 0)));
    SHOW(cudaMallocManaged(&pointer, 4, 9));
    SHOW(cudaHostAlloc(&pointer, 4, 99));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(host));
    SHOW(cudaFreeHost(nullptr));
    SHOW((cudaMalloc(&pointer, 4), cudaFree(pointer), cudaFree(pointer)));
    SHOW((cudaMallocPitch(&pointer, &size, 100, 3), size));
    SHOW((cudaMemGetInfo(&size, &total), size < total));
    SHOW(cudaHostGetDevicePointer(&pointer, host, 0));
    SHOW(cudaHostGetDevicePointer(&pointer, pinned, 1));
    SHOW((cudaHostGetDevicePointer(&pointer, pinned + 1, 0), pointer == pinned + 1));
    SHOW((cudaHostGetFlags(&flags, pinned), flags));
    SHOW(cudaHostGetFlags(&flags, host));
    describe("device", device + 1), describe("pinned", pinned), describe("managed", managed);
    describe("pageable", host), describe("null", nullptr);
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(nullptr, 4, 0));
    SHOW(cudaHostRegister(host, 0, 0));
    SHOW(cudaHostRegister(pinned, 4, 0));
    SHOW(cudaHostRegister(host, 512, 0));
    SHOW(cudaHostRegister(host + 1, 4, 0));
    SHOW(cudaHostRegister(host + 128, 512, 0));
    describe("registered", host + 1);
    SHOW(cudaHostUnregister(host + 1));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostUnregister(host + 128));
    cudaMemLocation here = {cudaMemLocationTypeDevice, 0};
    SHOW(cudaMemPrefetchAsync(managed, 1024, here, 0));
    SHOW(cudaMemPrefetchAsync(device, 1024, here, 0));
    SHOW(cudaMemAdvise(managed, 1024, cudaMemAdviseSetReadMostly, here));
    SHOW(cudaMemAdvise(device, 1024, cudaMemAdviseSetReadMostly, here));
    SHOW((cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributeReadMostly, managed, 1024), number));
    SHOW((cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributePreferredLocation, managed, 1024), number));
    SHOW((cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributeLastPrefetchLocation, managed, 1024), number));
    SHOW(cudaFreeAsync(host, 0));
    SHOW((cudaMallocAsync(&pointer, 4, 0), cudaFree(pointer)));
    SHOW((cudaMalloc(&pointer, 4), cudaFreeAsync(pointer, 0)));
}

void copies() {
    SHOW(cudaMemcpy(device, host, 1024, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, nullptr, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device + 1, host, 1024, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, device + 1, 1024, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(pinned + 1, device, 1024, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(host, host + 1, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, host + 1, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, device + 1, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, device + 1, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(pinned, device, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(pinned, device, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(host, host + 1, 4, cudaMemcpyDefault));
    SHOW(cudaMemcpy2D(device, 16, host, 32, 32, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(device, 512, host, 32, 32, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(device, 512, host, 32, 0, 3, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(device, 0, 1025));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(pinned, 0, 4));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemset2D(device, 16, 0, 32, 2));
    SHOW(cudaMemcpyToSymbol(number, host, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 8, 12));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW((cudaMemcpyFromSymbol(host, table, 8, 8), host[0] * 10 + host[1]));
    SHOW((cudaGetSymbolSize(&size, table), size));
    SHOW(cudaGetSymbolAddress(&pointer, number));
    SHOW((cudaGetSymbolAddress(&pointer, table), cudaFree(pointer)));
}

cudaError_t launch_cluster(const void* kernel, int blocks, unsigned cluster) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {cluster, 1, 1};
    cudaLaunchConfig_t config = {dim3(blocks), dim3(32), 0, 0, &attribute, 1};
    return cudaLaunchKernelExC(&config, kernel, nullptr);
}

void launches() {
    LAUNCH(empty<<<0, 32>>>());
    LAUNCH(empty<<<1, 0>>>());
    LAUNCH(empty<<<1, 1025>>>());
    LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(empty<<<1, dim3(64, 32)>>>());
    LAUNCH(empty<<<dim3(1, 65536), 1>>>());
    LAUNCH(bounded<<<1, 256>>>());
    LAUNCH(empty<<<1, 1, 49152>>>());
    LAUNCH(empty<<<1, 1, 49153>>>());
    LAUNCH(staged<<<1, 32, 49152>>>(device));
    LAUNCH(paired<<<3, 1>>>());
    LAUNCH(paired<<<4, 1>>>());
    SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
    SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
    SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    SHOW(cudaFuncSetAttribute(staged, (cudaFuncAttribute)99, 1));
    LAUNCH(staged<<<1, 32, 100000>>>(device));
    cudaFuncAttributes found;
    for (const void* kernel : {(const void*)staged, (const void*)bounded, (const void*)paired, (const void*)add}) {
        cudaFuncGetAttributes(&found, kernel);
        printf("shared %zu const %zu local %zu threads %d registers %d ptx %d binary %d dynamic %d carveout %d cluster %d %d %d\n",
               found.sharedSizeBytes, found.constSizeBytes, found.localSizeBytes, found.maxThreadsPerBlock, found.numRegs,
               found.ptxVersion, found.binaryVersion, found.maxDynamicSharedSizeBytes, found.preferredShmemCarveout,
               found.clusterDimMustBeSet, found.requiredClusterWidth, found.requiredClusterHeight);
    }
    SHOW(cudaFuncGetAttributes(&found, (const void*)not_a_kernel));
    SHOW(cudaLaunchKernel((const void*)not_a_kernel, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchKernel((const void*)nullptr, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchKernel((const void*)add, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchCooperativeKernel((const void*)empty, 265, 1024, nullptr, 0, 0));
    SHOW(launch_cluster((const void*)empty, 8, 4));
    SHOW(launch_cluster((const void*)empty, 8, 3));
    SHOW(launch_cluster((const void*)empty, 16, 16));
    SHOW(launch_cluster((const void*)paired, 8, 4));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, staged, 96, 20000), number));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 32, 60000), number));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 256, 0), number));
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 2048, 0), number));
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 0, 0));
    SHOW((cudaOccupancyMaxPotentialBlockSize(&number, &other, staged), number * 10000 + other));
    SHOW((cudaOccupancyAvailableDynamicSMemPerBlock(&size, staged, 4, 128), size));
    SHOW((cudaFuncGetParamInfo((const void*)add, 1, &size, &total), size * 100 + total));
    SHOW(cudaFuncGetParamInfo((const void*)add, 2, &size, &total));
}

void streams() {
    cudaEvent_t untimed;
    SHOW(cudaStreamCreateWithFlags(&stream, 9));
    SHOW(cudaEventCreateWithFlags(&event, 99));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaEventDestroy(nullptr));
    SHOW(cudaEventRecord(nullptr));
    SHOW((cudaStreamCreateWithPriority(&stream, 1, -99), cudaStreamGetPriority(stream, &number), number));
    SHOW((cudaStreamGetFlags(stream, &flags), flags));
    cudaStreamCreate(&second), cudaEventCreate(&event), cudaEventCreate(&later);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    SHOW(cudaEventQuery(event));
    SHOW(cudaEventSynchronize(event));
    SHOW(cudaStreamWaitEvent(stream, event));
    SHOW(cudaStreamWaitEvent(stream, event, 9));
    SHOW(cudaEventElapsedTime(&milliseconds, event, later));
    SHOW((cudaEventRecord(event), cudaEventRecord(untimed), cudaDeviceSynchronize()));
    SHOW(cudaEventElapsedTime(&milliseconds, event, untimed));
    SHOW(cudaLaunchHostFunc(stream, nullptr, nullptr));
    *pinned = 0;
    LAUNCH(wait_for<<<1, 1, 0, stream>>>(pinned));
    SHOW(cudaEventRecord(later, stream));
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaGetLastError());
    SHOW(cudaEventQuery(later));
    SHOW(cudaEventElapsedTime(&milliseconds, event, later));
    SHOW(cudaStreamQuery(0));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyHostToDevice));
    *pinned = 1;
    SHOW(cudaStreamSynchronize(stream));
    say<<<1, 1>>>(1), puts("host before the wait"), cudaDeviceSynchronize(), puts("host after the wait");
    say<<<1, 1>>>(2), cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost), puts("host after the copy");
    SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 1 << 20));
}

void graphs() {
    cudaGraph_t graph, longer;
    cudaGraphExec_t executable;
    cudaStreamCaptureStatus status;
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW((cudaStreamIsCapturing(stream, &status), status));
    SHOW(cudaStreamSynchronize(stream));
    SHOW((cudaStreamIsCapturing(stream, &status), status));
    LAUNCH(empty<<<1, 1, 0, stream>>>());
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(graph);
    SHOW((cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaMalloc(&pointer, 4)));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW((cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), cudaMalloc(&pointer, 4)));
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW((cudaStreamBeginCapture(second, cudaStreamCaptureModeGlobal), cudaMemsetAsync(device, 0, 4, 0)));
    SHOW(cudaStreamEndCapture(second, &graph));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventRecord(event, stream), cudaStreamWaitEvent(second, event), empty<<<1, 1, 0, second>>>();
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW((cudaStreamIsCapturing(second, &status), status));

    int calls = 0;
    cudaMemset(device, 0, 4), cudaDeviceSynchronize();
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    add<<<1, 1, 0, stream>>>(device, 1), cudaLaunchHostFunc(stream, count, &calls);
    cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, stream);
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW((cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &size), size));
    SHOW(cudaGraphInstantiate(&executable, graph));
    SHOW((cudaGraphLaunch(executable, stream), cudaGraphLaunch(executable, 0), cudaDeviceSynchronize(), host[0] * 10 + calls));
    cudaGraphNode_t first, last;
    cudaGraphExecUpdateResultInfo update;
    cudaGraphClone(&longer, graph), cudaGraphAddEmptyNode(&first, longer, nullptr, 0);
    SHOW(cudaGraphExecUpdate(executable, longer, &update));
    SHOW(update.result);
    SHOW(cudaGraphAddEmptyNode(&last, graph, &first, 1));
    SHOW(cudaGraphAddEmptyNode(&last, longer, &first, 1));
    SHOW(cudaGraphAddDependencies(longer, &first, &last, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(longer, &last, &first, nullptr, 1));
    SHOW(cudaGraphAddDependencies(longer, &last, &first, nullptr, 1));
    SHOW(cudaGraphInstantiate(&executable, longer));
    cudaKernelNodeParams parameters;
    SHOW(cudaGraphKernelNodeGetParams(first, &parameters));
    SHOW(cudaGraphLaunch(nullptr, stream));
    SHOW(cudaGraphDestroy(nullptr));
}

void after_a_fault() {
    LAUNCH(add<<<1, 1>>>(nullptr, 1));
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaMalloc(&pointer, 4));
    SHOW(cudaFree(device));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaEventCreate(&event));
    SHOW(cudaGetDevice(&number));
    SHOW(cudaGetDeviceCount(&number));
    SHOW(cudaSetDevice(0));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
    LAUNCH(empty<<<1, 1>>>());
    SHOW(cudaDeviceReset());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&pointer, 4));
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    devices();
    cudaMalloc(&device, 1024), cudaMallocHost(&pinned, 1024), cudaMallocManaged(&managed, 1024);
    memory(), copies(), launches(), streams(), graphs(), after_a_fault();
}
