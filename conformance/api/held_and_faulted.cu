// Which streams wait for which, and what calls answer after a kernel has faulted.
#include <unistd.h>

#include "graph_questions.h"

cudaStream_t apart;
volatile int* gate;

// Holds a stream, does something, and says which streams then have unfinished work.
#define WHILE_HELD(held, ...)                                                                           \
    (*gate = 0, CU(cuStreamWaitValue32)(held, CUdeviceptr(gate), 1, CU_STREAM_WAIT_VALUE_EQ),           \
     ROW(("%s held, %s", #held, #__VA_ARGS__), (__VA_ARGS__), is_held(apart), is_held(second),          \
         is_held(cudaStreamPerThread)),                                                                 \
     *gate = 1, cudaDeviceSynchronize())

bool is_held(cudaStream_t asked) {
    for (int tries = 0; tries < 20; tries++, usleep(2000))
        if (cudaStreamQuery(asked) == cudaSuccess) return false;
    return true;
}

void ordering() {
    int* block;
    cudaEvent_t never;
    cudaStream_t made;
    gate = pinned + 9, cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking), cudaEventCreate(&never);
    add<<<1, 1>>>(device, 1), cudaMallocAsync(&block, 64, 0), instantiate(new_graph()), cudaDeviceSynchronize();
    WHILE_HELD(0, 0);
    WHILE_HELD(0, cudaEventRecord(event, second));
    WHILE_HELD(0, cudaEventRecord(event, second), cudaStreamWaitEvent(apart, event));
    WHILE_HELD(0, cudaStreamCreate(&made), is_held(made));
    WHILE_HELD(stream, cudaStreamQuery(0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaEventRecord(event, 0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaStreamWaitEvent(0, never), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaMemsetAsync(device, 0, 0, 0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaMemset(device, 0, 4), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaFreeAsync(block, 0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaMallocAsync(&block, 64, 0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaGraphLaunch(executable, 0), cudaEventRecord(event, second));
    WHILE_HELD(stream, cudaEventRecord(event, stream), cudaStreamWaitEvent(apart, event), cudaEventRecord(event, second));
    WHILE_HELD(cudaStreamPerThread, cudaStreamQuery(0));
    WHILE_HELD(apart, cudaStreamQuery(0));
    instantiate(graph_of(KERNEL)), launch(), cudaDeviceSynchronize();
    WHILE_HELD(stream, launch(), cudaGraphLaunch(executable, apart));
}

#define THEN(...) ROW(("%s", #__VA_ARGS__), (__VA_ARGS__))

void after_a_fault() {
    int value, *block;
    cudaStream_t made;
    cudaEvent_t fresh;
    cudaMemPool_t pool;
    cudaPointerAttributes pointer;
    cudaFuncAttributes function;
    cudaDeviceProp properties;
    CUcontext context;
    instantiate(graph = graph_of(KERNEL)), cudaDeviceGetDefaultMemPool(&pool, 0), cudaEventRecord(event, second);
    set<<<1, 1, 0, stream>>>(nullptr, 1);
    THEN(cudaDeviceSynchronize());
    THEN(cudaGetLastError());
    THEN(cudaGetLastError());
    THEN(cudaGetDevice(&value));
    THEN(cudaSetDevice(0));
    THEN(cudaGetDeviceProperties(&properties, 0));
    THEN(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
    THEN(cudaDeviceGetLimit(&count, cudaLimitStackSize));
    THEN(cudaDeviceGetStreamPriorityRange(&value, &value));
    THEN(cudaMemGetInfo(&count, &count));
    THEN(cudaPointerGetAttributes(&pointer, device));
    THEN(cudaFuncGetAttributes(&function, set));
    THEN(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, set, 32, 0));
    THEN(cudaHostGetDevicePointer(&block, pinned, 0));
    THEN(cudaMallocHost(&block, 4));
    THEN(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &count));
    THEN(cudaMemPoolTrimTo(pool, 0));
    THEN(cudaStreamCreate(&made));
    THEN(cudaStreamGetPriority(second, &value));
    THEN(cudaStreamBeginCapture(second, cudaStreamCaptureModeGlobal));
    THEN(cudaEventCreate(&fresh));
    THEN(cudaEventQuery(event));
    THEN(cudaEventSynchronize(event));
    THEN(cudaGraphCreate(&other, 0));
    THEN(CU(cuCtxGetCurrent)(&context));
    THEN(CU(cuCtxGetDevice)(&value));
    THEN(cudaGraphExecDestroy(executable));
    THEN(cudaGraphDestroy(graph));
    THEN(cudaEventDestroy(event));
    THEN(cudaStreamDestroy(second));
    THEN(cudaFreeHost(pinned));
    THEN(cudaFree(nullptr));
    THEN(cudaFree(device));
}

int main(int, char** argument) { return ask(argument, {ordering, after_a_fault}); }
