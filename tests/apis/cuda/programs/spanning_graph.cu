// Graphs and events on two devices. No machine with two GPUs was recorded: the test's answers are from CUDA's manuals.
#include "graph_questions.h"

int main() {
    cudaStream_t streams[2];
    cudaEvent_t events[2];
    int* cells[2];
    for (int ordinal : {1, 0})
        cudaSetDevice(ordinal), cudaStreamCreate(streams + ordinal), cudaEventCreate(events + ordinal),
            cudaMalloc(cells + ordinal, 4);
    stream = streams[0];
    float elapsed;
    ROW(("events"), cudaEventRecord(events[0], streams[1]), cudaEventRecord(events[0], streams[0]),
        cudaEventRecord(events[1], streams[1]),
        cudaEventSynchronize(events[0]), cudaEventSynchronize(events[1]),
        cudaEventElapsedTime(&elapsed, events[0], events[1]));

    // The first device sets its cell. The second adds to a copy in memory of the graph's, which only it can reach.
    int* scratch;
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    set<<<1, 1, 0, streams[0]>>>(cells[0], 3), cudaEventRecord(events[0], streams[0]);
    cudaSetDevice(1), cudaStreamWaitEvent(streams[1], events[0]), cudaMallocAsync(&scratch, 4, streams[1]);
    cudaMemcpyAsync(scratch, cells[0], 4, cudaMemcpyDefault, streams[1]), add<<<4, 1, 0, streams[1]>>>(scratch, 1);
    cudaMemcpyAsync(cells[1], scratch, 4, cudaMemcpyDefault, streams[1]), cudaFreeAsync(scratch, streams[1]);
    cudaEventRecord(events[1], streams[1]), cudaStreamWaitEvent(streams[0], events[1]);
    cudaSetDevice(0), cudaMemcpyAsync(cells[0], cells[1], 4, cudaMemcpyDefault, streams[0]), add<<<1, 1, 0,
        streams[0]>>>(cells[0], 10);
    ROW(("a fork"), cudaStreamEndCapture(streams[0], &graph), instantiate(graph), launch(),
        (cudaSetDevice(1), read_back(cells[1])),
        (cudaSetDevice(0), read_back(cells[0])));
    size_t reserved[2];
    for (int ordinal : {0, 1}) cudaDeviceGetGraphMemAttribute(ordinal, cudaGraphMemAttrReservedMemCurrent,
        reserved + ordinal);
    ROW(("memory is reserved on each"), reserved[0] > 0, reserved[1] > 0);

    auto made_on = [&](int ordinal, Kind kind) { return cudaSetDevice(ordinal), device = cells[ordinal], graph_of(kind);
        };
    ROW(("launched by the other device"), instantiate(made_on(1, KERNEL)), launch(), cudaStreamSynchronize(stream),
        read_back(cells[1]));
    cudaGraphExecUpdateResultInfo info;
    ROW(("a kernel cannot move"), cudaGraphExecUpdate(executable, made_on(0, KERNEL), &info), info.result);
    cudaGraphAddMemcpyNode1D(&node, graph = new_graph(), nullptr, 0, pageable, cells[0], 4, cudaMemcpyDefault),
        instantiate(graph);
    ROW(("nor can a copy"), cudaGraphExecMemcpyNodeSetParams1D(executable, node, pageable, cells[1], 4,
        cudaMemcpyDefault));

    // The second device's work is held up. The first's whole context waits for it, even in a stream made later.
    CUcontext context;
    cudaMallocHost(&pinned, 4), *pinned = 0, CU(cuCtxGetCurrent)(&context);
    CU(cuStreamWaitValue32)(streams[1], CUdeviceptr(pinned), 1, 0), cudaEventRecord(events[1], streams[1]);
    CU(cuCtxWaitEvent)(context, events[1]), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    ROW(("a context waits"), cudaStreamQuery(second), (*pinned = 1, cudaStreamSynchronize(second)));
}
