// Streams, events and stream capture, in one context and in two.
#include <functional>
#include <thread>

#include "graph_questions.h"

int begin(cudaStream_t target = stream, int mode = 0) { return cudaStreamBeginCapture(target,
    cudaStreamCaptureMode(mode)); }
int end(cudaStream_t target = stream) { return graph = nullptr, cudaStreamEndCapture(target, &graph); }
int work(cudaStream_t target = stream) { return cudaGetLastError(), add<<<1, 1, 0, target>>>(device, 1),
    cudaGetLastError(); }
int follow(cudaStream_t later, cudaStream_t earlier) { return cudaEventRecord(event, earlier),
    cudaStreamWaitEvent(later, event); }

// The capture's status, or minus the error.
int status(cudaStream_t target = stream) {
    cudaStreamCaptureStatus found;
    int error = cudaStreamIsCapturing(target, &found);
    return error ? -error : found;
}

cudaEvent_t new_event(unsigned flags = 0) {
    cudaEvent_t made = nullptr;
    return cudaEventCreateWithFlags(&made, flags), made;
}

cudaStream_t new_stream(unsigned flags = 0, int priority = 0) {
    cudaStream_t made = nullptr;
    return cudaStreamCreateWithPriority(&made, flags, priority), made;
}

int number;
unsigned flags;
unsigned long long id;
float elapsed;
void* pointer;
cudaLaunchAttributeValue value;
CUcontext primary;

void streams() {
    auto get = [](cudaStream_t source, int which) { return value = {},
        cudaStreamGetAttribute(source, cudaLaunchAttributeID(which), &value); };
    auto put = [](cudaStream_t target, int which, int word) {
        return value = {}, value.priority = word, cudaStreamSetAttribute(target, cudaLaunchAttributeID(which), &value);
    };
    for (int which = 0; which < 18; which++) {
        cudaStream_t from = new_stream(), to = new_stream();
        ROW(("attribute %d at first", which), get(from, which), value.priority);
        if (which == 1 || which == 7 || which == 12) continue;  // these hold pointers
        for (int word : {0, 1, 2, 4, 5, -1, -9})
            ROW(("  set to %d, get, copy", word), put(from, which, word), get(from, which), value.priority,
                cudaStreamCopyAttributes(to, from), get(to, which), value.priority);
    }
    cudaStream_t urgent = new_stream(1, -3), plain = new_stream();
    ROW(("copy a priority"), cudaStreamCopyAttributes(plain, urgent), (cudaStreamGetPriority(plain, &number), number),
        (cudaStreamGetFlags(plain, &flags), flags));
    for (cudaStream_t special : {cudaStreamLegacy, cudaStreamPerThread})
        ROW(("a default stream's priority, flags, end"), put(special, 8, -1),
            (cudaStreamGetPriority(special, &number), number), put(special, 8, 0),
            (cudaStreamGetFlags(special, &flags), flags), cudaStreamDestroy(special));
    SHOW(cudaStreamDestroy(nullptr));
    for (unsigned given : {1, 2, 3, 4, 8, 16})
        ROW(("flags %u: stream, event, record, wait, callback", given), cudaStreamCreateWithFlags(&plain, given),
            new_event(given) != nullptr,
            cudaEventRecordWithFlags(event, stream, given), cudaStreamWaitEvent(stream, event, given),
            cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, given));
    SHOW(cudaLaunchHostFunc(stream, nullptr, nullptr));
    ROW(("a null event"), cudaEventRecord(nullptr), cudaStreamWaitEvent(stream, nullptr), cudaEventQuery(nullptr),
        cudaEventSynchronize(nullptr),
        cudaEventElapsedTime(&elapsed, nullptr, event), cudaEventDestroy(nullptr),
        cudaGraphAddEventRecordNode(&node, new_graph(), nullptr, 0, nullptr));
    cudaEvent_t shared = new_event(6), start = new_event(), stop = new_event();
    ROW(("nodes for a shared event"), cudaGraphAddEventRecordNode(&node, graph = new_graph(), nullptr, 0, shared),
        cudaGraphAddEventWaitNode(&node, new_graph(), nullptr, 0, shared), instantiate(graph));
    begin(), cudaEventRecordWithFlags(start, stream, 1), work(), cudaEventRecordWithFlags(stop, stream, 1), end();
    ROW(("events in a graph"), cudaEventQuery(start), cudaEventElapsedTime(&elapsed, start, stop), instantiate(graph),
        launch(),
        cudaEventSynchronize(stop), cudaEventElapsedTime(&elapsed, start, stop), elapsed > 0);
}

#define CALL(...) {#__VA_ARGS__, []() -> int { return __VA_ARGS__; }}
cudaStream_t apart;
cudaEvent_t earlier;
cudaMemPool_t pool;
void* victim;
const std::pair<const char*, int (*)()> CALLS[] = {
    CALL(cudaStreamQuery(stream)), CALL(cudaStreamSynchronize(stream)), CALL(cudaDeviceSynchronize()),
    CALL(cudaStreamQuery(apart)), CALL(cudaStreamSynchronize(apart)), CALL(cudaStreamQuery(0)),
    CALL(cudaStreamSynchronize(0)),
    CALL(cudaEventQuery(earlier)), CALL(cudaEventSynchronize(earlier)),
    CALL(cudaEventElapsedTime(&elapsed, earlier, earlier)),
    CALL(cudaEventQuery(new_event())), CALL(cudaEventRecord(new_event(), 0)), CALL(cudaEventRecord(new_event(), apart)),
    CALL(cudaStreamWaitEvent(stream, earlier)), CALL(cudaStreamWaitEvent(stream, new_event())),
    CALL(cudaStreamWaitEvent(stream, earlier, 1)),
    CALL(cudaStreamWaitEvent(0, earlier)), CALL(cudaEventRecord(new_event(6), stream)),
    CALL((cudaEventRecord(event, stream), cudaEventQuery(event))),
    CALL((cudaEventRecord(event, stream), cudaEventSynchronize(event))),
    CALL((cudaEventRecord(event, stream), cudaEventElapsedTime(&elapsed, event, earlier))),
    CALL((cudaEventRecord(event, stream), cudaStreamWaitEvent(stream, event, 1))),
    CALL((cudaEventRecord(event, stream), cudaStreamWaitEvent(0, event))),
    CALL((cudaEventRecord(event, stream), CU(cuCtxWaitEvent)(primary, event))),
    CALL(CU(cuCtxRecordEvent)(primary, event)), CALL(CU(cuCtxWaitEvent)(primary, earlier)),
    CALL(status(0)), CALL(cudaStreamGetCaptureInfo(0, (cudaStreamCaptureStatus*)&number)), CALL(work(0)),
    CALL(work(apart)),
    CALL(cudaStreamGetPriority(stream, &number)), CALL(cudaStreamGetFlags(stream, &flags)),
    CALL(cudaStreamGetId(stream, &id)),
    CALL(cudaStreamGetDevice(stream, &number)), CALL(CU(cuStreamGetCtx)(stream, (CUcontext*)&pointer)),
    CALL(cudaStreamGetAttribute(stream, cudaLaunchAttributePriority, &value)),
    CALL((value = {}, cudaStreamSetAttribute(stream, cudaLaunchAttributePriority, &value))),
    CALL(cudaStreamCopyAttributes(stream, apart)),
    CALL(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0)),
    CALL(cudaLaunchHostFunc(stream, count_call, &calls)), CALL(cudaStreamDestroy(new_stream())),
    CALL(cudaEventDestroy(new_event())),
    CALL(launch()), CALL(cudaGraphUpload(executable, stream)), CALL(cudaGraphLaunch(executable, apart)),
    CALL(cudaGraphInstantiate((cudaGraphExec_t*)&pointer, other)), CALL(cudaDeviceGraphMemTrim(0)),
    CALL(cudaMalloc(&pointer, 4)), CALL(cudaMallocHost(&pointer, 4)), CALL(cudaMallocManaged(&pointer, 4)),
    CALL(cudaFree(victim)), CALL(cudaFree(nullptr)),
    CALL(cudaMallocAsync(&pointer, 4, apart)), CALL(cudaFreeAsync(victim, apart)), CALL(cudaMemGetInfo(&count, &count)),
    CALL(cudaMemcpy(pageable, device, 4, cudaMemcpyDefault)), CALL(cudaMemset(device, 0, 4)),
    CALL(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, stream)),
    CALL(cudaMemcpyAsync(device, pageable, 4, cudaMemcpyDefault, stream)),
    CALL(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, apart)),
    CALL(cudaMemcpyAsync(device, pinned, 0, cudaMemcpyDefault, stream)), CALL(cudaMemsetAsync(device, 0, 0, stream)),
    CALL(cudaMemcpyAsync(device, pinned, 4, cudaMemcpyKind(9), stream)),
    CALL((add<<<0, 1, 0, stream>>>(device, 1), cudaPeekAtLastError())),
    CALL(cudaMemPrefetchAsync(managed, 4, {cudaMemLocationTypeDevice, 0}, 0, stream)),
    CALL(cudaStreamAttachMemAsync(stream, managed)),
    CALL(CU(cuStreamWriteValue32)(stream, CUdeviceptr(device), 1, 0)), CALL(begin()),
};

// Each call is made during a capture: the call's answer, the capture's status, its end and its nodes.
void calls_during_capture() {
    apart = new_stream(cudaStreamNonBlocking), earlier = new_event(), cudaEventRecord(earlier, apart);
    other = graph_of(KERNEL), instantiate(other), CU(cuCtxGetCurrent)(&primary);
    cudaStream_t blocking = stream, non_blocking = new_stream(cudaStreamNonBlocking);
    for (auto [text, call] : CALLS) {
        printf("%s\n", text);
        for (const char* way : {"global", "relaxed", "non-blocking", "by another thread"}) {
            stream = way[0] == 'n' || way[0] == 'b' ? non_blocking : blocking;
            cudaDeviceSynchronize(), cudaMalloc(&victim, 4), begin(stream, way[0] == 'r' ? 2 : 0), work();
            int answer;
            if (way[0] == 'b') std::thread([&, call = call] { cudaSetDevice(0), answer = call(); }).join();
            else answer = call();
            ROW(("  %s", way), answer, status(), end(), nodes_of(graph).size());
        }
    }
    stream = blocking, cudaEventRecord(event, stream);
}

void modes() {
    for (int captured = 0; captured < 3; captured++)
        for (int own = 0; own < 3; own++)
            for (int elsewhere = 0; elsewhere < 2; elsewhere++) {
                auto allocate = [&] {
                    auto mode = cudaStreamCaptureMode(own);
                    cudaThreadExchangeStreamCaptureMode(&mode), number = cudaMalloc(&pointer, 4),
                        cudaThreadExchangeStreamCaptureMode(&mode);
                };
                begin(stream, captured), elsewhere ? std::thread(allocate).join() : allocate();
                ROW(("capture mode %d, thread mode %d, another thread %d", captured, own, elsewhere), number, end());
            }
    for (int mode = 0; mode < 4; mode++) {
        cudaStream_t own = new_stream(1);
        int begun = begin(own, mode);
        std::thread([&] { number = end(own); }).join();
        ROW(("mode %d ended by another thread", mode), begun, number, status(own), end(own));
    }
}

void forks() {
    cudaGraph_t inner;
    auto capture_graph = [&] { return cudaStreamGetCaptureInfo(stream, (cudaStreamCaptureStatus*)&number, &id, &inner),
        inner; };
    begin(), work(), follow(second, stream);
    ROW(("a fork with no work"), status(second), end(), status(second));
    begin(), work(), follow(second, stream), work(second);
    ROW(("ended in the fork"), end(second), status(), status(second), end());
    begin(), follow(second, stream), work(second), follow(stream, second), work(second);
    ROW(("work after the join"), end(), graph != nullptr);
    begin(), work(), follow(second, stream), work(), work(second), follow(stream, second), work(),
        follow(stream, second), work(), end();
    show_edges("a second wait", graph);
    begin(), work(), follow(second, stream), work(second), follow(stream, second), work(), end(),
        show_edges("a join behind a fork", graph);
    ROW(("an event of a finished capture"), cudaEventQuery(event), cudaEventSynchronize(event),
        cudaStreamWaitEvent(second, event), status(second),
        cudaEventElapsedTime(&elapsed, event, event), begin(), cudaStreamWaitEvent(stream, event), end(),
        cudaEventRecord(event), cudaEventQuery(event) % 600);
    begin(), begin(second), work();
    ROW(("two captures"), follow(second, stream), status(), status(second), end(), end(second));
    cudaEventRecord(event, stream), begin(), cudaStreamQuery(stream);
    ROW(("a failed capture"), work(), cudaEventRecord(event, stream), cudaStreamWaitEvent(stream, event),
        cudaStreamQuery(stream),
        cudaMallocAsync(&pointer, 4, stream), cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, 1),
        begin(), work(0), cudaMalloc(&pointer, 4), end());
    begin(), cudaEventRecord(event, stream), cudaStreamQuery(stream);
    ROW(("joining a failed capture"), cudaStreamWaitEvent(second, event), status(second), end());
    cudaEventRecord(event, stream), begin(), work(), first = nodes_of(capture_graph())[0];
    ROW(("the graph during its capture"), instantiate(inner), cudaGraphClone(&other, inner),
        cudaGraphAddChildGraphNode(&node, new_graph(), nullptr, 0, inner),
        add_node(inner, parameters_of(KERNEL, inner)), status(), end(), graph == inner);
    begin(stream, cudaStreamCaptureModeRelaxed), work();
    ROW(("instantiating in a relaxed capture"), instantiate(capture_graph()), status(), end());
    ROW(("an earlier event of the same stream"), work(), cudaEventRecord(event, stream), begin(),
        cudaStreamWaitEvent(stream, event), end());
    ROW(("the same, finished"), cudaEventRecord(event, stream), cudaEventSynchronize(event), begin(), work(),
        cudaStreamWaitEvent(stream, event), end());
    ROW(("a finished event of another stream"), cudaEventRecord(event, second), cudaEventSynchronize(event), begin(),
        cudaStreamWaitEvent(stream, event), end());
    begin(), work(), work(), first = nodes_of(capture_graph())[0];
    ROW(("removing a captured node"), cudaGraphDestroyNode(first), status(), end());
    begin(), work(), first = nodes_of(capture_graph())[0], last = added(new_graph(), EMPTY);
    ROW(("dependencies"), cudaStreamUpdateCaptureDependencies(stream, &first, nullptr, 1, 2),
        cudaStreamUpdateCaptureDependencies(stream, &last, nullptr, 1, 0),
        cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 1, 0),
        cudaStreamUpdateCaptureDependencies(stream, &first, nullptr, 1, 0), work(),
        cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, 1), work(), end(),
        cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, 1));
    show_edges("their graph", graph);
    cudaGraphEdgeData data = {1, 0, 1};
    const cudaGraphEdgeData* found = nullptr;
    const cudaGraphNode_t* frontier;
    auto info = [&](auto nodes, auto edges) { return cudaStreamGetCaptureInfo(stream, (cudaStreamCaptureStatus*)&number,
        nullptr, nullptr, nodes, edges, &count); };
    begin(), work(), first = nodes_of(capture_graph())[0];
    ROW(("edge data"), cudaStreamUpdateCaptureDependencies(stream, &first, &data, 1, 1), info(&frontier, nullptr),
        info(nullptr, &found), info(nullptr, nullptr),
        info(&frontier, &found), found ? found->from_port : -1, work(), end());
    show_edges("its graph", graph);
    other = graph_of(KERNEL), first = node;
    auto begin_in = [&](cudaStream_t target, cudaGraph_t into, cudaGraphNode_t* after,
        cudaGraphEdgeData* edges = nullptr) {
        return cudaStreamBeginCaptureToGraph(target, into, after, edges, after != nullptr,
            cudaStreamCaptureModeRelaxed);
    };
    ROW(("into null, after a stranger"), begin_in(stream, nullptr, nullptr), end(), begin_in(stream, other, &last),
        end());
    ROW(("into a graph"), begin_in(stream, other, &first, &data), work(), cudaStreamEndCapture(stream, nullptr));
    show_edges("that graph", other);
    ROW(("into a graph twice"), begin_in(stream, other, nullptr), begin_in(second, other, nullptr), end(second), end());
    ROW(("no place for the graph"), begin(), cudaStreamEndCapture(stream, nullptr), status(), end());
    ROW(("the thread's stream"), begin(cudaStreamPerThread), work(cudaStreamPerThread), work(0),
        end(cudaStreamPerThread), end(0));
    cudaStream_t doomed = new_stream();
    begin(), follow(doomed, stream), work(doomed), follow(stream, doomed);
    ROW(("destroying a fork"), cudaStreamDestroy(doomed), status(), end());
    doomed = new_stream(), begin(doomed), work(doomed), follow(second, doomed);
    ROW(("destroying the origin"), cudaStreamDestroy(doomed), status(second), work(0), cudaMalloc(&pointer, 4));
    begin(), work();
    ROW(("destroying the graph"), cudaGraphDestroy(capture_graph()), status(), end());
}

void captured_attributes() {
    auto launch_with = [](cudaStream_t target, int which, cudaLaunchAttributeValue given) {
        cudaLaunchAttribute attribute = {cudaLaunchAttributeID(which), {}, given};
        cudaLaunchConfig_t configuration = {2, 1, 0, target, &attribute, 1};
        return cudaLaunchKernelEx(&configuration, add, device, 1);
    };
    auto word = [](int given) { return value = {}, value.priority = given, value; };
    auto of_node = [](int which) { return value = {},
        cudaGraphKernelNodeGetAttribute(nodes_of(graph).back(), cudaLaunchAttributeID(which), &value), value.priority;
        };
    for (auto [which, given] : {std::pair{2, 1}, {5, 1}, {8, -2}, {8, -9}, {9, 1}, {10, 1}, {14, 50}})
        ROW(("captured attribute %d", which), begin(), launch_with(stream, which, word(given)), end(), of_node(which));
    cudaStream_t marked = new_stream(0, -2);
    word(1), cudaStreamSetAttribute(marked, cudaLaunchAttributeMemSyncDomain, &value);
    ROW(("a stream's attributes"), begin(marked), work(marked), end(marked), of_node(8), of_node(10));
    begin(), work(), launch_with(stream, 6, word(1)), launch_with(stream, 6, word(0)),
        cudaMemsetAsync(device, 0, 4, stream), launch_with(stream, 6, word(1));
    SHOW(end());
    show_edges("programmatic launches", graph);
    cudaEvent_t signal = new_event(cudaEventDisableTiming);
    for (auto [which, at_start] : {std::pair{7, 0}, {7, 1}, {12, 0}}) {
        value = {}, value.programmaticEvent = {signal, 0, at_start};
        ROW(("an event by attribute %d", which), begin(), launch_with(stream, which, value),
            cudaStreamWaitEvent(second, signal), work(second), follow(stream, second), work(), end());
        show_edges("its graph", graph);
        value = {}, value.programmaticEvent = {signal, 0, at_start};
        ROW(("  awaited by a fill"), begin(), launch_with(stream, which, value), cudaStreamWaitEvent(second, signal),
            cudaMemsetAsync(device, 0, 4, second),
            follow(stream, second), end());
        show_edges("its graph", graph);
    }
    begin(), work(), follow(second, stream), work(), cudaMemsetAsync(device, 0, 4, second), follow(stream, second),
        launch_with(stream, 6, word(1)), end();
    show_edges("a programmatic join", graph);
}

// A second context stands for a second device, which the recorded machine did not have.
void two_contexts() {
    CUcontext extra;
    int* theirs;
    CU(cuCtxGetCurrent)(&primary), CU(cuCtxCreate)(&extra, nullptr, 0, 0);
    cudaStream_t foreign = new_stream();
    cudaEvent_t alien = new_event();
    cudaMalloc(&theirs, 4), cudaMemset(theirs, 0, 4), other = graph_of(KERNEL), last = node;
    cudaGraph_t their_fill = new_graph();
    cudaMemsetParams fill = {theirs, 0, 3, 4, 1, 1};
    cudaGraphAddMemsetNode(&node, their_fill, nullptr, 0, &fill);
    CU(cuCtxSetCurrent)(primary), cudaEventRecord(event, stream);
    ROW(("record, wait"), cudaEventRecord(event, foreign), cudaEventRecord(alien, stream), cudaEventRecord(alien, 0),
        cudaEventRecord(alien, foreign),
        cudaStreamWaitEvent(stream, alien), cudaEventSynchronize(alien), cudaEventQuery(alien),
        cudaStreamSynchronize(foreign), cudaStreamSynchronize(stream));
    ROW(("elapsed time"), cudaEventElapsedTime(&elapsed, event, alien), cudaEventElapsedTime(&elapsed, alien, alien));
    ROW(("a context's event"), CU(cuCtxRecordEvent)(primary, alien), CU(cuCtxWaitEvent)(primary, alien),
        CU(cuCtxRecordEvent)(nullptr, event), CU(cuCtxWaitEvent)(nullptr, event));
    ROW(("another context's stream"), cudaStreamCopyAttributes(stream, foreign), work(foreign),
        cudaLaunchHostFunc(foreign, count_call, &calls));
    graph = graph_of(KERNEL), first = node;
    SHOW(cudaGraphKernelNodeCopyAttributes(first, last));
    ROW(("launch in another context's stream"), instantiate(graph), cudaGraphLaunch(executable, foreign),
        cudaStreamSynchronize(foreign), read_back());
    cudaGraphExecUpdateResultInfo info;
    ROW(("update with its kernel"), cudaGraphExecUpdate(executable, other, &info), info.result);
    CU(cuCtxSetCurrent)(extra);
    SHOW(cudaGraphExecNodeSetParams(executable, first, parameters_of(KERNEL, graph)));
    CU(cuCtxSetCurrent)(primary), instantiate(graph_of(FILL));
    ROW(("update with its fill"), cudaGraphExecUpdate(executable, their_fill, &info), info.result);
    ROW(("a node for its event"), cudaGraphAddEventRecordNode(&node, graph = new_graph(), nullptr, 0, alien),
        instantiate(graph), launch());
    ROW(("captured record"), begin(), cudaEventRecord(alien, stream), status(),
        cudaEventRecordWithFlags(alien, stream, 1), end());
    begin(), work(), follow(foreign, stream), CU(cuCtxSetCurrent)(extra);
    add<<<1, 1, 0, foreign>>>(theirs, 5), cudaEventRecord(alien, foreign);
    ROW(("a fork"), status(foreign), status(0), CU(cuCtxSetCurrent)(primary), cudaStreamWaitEvent(stream, alien), end(),
        instantiate(graph), launch(),
        cudaStreamSynchronize(stream), read_back(theirs));
    cudaGraphInstantiateParams asked = {cudaGraphInstantiateFlagDeviceLaunch};
    ROW(("for the device"), cudaGraphInstantiateWithParams(&executable, graph, &asked), asked.result_out,
        place(graph, asked.errNode_out));
}

int main(int, char** argument) { return ask(argument,
    {streams, calls_during_capture, modes, captured_attributes, two_contexts, forks}); }
