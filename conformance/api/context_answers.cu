// Contexts, their flags and their limits.
#include <thread>

#include "topics.h"

__managed__ int shared_variable = 1;
__global__ void empty() {}
__global__ void bump() { shared_variable++; }
__global__ void allocate() { free(malloc(4)); }
__global__ void deep(int* out, int index) {
    volatile int table[1000];
    table[index] = 1, *out = table[index / 2];
}

CUcontext context, primary, current;
unsigned flags;
int number;
size_t size;
void* pointer;

int active() { return CU(cuDevicePrimaryCtxGetState)(0, &flags, &number), number; }
bool has_context() { return current = nullptr, CU(cuCtxGetCurrent)(&current), current; }
#define AFTER(...) (__VA_ARGS__, printf("%s: active %d, current %d\n", #__VA_ARGS__, active(), has_context()))

void starting() {
    AFTER(cudaGetDeviceCount(&number));
    AFTER(cudaGetDevice(&number));
    AFTER(cudaGetDeviceFlags(&flags));
    AFTER(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
    AFTER(cudaInitDevice(0, 0, 0));
    AFTER(cudaDeviceReset());
    AFTER(cudaSetDevice(0));
    AFTER(cudaDeviceReset());
    SHOW(CU(cuMemAlloc)((CUdeviceptr*)&pointer, 4));
    AFTER(cudaDeviceGetLimit(&size, cudaLimitStackSize));
    AFTER(cudaDeviceReset());
    AFTER(cudaSetDeviceFlags(cudaDeviceScheduleYield));
    AFTER(cudaFree(nullptr));
    GIVES(flags, (cudaDeviceReset(), cudaGetDeviceFlags(&flags)));
}

void retaining() {
    CU(cuInit)(0);
    AFTER(CU(cuDevicePrimaryCtxSetFlags)(0, CU_CTX_SCHED_YIELD));
    AFTER(CU(cuDevicePrimaryCtxRetain)(&primary, 0), CU(cuCtxSetCurrent)(primary));
    AFTER(CU(cuDevicePrimaryCtxReset)(0));
    SHOW(flags);
    SHOW(CU(cuMemAlloc)((CUdeviceptr*)&pointer, 4));
    AFTER(CU(cuDevicePrimaryCtxRetain)(&primary, 0));
    SHOW(CU(cuMemAlloc)((CUdeviceptr*)&pointer, 4));
    AFTER(CU(cuDevicePrimaryCtxRelease)(0));
    AFTER(CU(cuDevicePrimaryCtxRelease)(0));
    SHOW(CU(cuMemAlloc)((CUdeviceptr*)&pointer, 4));
    SHOW(CU(cuCtxSynchronize)());
    SHOW(CU(cuCtxGetDevice)(&number));
    SHOW(CU(cuCtxPushCurrent)(nullptr));
    CU(cuCtxCreate)(&context, nullptr, 0, 0);
    std::thread([] { CU(cuCtxDestroy)(context); }).join();
    SHOW(CU(cuMemAlloc)((CUdeviceptr*)&pointer, 4));
    SHOW(CU(cuCtxPopCurrent)(&current));
}

void context_flags() {
    cudaFree(nullptr);
    for (unsigned asked : {1, 2, 3, 4, 5, 7, 8, 16, 128, 256, 0}) {
        printf("flags %u: runtime %d", asked, cudaSetDeviceFlags(asked));
        printf(" %u", (cudaGetDeviceFlags(&flags), flags));
        printf(" %u", (CU(cuCtxGetFlags)(&flags), flags));
        printf(" %u", (active(), flags));
        printf(", driver %d", CU(cuCtxSetFlags)(asked));
        printf(" %u", (CU(cuCtxGetFlags)(&flags), flags));
        printf(", primary %d", CU(cuDevicePrimaryCtxSetFlags)(0, asked));
        printf(" %u", (active(), flags));
        printf(", initial %d\n", cudaInitDevice(0, asked, cudaInitDeviceFlagsAreValid));
    }
    SHOW(cudaInitDevice(0, 0, 2));
    SHOW(cudaInitDevice(0, 0xFFFF, 0));
    SHOW(cudaInitDevice(99, 0, 0));
    EACH(unsigned, asked, 3, 0x9A, 256) GIVES(flags, CU(cuCtxCreate)(&context, nullptr, asked, 0) ?: CU(cuCtxGetFlags)(&flags));
    CUctxCreateParams parameters = {};
    CUctxCigParam graphics = {};
    SHOW(CU(cuCtxCreate)(&context, &parameters, 0, 0));
    SHOW((parameters.cigParams = &graphics, CU(cuCtxCreate)(&context, &parameters, 0, 0)));
    CUexecAffinityParam affinity = {CU_EXEC_AFFINITY_TYPE_SM_COUNT, {{8}}};
    SHOW((parameters = {&affinity, 1}, CU(cuCtxCreate)(&context, &parameters, 0, 0)));
}

int limit(cudaLimit which, size_t value) { return cudaDeviceSetLimit(which, value) ?: cudaDeviceGetLimit(&size, which); }

void limits() {
    for (int which = 0; which < 11; which++) printf("%d: ", which), size = 0, number = cudaDeviceGetLimit(&size, (cudaLimit)which), printf("%d %zu\n", number, size);
    int* out;
    cudaMalloc(&out, 4);
    GIVES(size, (deep<<<1, 1>>>(out, 2), cudaDeviceSynchronize(), cudaDeviceGetLimit(&size, cudaLimitStackSize)));
    EACH(size_t, value, 0, 1, 17, 1024, 524288, 524272, 524000, 523776, 523712, 523264, 523248, 1024) GIVES(size, limit(cudaLimitStackSize, value));
    EACH(size_t, value, 0, 1, 1000, MiB + 1, 20 * MiB + 1) GIVES(size, limit(cudaLimitPrintfFifoSize, value));
    EACH(size_t, value, 0, 1, MiB + 1, 5 * MiB + 1, 20 * MiB + 1, 500 * GiB, 8 * MiB) GIVES(size, limit(cudaLimitMallocHeapSize, value));
    EACH(size_t, value, 0, 1, 33, 5000) GIVES(size, limit(cudaLimitDevRuntimePendingLaunchCount, value));
    EACH(size_t, value, 0, 1, 32, 33, 100, 128, 129) GIVES(size, limit(cudaLimitMaxL2FetchGranularity, value));
    EACH(size_t, value, 0, 1, MiB, 4 * MiB, 10 * MiB, 30 * MiB, 32768000, 32768001, GiB) GIVES(size, limit(cudaLimitPersistingL2CacheSize, value));
    GIVES(size, limit(cudaLimitDevRuntimeSyncDepth, 4));
    EACH(int, which, 7, 8, 9) SHOW(CU(cuCtxSetLimit)((CUlimit)which, 0));
    SHOW((allocate<<<1, 1>>>(), cudaDeviceSynchronize(), limit(cudaLimitMallocHeapSize, 8 * MiB)));
    SHOW(limit(cudaLimitMallocHeapSize, 16 * MiB));
    cudaFuncCache cache;
    cudaSharedMemConfig banks;
    GIVES(cache, cudaDeviceSetCacheConfig(cudaFuncCachePreferEqual) ?: cudaDeviceGetCacheConfig(&cache));
    GIVES(banks, cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeEightByte) ?: cudaDeviceGetSharedMemConfig(&banks));
}

void devices() {
    char text[32], name[8] = "-------";
    SHOW(cudaDeviceGetPCIBusId(text, 5, 0));
    SHOW(cudaDeviceGetPCIBusId(text, 0, 0));
    SHOW(cudaDeviceGetByPCIBusId(&number, "nonsense"));
    SHOW(cudaDeviceGetByPCIBusId(&number, "ffff:ff:1f.0"));
    SHOW(CU(cuDeviceGetName)(name, 4, 0));
    puts(name);
    SHOW(cudaChooseDevice(&number, nullptr));
    SHOW(cudaDeviceGetP2PAttribute(&number, cudaDevP2PAttrAccessSupported, 0, 0));
    SHOW(cudaDeviceEnablePeerAccess(99, 0));
    SHOW(cudaDeviceEnablePeerAccess(0, 1));
    cudaStream_t stream;
    cudaFree(nullptr), CU(cuCtxGetCurrent)(&primary), cudaStreamCreate(&stream), cudaMalloc(&pointer, 4);
    CU(cuCtxCreate)(&context, nullptr, 0, 0);
    SHOW(CU(cuCtxEnablePeerAccess)(primary, 0));
    SHOW(CU(cuCtxDisablePeerAccess)(primary));
    LAUNCH(empty<<<1, 1, 0, stream>>>());
    SHOW(cudaMemsetAsync(pointer, 0, 4, stream));
    SHOW(cudaFree(pointer));
    SHOW(cudaDeviceReset());
    SHOW((has_context(), current == context));
    SHOW(active());
}

void resetting() {
    void *pinned, *managed, *pooled, *registered = aligned_alloc(4096, 4096);
    cudaMalloc(&pointer, 4), cudaMallocHost(&pinned, 4), cudaMallocManaged(&managed, 4), cudaMallocAsync(&pooled, 4, 0);
    cudaHostRegister(registered, 4096, 0), cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
    cudaDeviceReset();
    cudaPointerAttributes found;
    for (void* each : {pointer, pinned, managed, pooled, registered}) GIVES(found.type, cudaPointerGetAttributes(&found, each));
    SHOW(cudaHostRegister(registered, 4096, 0));
    GIVES(size, cudaDeviceGetLimit(&size, cudaLimitStackSize));
    LAUNCH(empty<<<1, 1, 60000>>>());
}

void managed_variable_after_reset() {
    shared_variable = 5, cudaDeviceReset();
    GIVES(shared_variable, (bump<<<1, 1>>>(), cudaDeviceSynchronize()));
}

void other_context() {
    CUmodule module;
    CUfunction function;
    cudaFree(nullptr), CU(cuModuleLoadData)(&module, ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }");
    CU(cuCtxCreate)(&context, nullptr, 0, 0);
    SHOW(CU(cuModuleGetFunction)(&function, module, "k"));
    cudaMalloc(&pointer, 4), cudaDeviceReset();
    SHOW(cudaFree(pointer));
}

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(starting), TOPIC(retaining), TOPIC(context_flags), TOPIC(limits), TOPIC(devices), TOPIC(resetting),
                                  TOPIC(managed_variable_after_reset), TOPIC(other_context)});
}
