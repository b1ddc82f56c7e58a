// Right and wrong calls of the less common kinds, in both APIs.
#include <sys/wait.h>
#include <unistd.h>

#include "answers.h"

__global__ void set(int* out, int value) { *out = value; }

int number, host[64], *device, *managed;
void* pointer;
cudaStream_t stream;
cudaGraph_t graph;
cudaGraphExec_t executable;
cudaArray_t array;
cudaMemLocation on_device = {cudaMemLocationTypeDevice, 0}, on_host = {cudaMemLocationTypeHost, 0};

int read_back(int index) { return cudaMemcpy(&number, device + index, 4, cudaMemcpyDeviceToHost), number; }

void with_visible(const char* devices) {
    if (fork()) return (void)wait(nullptr);
    setenv("CUDA_VISIBLE_DEVICES", devices, 1);
    int count = 7, status = cudaGetDeviceCount(&count);
    printf("visible '%s': %d, %d devices; %d", devices, status, count, cudaMalloc(&pointer, 4));
    printf(" %d", CU(cuInit)(0));
    printf(" %d\n", CU(cuDeviceGetCount)(&count));
    exit(0);
}

void devices() {
    int ordinals[] = {0, 99};
    SHOW(cudaSetValidDevices(ordinals, 2));
    SHOW(cudaSetValidDevices(ordinals, -1));
    SHOW(cudaSetValidDevices(nullptr, 1));
    SHOW(cudaSetValidDevices(nullptr, 0));
    SHOW(cudaSetValidDevices(ordinals, 1));
    cudaFree(nullptr);
    unsigned capabilities[2] = {9, 9};
    cudaAtomicOperation operations[] = {cudaAtomicOperationCAS, (cudaAtomicOperation)99};
    SHOW(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 1, 0));
    SHOW(capabilities[0]);
    SHOW(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 2, 0));
    SHOW(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 0, 0));
    SHOW(cudaDeviceGetHostAtomicCapabilities(capabilities, operations, 1, 99));
    CUdevprop old;
    SHOW(CU(cuDeviceGetProperties)(&old, 99));
    SHOW(CU(cuDeviceGetProperties)(&old, 0));
    for (int i = 0; i < 14; i++) printf("%d%c", ((int*)&old)[i], i < 13 ? ' ' : '\n');
    SHOW(CU(cuDeviceGetExecAffinitySupport)(&number, CU_EXEC_AFFINITY_TYPE_SM_COUNT, 0));
    SHOW(number);
    SHOW(CU(cuDeviceGetExecAffinitySupport)(&number, (CUexecAffinityType)9, 0));
    SHOW(CU(cuDeviceGetLuid)((char*)host, (unsigned*)&number, 0));
    CUcontext context;
    cudaEvent_t event;
    cudaEventCreate(&event), cudaEventRecord(event), CU(cuCtxGetCurrent)(&context);
    SHOW(CU(cuCtxWaitEvent)(context, event));
    SHOW(CU(cuCtxWaitEvent)(context, nullptr));
}

void batches_of_copies() {
    for (int i = 0; i < 64; i++) host[i] = i;
    cudaMemcpy3DBatchOp copies[2] = {};
    for (auto& copy : copies) copy.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    copies[0].src.type = copies[1].dst.type = cudaMemcpyOperandTypePointer;
    copies[0].dst.type = copies[1].src.type = cudaMemcpyOperandTypeArray;
    copies[0].src.op.ptr = {host, 8, 0}, copies[0].dst.op.array = {array, {1, 2, 0}}, copies[0].extent = {3, 2, 1};
    copies[1].src.op.array = {array, {1, 2, 0}}, copies[1].dst.op.ptr = {device, 0, 0}, copies[1].extent = {3, 2, 1};
    SHOW(cudaMemcpy3DBatchAsync(1, copies, 0, stream));
    SHOW(cudaMemcpy3DBatchAsync(1, copies + 1, 0, stream));
    SHOW(read_back(2) * 100 + read_back(4));
    SHOW(cudaMemcpy3DBatchAsync(0, copies, 0, stream));
    SHOW(cudaMemcpy3DBatchAsync(1, copies, 1, stream));
    SHOW(cudaMemcpy3DBatchAsync(1, copies, 0, nullptr));
    SHOW((copies[0].src.op.ptr.rowLength = 2, cudaMemcpy3DBatchAsync(1, copies, 0, stream)));
    SHOW((copies[1].extent.width = 99, cudaMemcpy3DBatchAsync(1, copies + 1, 0, stream)));
    SHOW((copies[1].extent.width = 0, cudaMemcpy3DBatchAsync(1, copies + 1, 0, stream)));
    copies[0].dst.type = cudaMemcpyOperandTypePointer;
    copies[0].src.op.ptr = {host, 16, 4}, copies[0].dst.op.ptr = {device, 0, 0}, copies[0].extent = {4, 2, 2};
    SHOW(cudaMemcpy3DBatchAsync(1, copies, 0, stream));
    SHOW(read_back(1) * 10000 + read_back(2) * 100 + read_back(3));
    SHOW((copies[0].srcAccessOrder = cudaMemcpySrcAccessOrderInvalid, cudaMemcpy3DBatchAsync(1, copies, 0, stream)));
}

int range(cudaMemRangeAttribute which) { return number = 77, cudaMemRangeGetAttribute(&number, 4, which, managed, 8192), number; }

void managed_ranges() {
    void* starts[] = {managed, device};
    size_t sizes[] = {8192, 4}, first[] = {0}, second[] = {1};
    SHOW(range(cudaMemRangeAttributeLastPrefetchLocationType));
    SHOW(range(cudaMemRangeAttributePreferredLocationType));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 1, &on_device, first, 1, 0, stream));
    cudaStreamSynchronize(stream);
    SHOW(range(cudaMemRangeAttributeLastPrefetchLocationType));
    SHOW(range(cudaMemRangeAttributeLastPrefetchLocationId));
    SHOW(cudaMemAdvise(managed, 8192, cudaMemAdviseSetPreferredLocation, on_host));
    SHOW(range(cudaMemRangeAttributePreferredLocationType));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 2, &on_device, first, 1, 0, stream));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 0, &on_device, first, 1, 0, stream));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 1, &on_device, second, 1, 0, stream));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 1, &on_device, first, 0, 0, stream));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 1, &on_device, first, 1, 1, stream));
    SHOW(cudaMemPrefetchBatchAsync(starts, sizes, 1, &on_device, first, 1, 0, nullptr));
    SHOW(cudaMemDiscardBatchAsync(starts, sizes, 1, 0, stream));
    SHOW(cudaMemDiscardBatchAsync(starts, sizes, 2, 0, stream));
    SHOW(cudaMemDiscardBatchAsync(starts, sizes, 1, 1, stream));
    SHOW(cudaMemDiscardAndPrefetchBatchAsync(starts, sizes, 1, &on_host, first, 1, 0, stream));
    cudaStreamSynchronize(stream);
    SHOW(range(cudaMemRangeAttributeLastPrefetchLocation));
}

void host_pools() {
    cudaMemPool_t pool = nullptr, current;
    SHOW(cudaMemGetDefaultMemPool(&pool, &on_host, cudaMemAllocationTypePinned));
    SHOW((cudaMemGetMemPool(&current, &on_host, cudaMemAllocationTypePinned), current == pool));
    SHOW(cudaMallocFromPoolAsync(&pointer, 4, pool, stream));
    cudaPointerAttributes attributes;
    SHOW((cudaStreamSynchronize(stream), cudaPointerGetAttributes(&attributes, pointer), attributes.type));
    SHOW(cudaMemPoolDestroy(pool));
    SHOW(cudaMemSetMemPool(&on_device, cudaMemAllocationTypePinned, pool));
    SHOW(cudaMemGetDefaultMemPool(&pool, &on_device, cudaMemAllocationTypeManaged));
    SHOW(cudaMallocFromPoolAsync(&pointer, 4, pool, stream));
    SHOW((cudaStreamSynchronize(stream), cudaPointerGetAttributes(&attributes, pointer), attributes.type));
    SHOW(cudaDeviceSetMemPool(0, pool));
    SHOW(cudaMemGetDefaultMemPool(&pool, &on_device, cudaMemAllocationTypeInvalid));
}

void compressible_memory() {
    CUmemAllocationProp asked = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}}, found = {};
    CUmemGenericAllocationHandle memory;
    asked.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_GENERIC;
    SHOW((CU(cuDeviceGetAttribute)(&number, CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED, 0), number));
    SHOW(CU(cuMemCreate)(&memory, 2 << 20, &asked, 0));
    SHOW((CU(cuMemGetAllocationPropertiesFromHandle)(&found, memory), found.allocFlags.compressionType));
}

void memory_operations() {
    CUstreamBatchMemOpParams steps[3] = {};
    steps[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)device, {5}};
    steps[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, (CUdeviceptr)device, {5}, CU_STREAM_WAIT_VALUE_EQ};
    steps[2].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, (CUdeviceptr)(device + 2)};
    steps[2].writeValue.value64 = 6ull << 32;
    SHOW(CU(cuStreamBatchMemOp)(stream, 3, steps, 0));
    SHOW(read_back(0) * 100 + read_back(3));
    SHOW(CU(cuStreamBatchMemOp)(stream, 0, steps, 0));
    SHOW(CU(cuStreamBatchMemOp)(stream, 3, steps, 1));
    CUDA_BATCH_MEM_OP_NODE_PARAMS asked = {nullptr, 3, steps}, found = {};
    CU(cuCtxGetCurrent)(&asked.ctx);
    CUgraphNode node;
    CUgraphNodeType type;
    cudaGraphCreate(&graph, 0);
    SHOW(CU(cuGraphAddBatchMemOpNode)(&node, graph, nullptr, 0, &asked));
    SHOW((CU(cuGraphNodeGetType)(node, &type), type));
    SHOW(CU(cuGraphBatchMemOpNodeGetParams)(node, &found));
    SHOW(found.count * 100 + found.paramArray[1].waitValue.value);
    cudaGraphInstantiate(&executable, graph);
    steps[2].writeValue.value64 = 7ull << 32;
    SHOW(CU(cuGraphExecBatchMemOpNodeSetParams)(executable, node, &asked));
    SHOW((cudaGraphLaunch(executable, stream), read_back(3)));
    SHOW((steps[0].writeValue.address += 2, CU(cuStreamBatchMemOp)(stream, 1, steps, 0)));
    SHOW((steps[0].operation = (CUstreamBatchMemOpType)99, CU(cuStreamBatchMemOp)(stream, 1, steps, 0)));
}

void nodes() {
    cudaGraphNode_t first, second, copy;
    void* arguments[] = {&device, &number};
    cudaKernelNodeParams kernel = {(void*)set, dim3(2), dim3(1), 0, arguments};
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel), cudaGraphAddKernelNode(&second, graph, nullptr, 0, &kernel);
    cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, device, host, 16, cudaMemcpyHostToDevice);
    cudaKernelNodeAttrValue value = {};
    for (int which = 0; which < 18; which++) {
        int status = cudaGraphKernelNodeGetAttribute(first, (cudaKernelNodeAttrID)which, &(value = {}));
        printf("kernel attribute %d: %d, %d\n", which, status, *(int*)&value);
    }
    SHOW((value = {}, value.priority = -2, cudaGraphKernelNodeSetAttribute(first, cudaLaunchAttributePriority, &value)));
    SHOW((value.cooperative = 1, cudaGraphKernelNodeSetAttribute(first, cudaLaunchAttributeCooperative, &value)));
    SHOW((value.clusterDim = {2, 1, 1}, cudaGraphKernelNodeSetAttribute(first, cudaLaunchAttributeClusterDimension, &value)));
    SHOW(cudaGraphKernelNodeCopyAttributes(second, first));
    for (cudaGraphNode_t node : {first, second}) {
        SHOW((cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributePriority, &value), value.priority));
        SHOW((cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeCooperative, &value), value.cooperative));
        SHOW((cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value), value.clusterDim.x));
    }
    SHOW(cudaGraphKernelNodeSetParams(first, &kernel));
    SHOW((cudaGraphKernelNodeGetAttribute(first, cudaLaunchAttributePriority, &value), value.priority));
    SHOW((cudaGraphKernelNodeGetAttribute(first, cudaLaunchAttributeCooperative, &value), value.cooperative));
    SHOW((cudaGraphKernelNodeGetAttribute(first, cudaLaunchAttributeClusterDimension, &value), value.clusterDim.x));
    SHOW(cudaGraphKernelNodeGetAttribute(copy, cudaLaunchAttributePriority, &value));
    SHOW(cudaGraphKernelNodeCopyAttributes(copy, first));
    CUDA_MEMCPY3D box;
    SHOW(CU(cuGraphMemcpyNodeGetParams)(first, &box));
    SHOW(CU(cuGraphMemcpyNodeGetParams)(copy, &box));
    SHOW(box.WidthInBytes * 100 + box.Height * 10 + box.Depth);
    SHOW(box.srcMemoryType * 10 + box.dstMemoryType);
    SHOW(box.srcHost == host && box.dstDevice == (CUdeviceptr)device);
}

void arrays() {
    cudaArray_t plane;
    cudaArraySparseProperties sparse;
    cudaArrayMemoryRequirements needs;
    SHOW(cudaArrayGetPlane(&plane, array, 0));
    SHOW(cudaArrayGetSparseProperties(&sparse, array));
    SHOW(cudaArrayGetMemoryRequirements(&needs, array, 0));
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (const char* choice : {"", "0", " 0", "0x", "99", "-1", "0,99", "99,0", "0,0", "none"}) with_visible(choice);
    devices();
    cudaChannelFormatDesc channels = cudaCreateChannelDesc<int>();
    cudaMalloc(&device, 1024), cudaMallocManaged(&managed, 8192), cudaMallocArray(&array, &channels, 8, 8);
    cudaStreamCreate(&stream);
    arrays(), nodes(), batches_of_copies(), managed_ranges(), host_pools(), memory_operations(), compressible_memory();
}
