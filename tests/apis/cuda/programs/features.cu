// Less common calls, each checked against what the CUDA manuals promise. Prints "ok" or the lines that fail.
#include "answers.h"

int failures;
#define EXPECT(...) ((__VA_ARGS__) ? 0 : (++failures, printf("line %d: %s\n", __LINE__, #__VA_ARGS__)))
#define OK(...) EXPECT((int)(__VA_ARGS__) == 0)

__global__ void add(int* total, int amount) { *total += amount; }
__global__ void count_down(int* left, cudaGraphConditionalHandle again) { cudaGraphSetConditional(again, --*left); }
__global__ void choose(cudaGraphConditionalHandle which, int value) { cudaGraphSetConditional(which, value); }

int* cell;
cudaStream_t stream;

int take() {
    cudaDeviceSynchronize();
    int value = *cell;
    return *cell = 0, value;
}

template <typename Work>
void capture_into(cudaGraph_t graph, Work work) {
    OK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    work();
    OK(cudaStreamEndCapture(stream, &graph));
}

cudaGraphExec_t launch(cudaGraph_t graph) {
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream));
    return executable;
}

cudaGraph_t* add_conditional(cudaGraph_t graph, cudaGraphConditionalHandle handle, cudaGraphConditionalNodeType type, int size) {
    cudaGraphNode_t before, node;
    size_t count = 1;
    cudaGraphGetNodes(graph, &before, &count);
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    parameters.conditional.handle = handle, parameters.conditional.type = type, parameters.conditional.size = size;
    OK(cudaGraphAddNode(&node, graph, &before, nullptr, count, &parameters));
    return parameters.conditional.phGraph_out;
}

void conditionals() {
    cudaGraph_t loop, cases;
    cudaGraphConditionalHandle handle;
    cudaGraphCreate(&loop, 0), cudaGraphCreate(&cases, 0);
    OK(cudaGraphConditionalHandleCreate(&handle, loop, 1, cudaGraphCondAssignDefault));
    capture_into(add_conditional(loop, handle, cudaGraphCondTypeWhile, 1)[0],
                 [&] { add<<<1, 1, 0, stream>>>(cell, 10), count_down<<<1, 1, 0, stream>>>(cell + 1, handle); });
    cell[1] = 3;
    cudaGraphExec_t executable = launch(loop);
    EXPECT(take() == 30);
    cell[1] = 2, cudaGraphLaunch(executable, stream);
    EXPECT(take() == 20);

    OK(cudaGraphConditionalHandleCreate(&handle, cases));
    capture_into(cases, [&] { choose<<<1, 1, 0, stream>>>(handle, 2); });
    cudaGraph_t* bodies = add_conditional(cases, handle, cudaGraphCondTypeSwitch, 4);
    for (int i = 0; i < 4; ++i) capture_into(bodies[i], [&] { add<<<1, 1, 0, stream>>>(cell, 1 << i); });
    launch(cases);
    EXPECT(take() == 4);
}

void edited_nodes() {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaKernelNodeParams found;
    size_t count = 1;
    cudaGraphCreate(&graph, 0);
    capture_into(graph, [] { add<<<1, 1, 0, stream>>>(cell, 5); });
    cudaGraphGetNodes(graph, &node, &count);
    OK(cudaGraphKernelNodeGetParams(node, &found));
    EXPECT(found.func == (void*)add && *static_cast<int*>(found.kernelParams[1]) == 5);
    cudaGraphExec_t executable = launch(graph);
    int amount = 100;
    void* arguments[] = {&cell, &amount};
    found.kernelParams = arguments;
    OK(cudaGraphExecKernelNodeSetParams(executable, node, &found));
    cudaGraphLaunch(executable, stream);
    OK(cudaGraphNodeSetEnabled(executable, node, 0));
    cudaGraphLaunch(executable, stream);
    EXPECT(take() == 105);
}

void memory_in_graphs() {
    cudaGraph_t graph;
    cudaGraphCreate(&graph, 0);
    capture_into(graph, [] {
        int* scratch;
        OK(cudaMallocAsync(&scratch, 4, stream));
        cudaMemsetAsync(scratch, 0, 4, stream), add<<<1, 1, 0, stream>>>(scratch, 9);
        cudaMemcpyAsync(cell, scratch, 4, cudaMemcpyDefault, stream);
        OK(cudaFreeAsync(scratch, stream));
    });
    cudaGraphExec_t executable = launch(graph);
    EXPECT(take() == 9);
    cudaGraphLaunch(executable, stream);
    EXPECT(take() == 9);
    size_t held;
    cudaGraphExecDestroy(executable), cudaGraphDestroy(graph), cudaDeviceGraphMemTrim(0);
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &held));
    EXPECT(held == 0);
}

void user_objects() {
    static volatile int destroyed;
    cudaGraph_t graph;
    cudaUserObject_t owned;
    cudaGraphCreate(&graph, 0);
    OK(cudaUserObjectCreate(&owned, nullptr, [](void*) { destroyed = 1; }, 1, cudaUserObjectNoDestructorSync));
    OK(cudaGraphRetainUserObject(graph, owned, 1, cudaGraphUserObjectMove));
    cudaGraphExec_t executable = launch(graph);
    cudaGraphDestroy(graph), take();
    EXPECT(!destroyed);
    cudaGraphExecDestroy(executable);
    while (!destroyed) {}
}

void boxes() {
    char source[4][3][8], back[2][2][5] = {};
    for (int i = 0; i < 96; ++i) (&source[0][0][0])[i] = i;
    cudaPitchedPtr volume;
    OK(cudaMalloc3D(&volume, make_cudaExtent(8, 3, 4)));
    cudaMemcpy3DParms in = {}, out = {};
    in.srcPtr = make_cudaPitchedPtr(source, 8, 8, 3), in.dstPtr = volume, in.extent = make_cudaExtent(8, 3, 4);
    out.srcPtr = volume, out.srcPos = make_cudaPos(2, 1, 2), out.dstPtr = make_cudaPitchedPtr(back, 5, 5, 2);
    out.extent = make_cudaExtent(5, 2, 2), in.kind = out.kind = cudaMemcpyDefault;
    OK(cudaMemcpy3D(&in)), OK(cudaMemset3D(volume, 127, make_cudaExtent(3, 2, 3))), OK(cudaMemcpy3D(&out));
    EXPECT(back[0][0][0] == 127 && back[0][0][1] == source[2][1][3] && back[1][1][0] == source[3][2][2]);
}

void long_copies() {
    constexpr int COUNT = 5000001;  // the simulator moves this in several parts
    int *source = new int[COUNT], *back = new int[COUNT](), *device;
    for (int i = 0; i < COUNT; ++i) source[i] = i + 1;
    cudaMalloc(&device, COUNT * sizeof(int));
    OK(cudaMemcpy(device, source, COUNT * sizeof(int), cudaMemcpyHostToDevice));
    OK(cudaMemcpy(back, device, COUNT * sizeof(int), cudaMemcpyDeviceToHost));
    EXPECT(memcmp(source, back, COUNT * sizeof(int)) == 0);
}

void values_in_streams() {
    cudaMallocHost(&cell, sizeof *cell), take();  // a stream cannot wait on managed memory
    cudaStream_t other;
    cudaStreamCreate(&other);
    OK(CU(cuStreamWaitValue32)(stream, (CUdeviceptr)cell, 3, CU_STREAM_WAIT_VALUE_GEQ));
    add<<<1, 1, 0, stream>>>(cell, 10);
    EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
    add<<<1, 1, 0, other>>>(cell, 3);
    EXPECT(take() == 13);
    OK(CU(cuStreamWriteValue32)(stream, (CUdeviceptr)cell, 77, 0));
    EXPECT(take() == 77);
    cudaGraph_t graph;
    cudaGraphNode_t node;
    size_t count = 1;
    CUDA_BATCH_MEM_OP_NODE_PARAMS batch;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), CU(cuStreamWriteValue32)(stream, (CUdeviceptr)cell, 8, 0);
    cudaStreamEndCapture(stream, &graph), cudaGraphGetNodes(graph, &node, &count);
    EXPECT(!CU(cuGraphBatchMemOpNodeGetParams)(node, &batch) && batch.count == 1 && batch.paramArray->writeValue.value == 8);
}

void discovery() {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device;
    char name[96];
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    auto by_index = (int (*)(unsigned, void**))dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    OK(((int (*)())dlsym(library, "nvmlInit_v2"))());
    EXPECT(by_index(99, &device) == 2);
    OK(by_index(0, &device));
    OK(((int (*)(void*, char*, unsigned))dlsym(library, "nvmlDeviceGetName"))(device, name, sizeof name));
    EXPECT(strcmp(name, properties.name) == 0);
}

int main() {
    cudaMallocManaged(&cell, 2 * sizeof *cell), cudaStreamCreate(&stream), take();
    conditionals(), edited_nodes(), memory_in_graphs(), user_objects(), boxes(), long_copies(), values_in_streams(), discovery();
    OK(cudaGetLastError());
    if (!failures) puts("ok");
}
