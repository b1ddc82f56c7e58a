// A stand-in for both NVIDIA's driver and CUPTI, whose one kernel, `add(int *values, int amount)`, runs on the host.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef uint64_t word;
static const char *names[] = {"", "cuInit", "cuMemAlloc_v2", "cuLaunchKernel"};
static void (*callback)(void *, int, int, const void *);
static char enabled[4][8];

int cuptiSubscribe(word *subscriber, void *function) { return callback = function, 0; }
int cuptiEnableCallback(int on, word subscriber, int domain, int id) { return enabled[domain][id] = on, 0; }
int cuptiGetCallbackName(int domain, int id, const char **name) { return id < 4 ? *name = names[id], 0 : 1; }

static void announce(int site, int id, void *arguments) {
    int result = 0;
    word data[] = {site, (word)names[id], (word)arguments, (word)&result, (word) "add"};
    if (enabled[1][id]) callback(NULL, 1, id, data);
}

int cuInit(void) { return !((int (*)(void))dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))(); }
int cuCtxSynchronize(void) { return 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuCtxGetLimit(word *limit) { return *limit = 1024, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "mock"), 0; }
int cuStreamIsCapturing(word stream, int *status) { return *status = 0; }
int cuMemcpyDtoH_v2(void *target, void *source, size_t size) { return memcpy(target, source, size), 0; }

void *allocate(size_t size) {
    void *address;
    word arguments[] = {(word)&address, size};
    announce(0, 2, arguments);
    address = mmap(NULL, 32 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    announce(1, 2, arguments);
    return address;
}

// Like the real driver, it loads a module during the first launch from it.
void launch(char *cubin, size_t size, int *values, int amount) {
    static int loaded;
    void *pointers[] = {&values, &amount};
    struct { word function; int shape[7]; void *stream, *arguments, *extra; } call = {1, {1, 1, 1, 32, 1, 1}, 0, pointers};
    word module[] = {1, size, (word)cubin}, resource[] = {0, 0, (word)module};
    announce(0, 3, &call);
    if (!loaded++ && enabled[3][6]) callback(NULL, 3, 6, resource);
    for (int i = 0; i < 32; i++) values[i] += amount * i;
    announce(1, 3, &call);
}
