// Two processes share memory and an event.
#include <sys/wait.h>
#include <unistd.h>

#include "answers.h"

__global__ void add(int* out, int amount) { *out += amount; }

struct {
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t event;
} handles;
int to_child[2], to_parent[2], value, *device;
void* pointer;
cudaEvent_t event, other;

void tell(int* ends) { if (write(ends[1], &handles, sizeof handles) < 0) exit(1); }
void hear(int* ends) { if (read(ends[0], &handles, sizeof handles) <= 0) exit(1); }
int read_back(int* address) { return cudaMemcpy(&value, address, 4, cudaMemcpyDeviceToHost), value; }

void child() {
    hear(to_child);
    SHOW(cudaIpcOpenMemHandle(&pointer, handles.memory, 9));
    SHOW(cudaIpcOpenMemHandle((void**)&device, handles.memory, cudaIpcMemLazyEnablePeerAccess));
    SHOW((cudaIpcOpenMemHandle(&pointer, handles.memory, cudaIpcMemLazyEnablePeerAccess), pointer == device));
    SHOW(cudaIpcOpenEventHandle(&event, handles.event));
    SHOW(cudaEventQuery(event));
    SHOW(read_back(device));
    cudaPointerAttributes attributes;
    SHOW((cudaPointerGetAttributes(&attributes, device + 1), attributes.type));
    // The parent waits for the event while this work is still held up.
    cudaLaunchHostFunc(nullptr, [](void*) { usleep(200000); }, nullptr);
    add<<<1, 1>>>(device, 20);
    SHOW(cudaEventRecord(event));
    tell(to_parent), hear(to_child);
    SHOW(cudaEventSynchronize(event));
    SHOW(read_back(device));
    SHOW(cudaIpcCloseMemHandle(device));
    SHOW(read_back(device));
    SHOW(cudaIpcCloseMemHandle(device));
    SHOW(cudaIpcCloseMemHandle(device));
    SHOW(cudaEventDestroy(event));
}

void parent() {
    int *neighbour, *managed;
    cudaMalloc(&neighbour, 64), cudaMalloc(&device, 64), cudaMallocManaged(&managed, 64);
    cudaMemset(neighbour, 0, 4), cudaMemset(device, 0, 4);
    add<<<1, 1>>>(neighbour, 7), add<<<1, 1>>>(device, 1);
    SHOW((cudaDeviceGetAttribute(&value, cudaDevAttrIpcEventSupport, 0), value));
    SHOW(cudaIpcOpenMemHandle(&pointer, handles.memory, cudaIpcMemLazyEnablePeerAccess));
    SHOW(cudaIpcOpenEventHandle(&other, handles.event));
    SHOW(cudaIpcGetMemHandle(&handles.memory, &value));
    SHOW(cudaIpcGetMemHandle(&handles.memory, managed));
    SHOW(cudaIpcGetMemHandle(&handles.memory, device + 1));
    SHOW(cudaIpcOpenMemHandle(&pointer, handles.memory, cudaIpcMemLazyEnablePeerAccess));
    SHOW(cudaIpcCloseMemHandle(device));
    SHOW((cudaEventCreate(&other), cudaIpcGetEventHandle(&handles.event, other)));
    cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming);
    SHOW(cudaIpcGetEventHandle(&handles.event, event));
    SHOW(cudaIpcOpenEventHandle(&other, handles.event));
    SHOW(read_back(neighbour));
    tell(to_child), hear(to_parent);
    SHOW(cudaStreamWaitEvent(nullptr, event));
    SHOW(read_back(device));
    add<<<1, 1>>>(device, 300);
    SHOW(cudaEventRecord(event));
    tell(to_child), wait(nullptr);
    SHOW(cudaFree(device));
    SHOW(read_back(neighbour));
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (pipe(to_child) || pipe(to_parent)) return 1;
    fork() ? parent() : child();
}
