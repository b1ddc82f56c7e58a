// Right and wrong ways to build, instantiate and update graphs.
#include <unistd.h>

#include "graph_questions.h"

__global__ void __cluster_dims__(2) paired(int*, int) {}
__global__ void end_round(int* rounds, cudaGraphConditionalHandle again, cudaGraphConditionalHandle inner) {
    cudaGraphSetConditional(again, ++*rounds < 3), cudaGraphSetConditional(inner, 0);
}

cudaGraph_t add_body(cudaGraph_t target, cudaGraphConditionalHandle handle, int type = 0, unsigned size = 1) {
    Parameters asked;
    asked->type = cudaGraphNodeTypeConditional;
    asked->conditional = {handle, cudaGraphConditionalNodeType(type), size};
    return cudaGraphAddNode(&node, target, nullptr, nullptr, 0, asked) ? nullptr : asked->conditional.phGraph_out[0];
}

cudaGraphConditionalHandle new_condition(cudaGraph_t target, unsigned value = 1, unsigned flags = 1) {
    cudaGraphConditionalHandle handle = 0;
    return cudaGraphConditionalHandleCreate(&handle, target, value, flags), handle;
}

cudaGraph_t child_of(cudaGraphNode_t parent) {
    cudaGraph_t child = nullptr;
    return cudaGraphChildGraphNodeGetGraph(parent, &child), child;
}

void show_instantiation(const char* label, cudaGraph_t source, unsigned long long flags = 0) {
    cudaGraphInstantiateParams asked = {flags, stream, nullptr, cudaGraphInstantiateResult(77)};
    unsigned long long kept = 77;
    int status = cudaGraphInstantiateWithParams(&executable, source, &asked);
    if (!status) cudaGraphExecGetFlags(executable, &kept), cudaGraphExecDestroy(executable);
    ROW(("instantiate %s with flags %llu", label, flags), status, asked.result_out, place(source, asked.errNode_out),
        kept);
}

void show_update(const char* label, cudaGraph_t source, const char* detail = "") {
    cudaGraphExecUpdateResultInfo info = {cudaGraphExecUpdateResult(77)};
    ROW(("update %s%s", label, detail), cudaGraphExecUpdate(executable, source, &info), info.result,
        place(source, info.errorNode), place(source, info.errorFromNode));
}

int set_parameters(cudaGraphNode_t target, Parameters asked, bool in_executable) {
    if (asked.for_driver()->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return in_executable ? CU(cuGraphExecNodeSetParams)(executable, target, asked.for_driver())
                             : CU(cuGraphNodeSetParams)(target, asked.for_driver());
    return in_executable ? cudaGraphExecNodeSetParams(executable, target, asked) : cudaGraphNodeSetParams(target,
        asked);
}

void each_kind() {
    FOR_KINDS(kind) {
        const char* name = KIND_NAMES[kind];
        unsigned enabled = 7;
        cudaGraphExec_t again;
        graph = graph_of(kind), first = node;
        ROW(("%s: clone, as a child", name), cudaGraphClone(&other, graph),
            cudaGraphAddChildGraphNode(&last, new_graph(), nullptr, 0, graph));
        ROW(("%s: instantiate twice, disable, ask", name), instantiate(graph), cudaGraphInstantiate(&again, graph),
            cudaGraphNodeSetEnabled(executable, first, 0), cudaGraphNodeGetEnabled(executable, first, &enabled),
            enabled);
        show_update("with itself: ", graph, name);
        show_update("with its like: ", graph_of(kind), name);
        ROW(("%s: enabled after updates", name), cudaGraphNodeGetEnabled(executable, first, &enabled), enabled);
        show_update("with an empty node: ", graph_of(EMPTY), name);
        ROW(("%s: set in the executable, in the graph", name), set_parameters(first, parameters_of(kind, graph), true),
            set_parameters(first, parameters_of(kind, graph), false));
        Kind another = kind == HOST ? FILL : HOST;
        ROW(("%s: set to another kind", name), set_parameters(first, parameters_of(another, graph), true),
            set_parameters(first, parameters_of(another, graph), false));
        graph = graph_of(kind), first = node, last = added(graph, EMPTY, {first});
        ROW(("%s: remove an edge, another node, itself", name),
            cudaGraphRemoveDependencies(graph, &first, &last, nullptr, 1),
            cudaGraphDestroyNode(last), cudaGraphDestroyNode(first));
        graph = graph_of(kind);
        ROW(("%s: instantiate, destroy, instantiate", name), instantiate(graph), cudaGraphExecDestroy(executable),
            instantiate(graph));
        graph = graph_of(CHILD), other = child_of(node);
        ROW(("%s: add to a child", name), add_node(other, parameters_of(kind, other)), instantiate(graph));
        graph = new_graph(), other = add_body(graph, new_condition(graph));
        ROW(("%s: add to a body", name), add_node(other, parameters_of(kind, other)));
        show_instantiation("that body", graph);
        Parameters moved = parameters_of(CHILD, nullptr);
        moved->graph = {other = graph_of(kind), cudaGraphChildGraphOwnershipMove};
        graph = new_graph();
        ROW(("%s: move into a parent, instantiate twice, clone", name), add_node(graph, moved), instantiate(graph),
            instantiate(graph), cudaGraphClone(&other, graph));
        graph = graph_of(KERNEL), added(graph, kind);
        show_instantiation(name, graph, cudaGraphInstantiateFlagDeviceLaunch);
    }
}

void instantiation() {
    for (unsigned long long flags : {0ull, 1ull, 2ull, 3ull, 4ull, 5ull, 6ull, 8ull, 9ull, 12ull, 16ull, 1ull << 32}) {
        ROW(("plain call with flags %llu", flags), instantiate(graph_of(KERNEL), flags));
        show_instantiation("a kernel", graph_of(KERNEL), flags);
    }
    show_instantiation("nothing", new_graph()), show_instantiation("nothing", new_graph(), 4);
    show_instantiation("an empty node", graph_of(EMPTY), 4), show_instantiation("null", nullptr);
    graph = graph_of(ALLOCATE), instantiate(graph), show_instantiation("an allocation again", graph);
    graph = new_graph(), cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, pageable, device, 4, cudaMemcpyDefault);
    show_instantiation("a pageable copy", graph), show_instantiation("a pageable copy", graph, 4);
    graph = graph_of(KERNEL), first = node, last = added(graph, KERNEL, {first});
    SHOW(cudaGraphAddDependencies(graph, &last, &first, nullptr, 1));
    show_instantiation("a cycle", graph);
    SHOW(cudaGraphClone(&other, graph));
    SHOW((instantiate(graph_of(KERNEL), cudaGraphInstantiateFlagDeviceLaunch), launch(), read_back()));
    show_update("a graph for the device", graph_of(KERNEL));
    SHOW((instantiate(new_graph()), launch()));
    SHOW(cudaGraphUpload(executable, stream));
    SHOW(cudaGraphUpload(nullptr, stream));
    SHOW(cudaGraphExecDestroy(nullptr));
    SHOW(cudaGraphCreate(&graph, 1));
}

void edges() {
    for (Kind from : {KERNEL, FILL, EMPTY})
        for (Kind to : {KERNEL, FILL, EMPTY})
            for (cudaGraphEdgeData data : std::initializer_list<cudaGraphEdgeData>{
                     {0, 0, 1}, {1, 0, 0}, {1, 0, 1}, {2, 0, 0}, {2, 0, 1}, {3, 0, 0}, {0, 1, 0}, {0, 0, 2},
                         {0, 0, 0, {1}}}) {
                graph = new_graph(), first = added(graph, from), last = added(graph, to);
                ROW(("edge (%d,%d,%d,%d) from %s to %s", data.from_port, data.to_port, data.type, data.reserved[0],
                     KIND_NAMES[from], KIND_NAMES[to]),
                    cudaGraphAddDependencies(graph, &first, &last, &data, 1), instantiate(graph),
                    cudaGraphAddNode(&node, graph, &first, &data, 1, parameters_of(to, graph)));
            }
    cudaGraphEdgeData programmatic = {1, 0, 1}, ordered = {2, 0, 0}, plain = {}, found[4] = {};
    cudaGraphNode_t from[4], to[4];
    graph = new_graph(), first = added(graph, KERNEL), last = added(graph, KERNEL);
    cudaGraphAddDependencies(graph, &first, &last, &programmatic, 1);
    show_edges("programmatic", graph), cudaGraphClone(&other, graph), show_edges("its clone", other);
    SHOW(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
    SHOW((count = 4, cudaGraphGetEdges(graph, from, to, nullptr, &count)));
    SHOW((count = 4, cudaGraphGetEdges(graph, nullptr, nullptr, found, &count)));
    SHOW((count = 4, cudaGraphGetEdges(graph, from, nullptr, found, &count)));
    SHOW(cudaGraphNodeGetDependencies(last, nullptr, nullptr, &count));
    SHOW((count = 4, cudaGraphNodeGetDependencies(last, from, nullptr, &count)));
    SHOW((count = 4, cudaGraphNodeGetDependencies(last, nullptr, found, &count)));
    SHOW((count = 4, cudaGraphNodeGetDependencies(last, from, found, &count), found[0].from_port * 10 + count));
    SHOW((count = 4, cudaGraphNodeGetDependentNodes(first, to, nullptr, &count)));
    SHOW((count = 4, found[0] = {}, cudaGraphNodeGetDependentNodes(first, to, found, &count),
        found[0].type * 10 + count));
    SHOW((instantiate(graph), launch(), read_back()));
    SHOW(cudaGraphRemoveDependencies(graph, &first, &last, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, &first, &last, &ordered, 1));
    SHOW(cudaGraphAddDependencies(graph, &first, &last, &ordered, 1));
    SHOW(cudaGraphAddDependencies(graph, &first, &last, &plain, 1));
    show_edges("then", graph);
    SHOW(cudaGraphRemoveDependencies(graph, &first, &last, &programmatic, 1));
    other = graph_of(KERNEL), added(other, KERNEL, {node}), show_update("with other edge data", other);

    graph = new_graph();
    cudaGraphNode_t n[] = {added(graph, EMPTY), added(graph, EMPTY), added(graph, EMPTY), added(graph, EMPTY)};
    for (auto [a, b] : {std::pair{1, 3}, {0, 2}, {0, 3}, {0, 1}, {2, 3}}) cudaGraphAddDependencies(graph, n + a, n + b,
        nullptr, 1);
    show_edges("in no order", graph), cudaGraphClone(&other, graph), show_edges("their clone", other);
    count = 4, cudaGraphNodeGetDependentNodes(n[0], to, nullptr, &count);
    ROW(("dependents"), place(graph, to[0]), place(graph, to[1]), place(graph, to[2]));
    count = 4, cudaGraphNodeGetDependencies(n[3], from, nullptr, &count);
    ROW(("dependencies"), place(graph, from[0]), place(graph, from[1]), place(graph, from[2]), place(graph, from[3]));
    ROW(("room for 2 edges"), (count = 2, cudaGraphGetEdges(graph, from, to, nullptr, &count)), count);
    ROW(("room for no edges"), (count = 0, cudaGraphGetEdges(graph, from, to, nullptr, &count)), count);
    ROW(("room for 2 nodes"), (count = 2, cudaGraphGetNodes(graph, from, &count)), count);
    ROW(("room for no nodes"), (count = 0, cudaGraphGetNodes(graph, from, &count)), count);
    ROW(("room for no roots"), (count = 0, cudaGraphGetRootNodes(graph, from, &count)), count);
    ROW(("room for no dependencies"), (count = 0, cudaGraphNodeGetDependencies(n[3], from, nullptr, &count)), count);
    SHOW((count = 4, cudaGraphGetEdges(graph, from, nullptr, nullptr, &count)));
    cudaGraphDestroyNode(n[1]), show_edges("without a node", graph), added(graph, EMPTY, {n[3]}),
        show_edges("with a new one", graph);
    graph = new_graph(), from[0] = from[1] = added(graph, EMPTY), to[0] = added(graph, EMPTY), to[1] = from[0];
    SHOW(cudaGraphAddDependencies(graph, from, to, nullptr, 2));
    show_edges("after a failed pair", graph);
    cudaGraphAddDependencies(graph, from, to, nullptr, 1);
    SHOW(cudaGraphRemoveDependencies(graph, from, to, nullptr, 2));
    show_edges("after a failed removal", graph);
    SHOW(cudaGraphAddDependencies(graph, nullptr, nullptr, nullptr, 0));
    SHOW(cudaGraphAddDependencies(graph, nullptr, nullptr, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, nullptr, nullptr, nullptr, 0));
    SHOW(cudaGraphAddEmptyNode(&node, graph, from, 2));
    SHOW(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
}

// Nodes that set their own cell to `base` plus their number. They are made in the order given.
cudaGraph_t shaped(std::initializer_list<int> order, std::initializer_list<std::pair<int, int>> links, int base = 0) {
    cudaGraph_t made = new_graph();
    cudaGraphNode_t nodes[8];
    for (int number : order) {
        cudaMemsetParams asked = {device + number, 0, unsigned(base + number), 4, 1, 1};
        cudaGraphAddMemsetNode(nodes + number, made, nullptr, 0, &asked);
    }
    for (auto [from, to] : links) cudaGraphAddDependencies(made, nodes + from, nodes + to, nullptr, 1);
    return made;
}

void topology() {
    auto compare = [](const char* label, cudaGraph_t before, cudaGraph_t after) { instantiate(before),
        show_update(label, after); };
    auto chain = [] { return shaped({0, 1, 2}, {{0, 1}, {1, 2}}); };
    auto diamond = [] { return shaped({0, 1, 2, 3}, {{0, 1}, {0, 2}, {1, 3}, {2, 3}}); };
    compare("a chain made backwards", chain(), shaped({2, 1, 0}, {{0, 1}, {1, 2}}, 10));
    ROW(("its results"), launch(), read_back(device), read_back(device + 2));
    compare("a shorter chain", chain(), shaped({0, 1}, {{0, 1}}));
    compare("a longer chain", chain(), shaped({0, 1, 2, 3}, {{0, 1}, {1, 2}, {2, 3}}));
    compare("a chain to a fork", chain(), shaped({0, 1, 2}, {{0, 1}, {0, 2}}));
    compare("a fork to a chain", shaped({0, 1, 2}, {{0, 1}, {0, 2}}), chain());
    compare("a chain to a join", chain(), shaped({0, 1, 2}, {{0, 2}, {1, 2}}));
    compare("a chain with a short cut", chain(), shaped({0, 1, 2}, {{0, 1}, {1, 2}, {0, 2}}));
    compare("a chain to no edges", chain(), shaped({0, 1, 2}, {}));
    compare("no edges to a chain", shaped({0, 1, 2}, {}), chain());
    compare("a diamond with swapped edges", diamond(), shaped({0, 1, 2, 3}, {{0, 1}, {0, 2}, {2, 3}, {1, 3}}));
    compare("a diamond with swapped nodes", diamond(), shaped({0, 2, 1, 3}, {{0, 1}, {0, 2}, {1, 3}, {2, 3}}));
    compare("a short cut in another order", shaped({0, 1, 2}, {{0, 1}, {1, 2}, {0, 2}}),
        shaped({0, 1, 2}, {{0, 1}, {0, 2}, {1, 2}}));
    compare("two tails of other heads", shaped({0, 1, 2, 3, 4}, {{0, 2}, {0, 3}, {1, 4}}),
        shaped({0, 1, 2, 3, 4}, {{0, 2}, {1, 3}, {1, 4}}));
    compare("nothing", new_graph(), new_graph());
    compare("with null", chain(), nullptr);
    graph = graph_of(CHILD), other = graph_of(CHILD), added(child_of(node), EMPTY),
        compare("a larger child", graph, other);
    other = new_graph(), cudaGraphAddChildGraphNode(&node, other, nullptr, 0, graph_of(FILL)),
        compare("another child", graph, other);
    graph = graph_of(KERNEL), added(graph, KERNEL, {node}), other = graph_of(FILL), added(other, FILL, {node});
    compare("two other kinds", graph, other);
    other = graph_of(KERNEL), first = node, added(other, KERNEL, {first, added(other, KERNEL)});
    compare("other kinds in another shape", chain(), other);
    compare("two chains made in turns", shaped({0, 1, 2, 3}, {{0, 1}, {2, 3}}),
        shaped({0, 2, 3, 1}, {{0, 1}, {2, 3}}, 20));
    compare("exits in another order", shaped({0, 1, 2}, {{0, 1}}), shaped({2, 0, 1}, {{0, 1}}));
    compare("edges in another order", shaped({0, 1, 2, 3, 4}, {{0, 1}, {1, 2}, {3, 4}}),
        shaped({0, 1, 2, 3, 4}, {{3, 4}, {1, 2}, {0, 1}}));

    graph = graph_of(KERNEL), first = node, other = graph_of(KERNEL), last = node;
    instantiate(graph), show_update("then set a node", other);
    ROW(("of the first graph, of the second"), cudaGraphNodeSetEnabled(executable, first, 1),
        cudaGraphNodeSetEnabled(executable, last, 1));
    SHOW(cudaGraphNodeSetEnabled(executable, added(graph, KERNEL), 1));
    unsigned enabled;
    ROW(("enable with 2"), cudaGraphNodeSetEnabled(executable, first, 2),
        cudaGraphNodeGetEnabled(executable, first, &enabled), enabled);
    clear(), cudaGraphNodeSetEnabled(executable, first, 0);
    ROW(("set a disabled node"), set_parameters(first, parameters_of(KERNEL, graph), true), launch(), read_back());
    SHOW(cudaGraphExecUpdate(executable, other, nullptr));
}

void changed_parameters() {
    auto compare = [](const char* label, Parameters before, Parameters after) {
        graph = new_graph(), other = new_graph();
        int made = add_node(other, after);
        add_node(graph, before), first = node, instantiate(graph), show_update(label, other), instantiate(graph);
        ROW(("  make, set in the executable, in the graph"), made, set_parameters(first, after, true),
            set_parameters(first, after, false));
    };
    auto copy = [](cudaMemcpy3DParms box) {
        Parameters asked = parameters_of(COPY, nullptr);
        return asked->memcpy.copyParams = box, asked;
    };
    auto fill = [](void* target, unsigned element, size_t width, size_t height = 1, size_t pitch = 256,
        unsigned value = 1) {
        Parameters asked = parameters_of(FILL, nullptr);
        return asked->memset = {target, pitch, value, element, width, height}, asked;
    };
    int *far = device + 4096, *elsewhere;
    cudaMalloc(&elsewhere, 4096);
    std::pair<const char*, int*> places[] = {{"device", elsewhere}, {"pinned", pinned}, {"managed", managed},
        {"pageable", pageable}};
    for (auto [from, before] : places)
        for (auto [to, after] : places) {
            char label[80];
            sprintf(label, "a source from %s to %s", from, to),
                compare(label, copy(copy_of(device, before)), copy(copy_of(device, after + 1)));
            sprintf(label, "a target from %s to %s", from, to),
                compare(label, copy(copy_of(before, device)), copy(copy_of(after + 1, device)));
            if (before != pageable && after != pageable)
                sprintf(label, "a fill from %s to %s", from, to),
                    compare(label, fill(before, 4, 1), fill(after + 1, 4, 1));
        }
    compare("a longer copy", copy(copy_of(device, far)), copy(copy_of(device, far, 200)));
    compare("an empty copy", copy(copy_of(device, far)), copy(copy_of(device, far, 0)));
    compare("a copy to rows", copy(copy_of(device, far)), copy(copy_of(device, far, 4, 2)));
    compare("rows to a copy", copy(copy_of(device, far, 4, 2)), copy(copy_of(device, far)));
    compare("the same rows", copy(copy_of(device, far, 4, 2)), copy(copy_of(device, far, 4, 2)));
    compare("moved rows", copy(copy_of(device, far, 4, 2)), copy(copy_of(device + 4, far, 4, 2)));
    compare("more rows", copy(copy_of(device, far, 4, 2)), copy(copy_of(device, far, 4, 3)));
    compare("wider rows", copy(copy_of(device, far, 4, 2)), copy(copy_of(device, far, 8, 2)));
    compare("a longer fill", fill(device, 4, 1), fill(device, 4, 64));
    compare("a far longer fill", fill(device, 4, 1), fill(device, 4, 1 << 18, 1, 0));
    compare("a fill of bytes", fill(device, 4, 4), fill(device, 1, 16));
    compare("an empty fill", fill(device, 4, 4), fill(device, 4, 0));
    compare("a fill of no rows", fill(device, 4, 4), fill(device, 4, 4, 0));
    compare("a value too large for a byte", fill(device, 1, 4), fill(device, 1, 4, 1, 256, 0x1234));
    compare("a fill to rows", fill(device, 4, 4), fill(device, 4, 4, 2));
    compare("rows to a fill", fill(device, 4, 4, 2), fill(device, 4, 4));
    compare("moved rows of a fill", fill(device, 4, 4, 2), fill(far, 4, 4, 2, 256, 9));
    compare("wider rows of a fill", fill(device, 4, 4, 2), fill(device, 4, 8, 2));
    compare("more rows of a fill", fill(device, 4, 4, 2), fill(device, 4, 4, 3));
    compare("another pitch", fill(device, 4, 4, 2), fill(device, 4, 4, 2, 512));
    compare("rows of other elements", fill(device, 4, 4, 2), fill(device, 2, 8, 2));
    Parameters kernel = parameters_of(KERNEL, nullptr), changed = kernel;
    changed->kernel.func = (void*)set, changed->kernel.gridDim = dim3(3), compare("another kernel", kernel, changed);
    changed = kernel, changed->kernel.func = (void*)paired, compare("a kernel with clusters", kernel, changed);
    compare("a kernel without", changed, kernel);
    changed = kernel, changed->kernel.gridDim = dim3(0), compare("no blocks", kernel, changed);
    changed = kernel, changed->kernel.blockDim = dim3(2048), compare("too many threads", kernel, changed);
    changed = kernel, changed->kernel.sharedMemBytes = 1 << 20, compare("too much shared memory", kernel, changed);
    changed = kernel, changed->kernel.kernelParams = nullptr, compare("no arguments", kernel, changed);
    changed = kernel, changed->kernel.func = nullptr, compare("no kernel", kernel, changed);
    changed = kernel, changed->reserved0[1] = 1, compare("a reserved word", kernel, changed);
    changed = kernel, changed->reserved2 = 1, compare("the last reserved word", kernel, changed);
    changed = kernel, changed->reserved1[20] = 1, compare("an unused word", kernel, changed);
    changed = kernel, changed->type = cudaGraphNodeType(99), compare("no kind", kernel, changed);
    changed = parameters_of(COPY, nullptr), changed->memcpy.flags = 1,
        compare("a copy's flags", parameters_of(COPY, nullptr), changed);
    changed = parameters_of(HOST, nullptr), changed->host.fn = nullptr,
        compare("no function", parameters_of(HOST, nullptr), changed);
    changed = parameters_of(WAIT, nullptr), changed->eventWait.event = nullptr,
        compare("no event", parameters_of(WAIT, nullptr), changed);
    changed = parameters_of(CHILD, nullptr), added(changed->graph.graph, EMPTY),
        compare("a larger child", parameters_of(CHILD, nullptr), changed);
    Parameters batch = parameters_of(BATCH, nullptr);
    CUstreamBatchMemOpParams steps[2] = {*batch.for_driver()->memOp.paramArray, *batch.for_driver()->memOp.paramArray};
    changed = batch, changed.for_driver()->memOp.paramArray = steps;
    steps[0].writeValue.value = 9, compare("a batch's value", batch, changed);
    changed.for_driver()->memOp.count = 2, compare("a longer batch", batch, changed);
    changed.for_driver()->memOp.count = 1, steps[0].operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
        compare("a batch that waits", batch, changed);
}

void reading_back() {
    cudaMemcpy3DParms box = copy_of(device, pinned, 8, 2), found;
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaMallocArray(&array, &format, 16, 16), graph = new_graph();
    auto show = [&](const char* label) {
        CUDA_MEMCPY3D raw = {};
        found = {}, cudaGraphMemcpyNodeGetParams(node, &found), CU(cuGraphMemcpyNodeGetParams)(node, &raw);
        ROW(("%s", label), found.kind, found.dstPtr.ptr == device, found.dstArray == array, found.dstPos.x,
            found.dstPos.y,
            found.srcPtr.pitch, found.srcPtr.xsize, found.srcPtr.ysize, found.extent.width, found.extent.height,
            found.extent.depth);
        ROW(("  to the driver"), raw.srcMemoryType, raw.dstMemoryType, raw.dstXInBytes, raw.dstY, raw.srcPitch,
            raw.srcHeight, raw.WidthInBytes);
    };
    box.dstPos = {4, 1, 0}, box.dstPtr.ysize = 8, cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &box), show("a box");
    box.kind = cudaMemcpyHostToDevice, cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &box),
        show("a box with a direction");
    box.dstPtr = {}, box.dstArray = array, cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &box),
        show("a box in an array");
    cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, pinned, 12, cudaMemcpyHostToDevice), show("bytes");
    cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, device + 8, 12, cudaMemcpyDefault),
        show("bytes with no direction");
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMemcpyAsync(pinned, device, 12, cudaMemcpyDeviceToHost, stream), cudaMemsetAsync(device, 0x134, 16, stream);
    cudaStreamEndCapture(stream, &graph), node = nodes_of(graph)[0], show("captured bytes");
    cudaMemsetParams fill;
    cudaGraphMemsetNodeGetParams(nodes_of(graph)[1], &fill);
    ROW(("a captured fill"), fill.pitch, fill.value, fill.elementSize, fill.width, fill.height);
    SHOW(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, pinned, 0, cudaMemcpyDefault));
    cudaKernelNodeParams kernel;
    CUDA_KERNEL_NODE_PARAMS raw;
    CUfunction function;
    cudaGetFuncBySymbol(&function, (void*)add), added(graph, KERNEL);
    cudaGraphKernelNodeGetParams(node, &kernel), CU(cuGraphKernelNodeGetParams)(node, &raw);
    ROW(("a kernel"), kernel.func == (void*)add, raw.func == function, raw.gridDimX, *(int*)raw.kernelParams[1],
        raw.extra);
    SHOW(CU(cuGraphKernelNodeSetParams)(node, &raw));
    SHOW(cudaGraphDebugDotPrint(graph, "/no/such/folder/graph.dot", 0));
}

void attributes() {
    auto set_attribute = [](cudaGraphNode_t target, int which, std::initializer_list<int> words) {
        cudaLaunchAttributeValue value = {};
        memcpy(&value, words.begin(), 4 * words.size());
        return cudaGraphKernelNodeSetAttribute(target, cudaLaunchAttributeID(which), &value);
    };
    int found[16];
    auto get = [&](cudaGraphNode_t source, int which) {
        return memset(found, 0, sizeof found), cudaGraphKernelNodeGetAttribute(source, cudaLaunchAttributeID(which),
            (cudaLaunchAttributeValue*)found);
    };
    for (int which = 0; which < 18; which++) {
        graph_of(KERNEL);
        ROW(("attribute %d at first", which), get(node, which), found[0]);
        if (which == 1 || which == 7 || which == 12) continue;  // these hold pointers
        for (int value : {0, 1, 2, 3, 4, 101, -1, -9}) {
            graph = graph_of(KERNEL);
            int rest = which == 4 || which == 11;
            ROW(("  set to %d", value), set_attribute(node, which, {value, rest, rest}), get(node, which), found[0],
                instantiate(graph));
        }
    }
    for (auto [which, value] : {std::pair{2, 1}, {4, 2}, {5, 1}, {8, -1}, {8, -9}, {9, 1}, {10, 1}, {13, 1}, {14, 50}})
        for (int flags : {0, 8}) {
            char label[80];
            other = graph_of(KERNEL), set_attribute(node, which, {value, which == 4, which == 4});
            sprintf(label, "attribute %d to %d with flags %d", which, value, flags);
            instantiate(graph_of(KERNEL), flags), show_update(label, other);
            instantiate(other, flags), show_update("  and back", graph_of(KERNEL));
        }
    graph = graph_of(KERNEL), first = node, last = added(graph, KERNEL), set_attribute(first, 13, {1});
    ROW(("updatable by the device"), set_attribute(first, 13, {0}), cudaGraphKernelNodeCopyAttributes(first, last),
        cudaGraphKernelNodeCopyAttributes(last, first), cudaGraphClone(&other, graph), instantiate(graph),
        instantiate(graph),
        cudaGraphDestroyNode(last), cudaGraphDestroyNode(first));
    graph_of(KERNEL);
    for (cudaAccessPolicyWindow window : std::initializer_list<cudaAccessPolicyWindow>{
             {device, 64, 0.5f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming}, {device, 64, 2},
                 {device, 64, -1},
             {device, 1ull << 40, 1}, {device, 64, 1, cudaAccessProperty(3)},
             {device, 64, 1, cudaAccessPropertyNormal, cudaAccessPropertyPersisting}, {nullptr, 64, 1}, {}}) {
        cudaLaunchAttributeValue value = {};
        value.accessPolicyWindow = window;
        ROW(("a window for a node, a stream"), cudaGraphKernelNodeSetAttribute(node,
            cudaLaunchAttributeAccessPolicyWindow, &value),
            get(node, 1), found[2], cudaStreamSetAttribute(second, cudaLaunchAttributeAccessPolicyWindow, &value));
    }
}

void children() {
    cudaGraph_t child = graph_of(KERNEL), inner;
    cudaGraphNode_t original = node, found;
    graph = new_graph(), cudaGraphAddChildGraphNode(&first, graph, nullptr, 0, child), inner = child_of(first);
    SHOW(inner == child);
    SHOW(cudaGraphNodeFindInClone(&found, original, inner));
    SHOW(cudaGraphAddChildGraphNode(&node, other = graph_of(KERNEL), nullptr, 0, nullptr));
    SHOW(instantiate(inner));
    SHOW((instantiate(graph), cudaGraphNodeSetEnabled(executable, original, 0)));
    SHOW(cudaGraphNodeSetEnabled(executable, nodes_of(inner)[0], 0));
    SHOW(set_parameters(nodes_of(inner)[0], parameters_of(KERNEL, inner), true));
    SHOW(cudaGraphExecChildGraphNodeSetParams(executable, first, child));
    SHOW((launch(), read_back()));
    SHOW(cudaGraphNodeSetEnabled(executable, nodes_of(inner)[0], 1));
    SHOW(cudaGraphExecChildGraphNodeSetParams(executable, first, graph_of(FILL)));
    SHOW(cudaGraphExecChildGraphNodeSetParams(executable, first, new_graph()));
    SHOW((cudaGraphClone(&other, graph), cudaGraphNodeFindInClone(&found, nodes_of(inner)[0], other)));
    SHOW(cudaGraphNodeFindInClone(&found, nodes_of(inner)[0], child_of(nodes_of(other)[0])));
    SHOW(cudaGraphNodeFindInClone(&found, first, graph));
    SHOW((cudaGraphClone(&other, other), cudaGraphNodeFindInClone(&found, first, other)));
    Parameters moved = parameters_of(CHILD, nullptr);
    moved->graph = {child, cudaGraphChildGraphNodeOwnership(2)};
    SHOW(add_node(graph, moved));
    moved->graph.ownership = cudaGraphChildGraphOwnershipMove;
    SHOW(add_node(graph, moved));
    SHOW(child_of(node) == child);
    SHOW(instantiate(child));
    SHOW(cudaGraphClone(&other, child));
    SHOW(add_node(new_graph(), moved));
    SHOW(cudaGraphAddChildGraphNode(&node, new_graph(), nullptr, 0, child));
    SHOW(add_node(child, parameters_of(ALLOCATE, child)));
    SHOW(add_node(child, parameters_of(KERNEL, child)));
    instantiate(graph_of(KERNEL)), show_update("with a moved graph", child), show_update("with a child", inner);
    SHOW(cudaGraphDestroy(child));
    SHOW(cudaGraphDestroy(inner));
}

void conditionals() {
    cudaGraphConditionalHandle handle;
    graph = new_graph();
    SHOW(cudaGraphConditionalHandleCreate(&handle, graph, 0, 2));
    new_condition(graph), show_instantiation("an unused condition", graph);
    SHOW(cudaGraphClone(&other, graph));
    for (int type : {0, 1, 2, 3})
        for (unsigned size : {0, 1, 2, 3}) {
            graph = new_graph();
            ROW(("conditional of type %d and size %u", type, size),
                add_body(graph, new_condition(graph), type, size) != nullptr);
        }
    graph = new_graph(), handle = new_condition(graph);
    SHOW((cudaGetLastError(), add_body(graph, 0), cudaGetLastError()));
    SHOW((add_body(graph, handle), add_body(graph, handle), cudaGetLastError()));
    show_instantiation("a condition used twice", graph);
    SHOW((graph = new_graph(), add_body(graph, new_condition(new_graph())), cudaGetLastError()));
    show_instantiation("another graph's condition", graph);
    graph = new_graph(), other = add_body(graph, new_condition(graph)), first = node;
    SHOW((added(add_body(other, new_condition(graph)), KERNEL), instantiate(graph), launch(), read_back()));
    SHOW(instantiate(other));
    SHOW(cudaGraphChildGraphNodeGetGraph(first, &other));
    auto guarded = [](unsigned value, Kind kind, int type = 0) {
        cudaGraph_t made = new_graph();
        return added(add_body(made, new_condition(made, value), type), kind), made;
    };
    clear(), graph = guarded(0, KERNEL), first = node;
    SHOW((instantiate(graph), launch(), read_back()));
    show_update("with another default", guarded(1, KERNEL));
    SHOW((launch(), read_back()));
    SHOW(cudaGraphNodeSetEnabled(executable, first, 0));
    SHOW(set_parameters(first, parameters_of(KERNEL, graph), true));
    show_update("with another body", guarded(1, FILL)), show_update("with another type", guarded(1, KERNEL, 2));

    // A loop of three rounds holds a branch, whose condition each round clears.
    clear(), graph = new_graph(), handle = new_condition(graph),
        other = add_body(graph, handle, cudaGraphCondTypeWhile);
    cudaGraphConditionalHandle inner = new_condition(other);
    cudaGraph_t branch = add_body(other, inner);
    cudaStreamBeginCaptureToGraph(stream, other, &node, nullptr, 1, cudaStreamCaptureModeGlobal);
    end_round<<<1, 1, 0, stream>>>(device + 8, handle, inner), cudaStreamEndCapture(stream, &other),
        added(branch, KERNEL);
    ROW(("a body's own default"), instantiate(graph), launch(), read_back(device + 8), read_back());
    graph = new_graph(), other = add_body(graph, new_condition(graph));
    SHOW(cudaGraphAddChildGraphNode(&node, other, nullptr, 0, graph_of(HOST)));
    show_instantiation("a host function deep in a body", graph);
    graph = new_graph(), other = add_body(graph, new_condition(graph));
    SHOW(cudaGraphAddMemcpyNode1D(&node, other, nullptr, 0, pageable, device, 4, cudaMemcpyDefault));
    show_instantiation("a pageable copy in a body", graph);
    SHOW(cudaGraphDestroy(other));
}

void user_objects() {
    static int destroyed;
    cudaUserObject_t object;
    auto make = [&](unsigned references, unsigned flags = 1) { return destroyed = 0,
        cudaUserObjectCreate(&object, &destroyed, count_call, references, flags); };
    auto settled = [] { return cudaDeviceSynchronize(), usleep(100000), destroyed; };
    ROW(("create"), make(0), make(1, 0), make(1, 3), make(1u << 31),
        cudaUserObjectCreate(&object, nullptr, nullptr, 1, 1), make(2));
    ROW(("retain"), cudaUserObjectRetain(object, 0), cudaUserObjectRetain(object, 1u << 31),
        cudaUserObjectRelease(object, 0), cudaUserObjectRetain(nullptr, 1));
    graph = graph_of(KERNEL);
    ROW(("give to a graph"), cudaGraphRetainUserObject(graph, object, 0, 0),
        cudaGraphRetainUserObject(graph, object, 1, 2),
        cudaGraphRetainUserObject(graph, object, 1u << 31, 0), cudaGraphReleaseUserObject(graph, object, 1),
        cudaGraphRetainUserObject(graph, object, 2, 1), cudaGraphReleaseUserObject(graph, object, 0));
    ROW(("held by a clone"), cudaGraphClone(&other, graph), cudaGraphDestroy(graph), settled(),
        cudaGraphReleaseUserObject(other, object, 1),
        cudaGraphReleaseUserObject(other, object, 1), settled());
    auto holder = [&] { return make(1), other = graph_of(KERNEL), cudaGraphRetainUserObject(other, object, 1, 1); };
    holder(), graph = new_graph(), cudaGraphAddChildGraphNode(&first, graph, nullptr, 0, other);
    ROW(("held by a child"), cudaGraphDestroy(other), settled(), cudaGraphDestroyNode(first), settled());
    cudaGraphExecUpdateResultInfo info;
    holder(), instantiate(graph_of(KERNEL));
    ROW(("held after an update"), cudaGraphExecUpdate(executable, other, &info), cudaGraphDestroy(other), settled(),
        cudaGraphExecUpdate(executable, graph_of(KERNEL), &info), settled(), cudaGraphExecDestroy(executable),
        settled());
}

int main(int, char** argument) {
    return ask(argument, {each_kind, instantiation, edges, topology, changed_parameters, reading_back, attributes,
        children, conditionals, user_objects});
}
