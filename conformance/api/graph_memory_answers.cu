// Memory that graphs allocate and free.
#include "graph_questions.h"

const size_t MIB = 1 << 20;

int add_free(cudaGraph_t target, void* address, cudaGraphNode_t after = nullptr) {
    return cudaGraphAddMemFreeNode(&node, target, &after, after != nullptr, address);
}

void show_use(const char* label) {
    size_t bytes[4];
    cudaDeviceSynchronize();
    for (int which = 0; which < 4; which++) cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttributeType(which),
        bytes + which);
    ROW(("%s; MiB used, its peak, reserved, its peak", label), bytes[0] / MIB, bytes[1] / MIB, bytes[2] / MIB,
        bytes[3] / MIB);
}

void start_afresh() {
    size_t zero = 0;
    cudaDeviceSynchronize(), cudaDeviceGraphMemTrim(0);
    for (auto peak : {cudaGraphMemAttrUsedMemHigh, cudaGraphMemAttrReservedMemHigh}) cudaDeviceSetGraphMemAttribute(0,
        peak, &zero);
}

cudaGraph_t scratch_graph(size_t size) {
    cudaGraph_t made = new_graph();
    int* address = add_allocation(made, size);
    return add_free(made, address, node), made;
}

void accounting() {
    show_use("at first");
    graph = scratch_graph(1024), show_use("built");
    instantiate(graph), show_use("instantiated");
    cudaGraphUpload(executable, stream), show_use("uploaded");
    launch(), show_use("launched");
    cudaDeviceGraphMemTrim(0), show_use("trimmed");
    launch(), show_use("launched again");
    cudaGraphExecDestroy(executable), show_use("without the executable");
    cudaGraphDestroy(graph), show_use("without the graph");
    start_afresh(), show_use("afresh");
    for (size_t size : {33 * MIB, 64 * MIB, 100 * MIB}) instantiate(scratch_graph(size)), launch(),
        show_use("one more graph in the stream");
    start_afresh(), graph = new_graph();
    int* kept = add_allocation(graph, 40 * MIB);
    instantiate(graph), launch(), show_use("unfreed");
    cudaDeviceGraphMemTrim(0), show_use("trimmed while unfreed");
    instantiate(scratch_graph(40 * MIB)), launch(), show_use("another beside it");
    cudaDeviceGraphMemTrim(0), show_use("trimmed");
    cudaFree(kept), show_use("freed");
    cudaDeviceGraphMemTrim(0), show_use("trimmed");
    start_afresh(), graph = new_graph();
    for (int round = 0; round < 3; round++) kept = add_allocation(graph, MIB), add_free(graph, kept, node);
    instantiate(graph), launch(), show_use("three small ones side by side");
    size_t value = 1, before, after, total;
    for (int which = 0; which < 5; which++)
        ROW(("set attribute %d to 1, to 0, get", which),
            (value = 1, cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttributeType(which), &value)),
            (value = 0, cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttributeType(which), &value)),
            cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttributeType(which), &value));
    show_use("with the peaks reset");
    ROW(("no such device"), cudaDeviceGraphMemTrim(9),
        cudaDeviceGetGraphMemAttribute(9, cudaGraphMemAttrUsedMemHigh, &value));
    start_afresh(), cudaMemGetInfo(&before, &total);
    auto taken = [&] { return cudaDeviceSynchronize(), cudaMemGetInfo(&after, &total),
        (long long)(before - after + 512 * MIB) >> 30; };
    ROW(("GiB taken when built, instantiated, launched, trimmed"), (graph = scratch_graph(2048 * MIB), taken()),
        (instantiate(graph), taken()), (launch(), taken()), (cudaDeviceGraphMemTrim(0), taken()));
    for (int round = 0; round < 3; round++)
        ROW(("a graph of 30 GiB"), instantiate(scratch_graph(30720 * MIB)), launch(), taken());
    start_afresh();
    auto asked = allocation_of(102400 * MIB);
    graph = new_graph();
    ROW(("more than the device has"), cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &asked), instantiate(graph),
        launch());
    start_afresh();
}

void reuse() {
    for (size_t later : {4 * MIB, 2 * MIB, size_t(100), 8 * MIB}) {
        graph = new_graph();
        int* address = add_allocation(graph, 4 * MIB);
        add_free(graph, address, first = node), last = node;
        int *beside = add_allocation(graph, later, first),
            *after = add_allocation(graph, later, added(graph, EMPTY, {last}));
        ROW(("%zu bytes beside and after a free have its address", later), beside == address, after == address,
            add_allocation(graph, later, last) == address);
    }
    int *addresses[3], *kept;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int round = 0; round < 3; round++) {
        cudaMallocAsync(addresses + round, 64 * MIB, stream), set<<<1, 1, 0, stream>>>(addresses[round], round + 1);
        cudaMemcpyAsync(device + round, addresses[round], 4, cudaMemcpyDefault, stream),
            cudaFreeAsync(addresses[round], stream);
    }
    cudaMallocAsync(&kept, 64 * MIB, stream), set<<<1, 1, 0, stream>>>(kept, 9), cudaStreamEndCapture(stream, &graph);
    ROW(("captured rounds"), addresses[0] == addresses[2], kept == addresses[0], instantiate(graph), launch(),
        read_back(device),
        read_back(device + 2), read_back(kept), launch(), cudaFree(kept), launch(), cudaFree(kept));
    start_afresh();
}

void lifetimes() {
    int* address;
    auto fresh = [&](int flags = 0) { return graph = new_graph(), address = add_allocation(graph, 1024), first = node,
        instantiate(graph, flags); };
    cudaPointerAttributes about;
    fresh(), ROW(("free before a launch"), cudaFree(address), cudaFreeAsync(address, stream));
    fresh(), ROW(("launch twice"), launch(), launch(), cudaFreeAsync(address, stream), launch(), cudaFree(address),
        launch());
    ROW(("free twice"), cudaFree(address), cudaFree(address), cudaFreeAsync(address, stream));
    fresh(), ROW(("free twice in a stream"), launch(), cudaFreeAsync(address, stream), cudaFreeAsync(address, stream),
        cudaFree(address));
    fresh(1), ROW(("freed by each launch"), launch(), launch(), cudaFree(address), launch(), cudaFree(address));
    fresh(), ROW(("outlives its graph"), launch(), cudaGraphExecDestroy(executable), cudaGraphDestroy(graph),
                 cudaMemset(address, 1, 4), read_back(address), cudaPointerGetAttributes(&about, address), about.type,
                 cudaFree(address));
    fresh(), ROW(("a new executable while unfreed"), launch(), cudaGraphExecDestroy(executable), instantiate(graph),
        launch(), cudaFree(address));
    graph = new_graph(), address = add_allocation(graph, 1024), add_free(graph, address, node);
    ROW(("freed by its own graph"), add_free(graph, address, node), add_free(new_graph(), address), instantiate(graph),
        launch(), launch(),
        cudaFree(address), cudaFreeAsync(address, stream));
    graph = new_graph(), address = add_allocation(graph, 1024);
    ROW(("a free that does not follow its allocation"), add_free(graph, address), instantiate(graph));
    fresh();
    cudaGraphExec_t freeing;
    other = new_graph();
    ROW(("freed by another graph"), add_free(other, address), add_free(other, address), add_free(graph, address, first),
        add_free(new_graph(), address),
        cudaGraphInstantiate(&freeing, other));
    ROW(("in turn"), launch(), cudaGraphLaunch(freeing, stream), launch(), cudaGraphLaunch(freeing, stream),
        cudaGraphLaunch(freeing, stream), cudaDeviceSynchronize());
    void* pooled;
    cudaMallocAsync(&pooled, 64, stream), fresh(), graph = new_graph();
    ROW(("free nodes for other memory"), add_free(graph, device), add_free(graph, pooled), add_free(graph, nullptr),
        add_free(graph, address + 1));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    ROW(("captured frees of other memory"), cudaFreeAsync(pooled, stream), cudaFreeAsync(nullptr, stream),
        cudaMallocAsync(&pooled, 0, stream),
        cudaStreamEndCapture(stream, &graph), nodes_of(graph).size());
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaMallocAsync(&pooled, 64, stream);
    ROW(("a captured double free"), cudaFreeAsync(pooled, stream), cudaFreeAsync(pooled, stream),
        cudaStreamEndCapture(stream, &graph));
    fresh(), cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    ROW(("a captured launch"), launch(), cudaStreamEndCapture(stream, &graph));
    cudaGraphExecUpdateResultInfo info;
    for (size_t size : {1024, 512, 64 << 20}) {
        instantiate(graph = scratch_graph(1024)), launch(), other = scratch_graph(size);
        cudaGraphExec_t again;
        ROW(("update to %zu bytes, launch, instantiate each", size), cudaGraphExecUpdate(executable, other, &info),
            info.result, launch(),
            cudaGraphInstantiate(&again, graph), cudaGraphInstantiate(&again, other));
    }
    Parameters moved = parameters_of(CHILD, nullptr);
    moved->graph = {other = new_graph(), cudaGraphChildGraphOwnershipMove}, address = add_allocation(other, 64),
        graph = new_graph();
    ROW(("allocated by a moved child"), add_node(graph, moved), instantiate(graph), launch(), launch(),
        cudaFree(address), launch(), cudaFree(address));
}

void parameters() {
    graph = new_graph();
    auto attempt = [](const char* label, void (*change)(cudaMemAllocNodeParams&)) {
        auto asked = allocation_of(100);
        change(asked), ROW(("%s", label), cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &asked));
    };
    static cudaMemAccessDesc access;
    attempt("no bytes", [](auto& asked) { asked.bytesize = 0; });
    attempt("no type", [](auto& asked) { asked.poolProps.allocType = cudaMemAllocationTypeInvalid; });
    attempt("managed", [](auto& asked) { asked.poolProps.allocType = cudaMemAllocationTypeManaged; });
    attempt("to be shared", [](auto& asked) { asked.poolProps.handleTypes = cudaMemHandleTypePosixFileDescriptor; });
    attempt("no location", [](auto& asked) { asked.poolProps.location.type = cudaMemLocationTypeInvalid; });
    attempt("on the host", [](auto& asked) { asked.poolProps.location.type = cudaMemLocationTypeHost; });
    attempt("no such device", [](auto& asked) { asked.poolProps.location.id = 9; });
    attempt("a limit", [](auto& asked) { asked.poolProps.maxSize = 10; });
    attempt("access for no device", [](auto& asked) { access = {{cudaMemLocationTypeDevice, 9},
        cudaMemAccessFlagsProtReadWrite}, asked.accessDescs = &access, asked.accessDescCount = 1; });
    attempt("no access for its own device", [](auto& asked) { access = {{cudaMemLocationTypeDevice, 0}},
        asked.accessDescs = &access, asked.accessDescCount = 1; });
    attempt("access for its own device", [](auto& asked) { access.flags = cudaMemAccessFlagsProtReadWrite,
        asked.accessDescs = &access, asked.accessDescCount = 1; });
    cudaMemAllocNodeParams found = {};
    ROW(("read back"), cudaGraphMemAllocNodeGetParams(node, &found), found.bytesize, found.accessDescCount,
        found.accessDescs ? found.accessDescs->flags : -1,
        found.poolProps.allocType, found.poolProps.location.type);
}

int main(int, char** argument) { return ask(argument, {accounting, reuse, lifetimes, parameters}); }
