// Uses what a `ulimit` is likely to cap. On a GPU all of it works under the limits that the tests set.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

enum { THREADS = 100, LARGE_BYTES = 64 << 20 };

__global__ void increment(int *value) { ++*value; }

static int incremented(int *on_device) {
    int value = -1;
    increment<<<1, 1>>>(on_device);
    cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDefault);
    return value;
}

static void use_each_kind_of_memory() {
    static int own[4096];
    int *pinned, *managed, *registered, last = LARGE_BYTES / sizeof(int) - 1;
    if (cudaMallocHost(&pinned, LARGE_BYTES) || cudaMallocManaged(&managed, LARGE_BYTES)) return;
    pinned[last] = 10, managed[last] = 20, own[2000] = 30;
    cudaHostRegister(own, sizeof own, cudaHostRegisterMapped);
    cudaHostGetDevicePointer(&registered, own, 0);
    incremented(pinned + last), incremented(managed + last), incremented(registered + 2000);
    printf("%d %d %d\n", pinned[last], managed[last], own[2000]);
    cudaHostUnregister(own), cudaFreeHost(pinned), cudaFree(managed);
}

static void allocate_much() {
    int *values;
    if (cudaMalloc(&values, 16ull << 30)) return;
    cudaMemset(values, 0, sizeof(int));
    printf("%d\n", incremented(values));
    cudaFree(values);
}

// All the threads are alive at once, and each must keep its own last error.
static void call_from_many_threads() {
    pthread_barrier_t all;
    pthread_barrier_init(&all, nullptr, THREADS);
    std::atomic<int> right{0};
    std::vector<std::thread> threads;
    for (int number = 0; number < THREADS; number++)
        threads.emplace_back([&, number] {
            cudaError_t own = cudaSetDevice(number % 2 ? 0 : 99);
            pthread_barrier_wait(&all);
            right += cudaGetLastError() == own && (own == cudaSuccess) == number % 2;
        });
    for (auto &thread : threads) thread.join();
    printf("%d\n", right.load());
}

static void share_with_a_child() {
    int ends[2], *value, first = 40;
    cudaIpcMemHandle_t handle;
    if (pipe(ends)) return;
    if (!fork()) {
        if (read(ends[0], &handle, sizeof handle) <= 0) return;
        if (!cudaIpcOpenMemHandle((void **)&value, handle, cudaIpcMemLazyEnablePeerAccess)) incremented(value);
        return;
    }
    cudaMalloc(&value, sizeof *value);
    cudaMemcpy(value, &first, sizeof first, cudaMemcpyDefault);
    cudaIpcGetMemHandle(&handle, value);
    if (write(ends[1], &handle, sizeof handle) > 0) wait(nullptr);
    printf("%d\n", incremented(value));
}

int main(int, char **arguments) {
    if (!strcmp(arguments[1], "memory")) use_each_kind_of_memory();
    else if (!strcmp(arguments[1], "much")) allocate_much();
    else if (!strcmp(arguments[1], "threads")) call_from_many_threads();
    else share_with_a_child();
}
