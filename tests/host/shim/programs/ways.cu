// Ways in which a process uses CUDA. The argument picks one.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

__global__ void square(int *value) { *value *= *value; }

static void *square_of(void *number) {
    int value = (long)number, *on_device;
    if (int status = cudaMalloc(&on_device, sizeof value)) return (void *)-(long)status;
    cudaMemcpy(on_device, &value, sizeof value, cudaMemcpyHostToDevice);
    square<<<1, 1>>>(on_device);
    cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
    cudaFree(on_device);
    return (void *)(long)value;
}

static void report(const char *who, long number) {
    printf("%s %ld\n", who, (long)square_of((void *)number));
    fflush(stdout);
}

static void in_child(const char *who) {
    if (!fork()) report(who, 3), exit(0);
    wait(nullptr);
}

static void on_threads() {
    pthread_t threads[8];
    long sum = 0, result;
    for (long i = 0; i < 8; i++) pthread_create(&threads[i], nullptr, square_of, (void *)i);
    for (pthread_t thread : threads) pthread_join(thread, (void **)&result), sum += result;
    printf("threads %ld\n", sum);
}

static void copy_in(int allocated, int written, int copied) {
    char *on_host = (char *)malloc(allocated), *on_device;
    memset(on_host, 1, written);
    cudaMalloc(&on_device, copied);
    cudaMemcpy(on_device, on_host, copied, cudaMemcpyHostToDevice);
    free(on_host);
}

static void with_shared_pages() {
    int *managed, *pinned;
    cudaMallocManaged(&managed, sizeof *managed);
    cudaMallocHost(&pinned, sizeof *pinned);
    *managed = 4, *pinned = 5;
    square<<<1, 1>>>(managed);
    square<<<1, 1>>>(pinned);
    cudaDeviceSynchronize();
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    printf("shared %d %d %d\n", *managed, *pinned, properties.warpSize);
}

int main(int, char **arguments) {
    const char *way = arguments[1];
    if (!strcmp(way, "fork")) in_child("early child"), report("parent", 4), in_child("late child"), report("parent", 5);
    else if (!strcmp(way, "threads")) on_threads();
    else if (!strcmp(way, "unwritten")) copy_in(64, 60, 64);
    else if (!strcmp(way, "overrun")) copy_in(64, 64, 80);
    else if (!strcmp(way, "everything")) report("square", 6), with_shared_pages(), on_threads();
    else report("square", atoi(way));
}
