// What the programs that ask about graphs and streams share.
#pragma once
#include <initializer_list>
#include <string>
#include <vector>

#include "answers.h"

// Prints a label, made as by printf, and then the answers, which are evaluated from left to right.
#define ROW(label, ...) (print_row(Answers{__VA_ARGS__}, WITHOUT_BRACKETS label))
#define WITHOUT_BRACKETS(...) __VA_ARGS__
struct Answer {
    long long value;
    template <class T> Answer(T given) : value((long long)given) {}
};
using Answers = std::initializer_list<Answer>;
template <class... Values> void print_row(Answers answers, const char* format, Values... values) {
    char label[200];
    snprintf(label, sizeof label, format, values..., 0);
    printf("%s:", label);
    for (Answer answer : answers) printf(" %lld", answer.value);
    printf("\n");
}

__global__ void add(int* cell, int amount) { atomicAdd(cell, amount); }
__global__ void set(int* cell, int value) { *cell = value; }
void count_call(void* calls) { ++*(int*)calls; }

int *device, *pinned, *managed, pageable[1024], calls, one = 1;
void* arguments[] = {&device, &one};
size_t count;
cudaStream_t stream, second;
cudaEvent_t event;
cudaGraph_t graph, other;
cudaGraphExec_t executable;
cudaGraphNode_t node, first, last;

int read_back(const void* cell = device) {
    int value = -1;
    return cudaDeviceSynchronize(), cudaMemcpy(&value, cell, 4, cudaMemcpyDefault), value;
}

void clear() { cudaDeviceSynchronize(), cudaMemset(device, 0, 4096), cudaDeviceSynchronize(); }

cudaGraph_t new_graph() {
    cudaGraph_t made;
    return cudaGraphCreate(&made, 0), made;
}

int instantiate(cudaGraph_t source, unsigned long long flags = 0) {
    return executable = nullptr, cudaGraphInstantiate(&executable, source, flags);
}

int launch() { return cudaGraphLaunch(executable, stream); }

std::vector<cudaGraphNode_t> nodes_of(cudaGraph_t source) {
    std::vector<cudaGraphNode_t> nodes(64);
    size_t room = nodes.size();
    nodes.resize(cudaGraphGetNodes(source, nodes.data(), &room) ? 0 : room);
    return nodes;
}

// A node's place in its graph: -1 for null, and -2 for a node of another graph.
int place(cudaGraph_t source, cudaGraphNode_t wanted) {
    auto nodes = nodes_of(source);
    for (size_t index = 0; index < nodes.size(); index++)
        if (nodes[index] == wanted) return index;
    return wanted ? -2 : -1;
}

// Prints each edge as "from>to", with its ports and type where it has any.
void show_edges(const char* label, cudaGraph_t source) {
    cudaGraphNode_t from[32], to[32];
    cudaGraphEdgeData data[32];
    size_t room = 32;
    int status = cudaGraphGetEdges(source, from, to, data, &room);
    printf("%s: %zu nodes, edges", label, nodes_of(source).size());
    for (size_t index = 0; !status && index < room; index++) {
        printf(" %d>%d", place(source, from[index]), place(source, to[index]));
        auto [from_port, to_port, type, reserved] = data[index];
        if (from_port || to_port || type) printf("(%d,%d,%d)", from_port, to_port, type);
    }
    printf("\n");
}

enum Kind { KERNEL, COPY, FILL, HOST, CHILD, EMPTY, WAIT, RECORD, ALLOCATE, FREE, BATCH, CONDITIONAL, KINDS };
const char* const KIND_NAMES[] = {"kernel", "copy",   "fill",     "host", "child", "empty",
                                  "wait",   "record", "allocate", "free", "batch", "conditional"};
#define FOR_KINDS(kind) for (Kind kind = KERNEL; kind < KINDS; kind = Kind(kind + 1))

cudaMemAllocNodeParams allocation_of(size_t size, int ordinal = 0) {
    cudaMemAllocNodeParams asked = {};
    asked.poolProps.allocType = cudaMemAllocationTypePinned;
    asked.poolProps.location = {cudaMemLocationTypeDevice, ordinal};
    asked.bytesize = size;
    return asked;
}

int* add_allocation(cudaGraph_t target, size_t size, cudaGraphNode_t after = nullptr) {
    auto asked = allocation_of(size);
    cudaGraphAddMemAllocNode(&node, target, &after, after != nullptr, &asked);
    return (int*)asked.dptr;
}

cudaMemcpy3DParms copy_of(void* target, void* source, size_t width = 4, size_t height = 1, size_t pitch = 256) {
    cudaMemcpy3DParms asked = {};
    asked.dstPtr = {target, pitch, width, height}, asked.srcPtr = {source, pitch, width, height};
    asked.extent = {width, height, 1}, asked.kind = cudaMemcpyDefault;
    return asked;
}

// The structure has no constructor that clears it, and CUDA wants every unused byte to be zero.
struct Parameters {
    alignas(8) char bytes[sizeof(cudaGraphNodeParams)] = {};
    cudaGraphNodeParams* operator->() { return (cudaGraphNodeParams*)bytes; }
    operator cudaGraphNodeParams*() { return (cudaGraphNodeParams*)bytes; }
    CUgraphNodeParams* for_driver() { return (CUgraphNodeParams*)bytes; }
};

// Valid parameters for a node of that kind in that graph.
Parameters parameters_of(Kind kind, cudaGraph_t target) {
    static CUstreamBatchMemOpParams write;
    const int TYPES[] = {0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13};
    Parameters asked;
    asked->type = cudaGraphNodeType(TYPES[kind]);
    if (kind == KERNEL) {
        asked->kernel.func = (void*)add, asked->kernel.kernelParams = arguments;
        asked->kernel.gridDim = dim3(2), asked->kernel.blockDim = dim3(1);
    }
    if (kind == COPY) asked->memcpy.copyParams = copy_of(device + 1, device);
    if (kind == FILL) asked->memset = {device + 2, 0, 7, 4, 1, 1};
    if (kind == HOST) asked->host = {count_call, &calls};
    if (kind == CHILD) {
        cudaGraphNode_t inner;
        asked->graph.graph = new_graph();
        cudaGraphAddNode(&inner, asked->graph.graph, nullptr, nullptr, 0, parameters_of(KERNEL, nullptr));
    }
    if (kind == WAIT) asked->eventWait.event = event;
    if (kind == RECORD) asked->eventRecord.event = event;
    if (kind == ALLOCATE) asked->alloc.poolProps = allocation_of(0).poolProps, asked->alloc.bytesize = 64;
    if (kind == FREE) {
        cudaGraphNode_t kept = node;
        asked->free.dptr = add_allocation(new_graph(), 64), node = kept;
    }
    if (kind == BATCH) {
        write.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, CUdeviceptr(device + 3), {5}};
        auto& batch = asked.for_driver()->memOp;
        CU(cuCtxGetCurrent)(&batch.ctx), batch.count = 1, batch.paramArray = &write;
    }
    if (kind == CONDITIONAL) {
        cudaGraphConditionalHandleCreate(&asked->conditional.handle, target, 1, cudaGraphCondAssignDefault);
        asked->conditional.size = 1;
    }
    return asked;
}

// Sets `node` to the new node.
int add_node(cudaGraph_t target, Parameters asked, std::vector<cudaGraphNode_t> after = {}) {
    node = nullptr;
    if (asked.for_driver()->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return CU(cuGraphAddNode)(&node, target, after.data(), nullptr, after.size(), asked.for_driver());
    return cudaGraphAddNode(&node, target, after.data(), nullptr, after.size(), asked);
}

cudaGraphNode_t added(cudaGraph_t target, Kind kind, std::vector<cudaGraphNode_t> after = {}) {
    return add_node(target, parameters_of(kind, target), after), node;
}

cudaGraph_t graph_of(Kind kind) {
    cudaGraph_t made = new_graph();
    return added(made, kind), made;
}

// Runs the part whose number is the program's argument, or else all of them.
int ask(char** argument, std::initializer_list<void (*)()> parts) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaMalloc(&device, 1 << 20), cudaMallocHost(&pinned, 4096), cudaMallocManaged(&managed, 4096);
    cudaStreamCreate(&stream), cudaStreamCreate(&second), cudaEventCreate(&event);
    int number = 0;
    for (auto part : parts)
        if (number++, !argument[1] || atoi(argument[1]) == number) clear(), part();
    return 0;
}
