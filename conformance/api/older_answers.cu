// The driver's calls as programs built with CUDA 11.8 and 12 bind to them.
#include "graph_questions.h"

// -1 for a name that is not exported.
template <class... Arguments> int call(const char* name, Arguments... given) {
    auto function = (int (*)(Arguments...))dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    return function ? function(given...) : -1;
}

const size_t NONE = 0, ONE = 1;
CUcontext context;

void graphs() {
    cudaGraphNode_t from[2], to[2], culprit;
    graph = new_graph(), first = added(graph, KERNEL), last = added(graph, KERNEL);
    auto list = [&](const char* label) {
        ROW(("%s", label), (count = 2, call("cuGraphGetEdges", graph, from, to, &count)),
            (count = 2, call("cuGraphNodeGetDependencies", last, from, &count)),
            (count = 2, call("cuGraphNodeGetDependentNodes", first, to, &count)),
            call("cuGraphRemoveDependencies", graph, &first, &last, ONE));
    };
    cudaGraphEdgeData data = {1, 0, 1};
    SHOW(call("cuGraphAddDependencies", graph, &first, &last, ONE));
    list("a plain edge"), ROW(("its ends"), count, from[0] == first, to[0] == last);
    cudaGraphAddDependencies(graph, &first, &last, &data, 1), list("an edge with data");
    SHOW(call("cuGraphAddNode", &node, graph, &first, ONE, parameters_of(EMPTY, graph).for_driver()));
    show_edges("the graph", graph);

    struct {
        CUDA_KERNEL_NODE_PARAMS_v1 kernel;
        long long beyond[2];
    } asked = {{nullptr, 3, 1, 1, 1, 1, 1, 0, arguments}, {-1, -1}}, found = {{}, {-1, -1}};
    cudaGetFuncBySymbol(&asked.kernel.func, (void*)add), graph = new_graph();
    ROW(("a kernel node"), call("cuGraphAddKernelNode", &first, graph, nullptr, NONE, &asked),
        call("cuGraphKernelNodeGetParams", first, &found),
        found.kernel.func == asked.kernel.func, found.kernel.gridDimX, found.beyond[0],
        call("cuGraphKernelNodeSetParams", first, &asked));
    for (const char* name : {"cuGraphInstantiate", "cuGraphInstantiate_v2"}) {
        char log[8] = "unset";
        ROW(("%s", name), (culprit = first, call(name, &executable, graph, &culprit, log, sizeof log)),
            culprit != nullptr, log[0], launch(), read_back());
    }
    asked.kernel.gridDimX = 10;
    ROW(("set in the executable"), call("cuGraphExecKernelNodeSetParams", executable, first, &asked), launch(),
        read_back());
    int result = 7;
    for (Kind kind : {KERNEL, FILL})
        ROW(("update with a %s", KIND_NAMES[kind]), call("cuGraphExecUpdate", executable, other = graph_of(kind),
            &culprit, &result), result, place(other, culprit));
    last = added(graph, EMPTY, {first}), cudaGraphAddDependencies(graph, &last, &first, nullptr, 1);
    ROW(("a cycle"), call("cuGraphInstantiate_v2", &executable, graph, &culprit, nullptr, NONE), place(graph, culprit));
}

void captures() {
    int status;
    unsigned long long id;
    for (const char* suffix : {"", "_ptsz"}) {
        auto named = [&](std::string name) { return strdup((name + suffix).c_str()); };
        ROW(("capture%s", suffix), call(named("cuStreamBeginCapture"), stream), cudaMemsetAsync(device, 0, 4, stream),
            call(named("cuStreamGetCaptureInfo"), stream, &status, &id), status,
            call(named("cuStreamUpdateCaptureDependencies"), stream, nullptr, NONE, 1),
            call(named("cuStreamGetCaptureInfo_v2"), stream, &status, &id, nullptr, nullptr, &count), count,
            cudaStreamEndCapture(stream, &graph));
    }
}

void nodes_in_contexts() {
    CUDA_MEMSET_NODE_PARAMS fill = {CUdeviceptr(device), 0, 1, 4, 1, 1};
    CUDA_MEMCPY3D copy = {}, found;
    copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = pinned, copy.dstMemoryType = CU_MEMORYTYPE_DEVICE,
        copy.dstDevice = CUdeviceptr(device);
    copy.WidthInBytes = 8, copy.dstXInBytes = 4, copy.Height = copy.Depth = 1;
    cudaMemcpy3DParms box;
    CUgraphConditionalHandle handle;
    CU(cuCtxGetCurrent)(&context);
    for (CUcontext given : {CUcontext(nullptr), context})
        ROW(("with a context: %d", given != nullptr),
            CU(cuGraphConditionalHandleCreate)(&handle, new_graph(), given, 0, 0),
            CU(cuGraphAddMemsetNode)(&node, new_graph(), nullptr, 0, &fill, given),
            CU(cuGraphAddMemcpyNode)(&node, new_graph(), nullptr, 0, &copy, given));
    ROW(("read back"), CU(cuGraphMemcpyNodeGetParams)(node, &found), found.dstXInBytes, found.srcHost == pinned,
        cudaGraphMemcpyNodeGetParams(node, &box),
        box.kind, box.dstPos.x, box.dstPtr.ptr == device);
}

void the_rest() {
    int limit[] = {CU_EXEC_AFFINITY_TYPE_SM_COUNT, 8};
    ROW(("contexts"), call("cuCtxCreate_v3", &context, nullptr, 0, 0, 0), CU(cuCtxDestroy)(context),
        call("cuCtxCreate_v3", &context, limit, 1, 0, 0),
        call("cuCtxCreate_v3", &context, nullptr, 1, 0, 0));
    SHOW(call("cuProfilerInitialize", "/dev/null", "/dev/null", 0));
    void* function;
    int outcome;
    for (auto [version, flags] : {std::pair{0, 0}, {11080, 0}, {13000, 3}, {13000, 4}, {13010, 0}})
        ROW(("find for version %d with flags %d", version, flags),
            (outcome = 7, call("cuGetProcAddress_v2", "cuMemcpy", &function, version, size_t(flags), &outcome)),
            outcome);
    ROW(("find what is not there"), (function = &outcome,
        call("cuGetProcAddress", "cuGraphAddNode", &function, 11080, NONE)), function == &outcome);
    for (const char* name : {"cuProfilerInitialize", "cuGraphicsGLRegisterBuffer", "cuGLMapBufferObject",
        "cuEGLStreamConsumerConnect", "cuVDPAUGetDevice"})
        ROW(("find %s", name), call("cuGetProcAddress", name, &function, 11080, size_t(2)));
}

int main(int, char** argument) { return ask(argument, {graphs, captures, the_rest, nodes_in_contexts}); }
