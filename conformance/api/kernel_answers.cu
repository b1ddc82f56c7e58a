// Kernels' and launches' attributes, and occupancy.
#include "topics.h"

__global__ void plain() {}
__global__ void __cluster_dims__(2) paired() {}
__global__ void __cluster_dims__() any_cluster() {}
__global__ void __launch_bounds__(128, 1, 4) bounded() {}
__global__ void __block_size__((64, 1, 1), (2, 1, 1)) sized(unsigned* out) { *out = gridDim.x * 1000 + blockDim.x; }
__global__ void __block_size__((64, 1, 1)) required(unsigned* out) { *out = gridDim.x * 1000 + blockDim.x; }
__global__ void padded(unsigned*, int) {}
template <int last> __global__ void barriers() { asm volatile("bar.sync %0;" ::"n"(last)); }
__global__ void cluster_size(unsigned* out) { asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(*out)); }
__global__ void staged(int* out) {
    __shared__ int stage[1000];
    stage[threadIdx.x] = 1, __syncthreads(), *out = stage[*out];
}

int number, other;
size_t size;
unsigned* out;
cudaFuncAttributes found;
cudaLaunchAttribute attributes[2];

int set(const void* kernel, int which, int value) { return cudaFuncSetAttribute(kernel, (cudaFuncAttribute)which, value); }
cudaLaunchConfig_t configured(dim3 grid, dim3 block = 1, size_t shared = 0, unsigned count = 1) { return {grid, block, shared, 0, attributes, count}; }
int launch(const void* kernel, dim3 grid, unsigned count = 1, dim3 block = 1) {
    cudaLaunchConfig_t asked = configured(grid, block, 0, count);
    void* arguments[] = {&out};
    return cudaLaunchKernelExC(&asked, kernel, arguments) ?: cudaDeviceSynchronize();
}
cudaLaunchAttributeValue& attribute(int id, int index = 0) { return attributes[index] = {(cudaLaunchAttributeID)id}, attributes[index].val; }
void cluster(unsigned x, unsigned y = 1, unsigned z = 1) { attribute(cudaLaunchAttributeClusterDimension).clusterDim = {x, y, z}; }

void function_attributes() {
    cudaMallocManaged(&out, 4);
    CUfunction function;
    cudaGetFuncBySymbol(&function, (void*)plain);
    for (int which = 0; which < 18; which++) {
        printf("attribute %d:", which);
        for (int value : {-2, -1, 3, 2, 1, 0}) {
            printf(" %d", set((void*)plain, which, value));
            printf("/%d", CU(cuFuncSetAttribute)(function, (CUfunction_attribute)which, value));
            number = 99, CU(cuFuncGetAttribute)(&number, (CUfunction_attribute)which, function), printf("/%d", number);
        }
        puts("");
    }
    const int WIDTH = cudaFuncAttributeRequiredClusterWidth;
    SHOW(set((void*)paired, WIDTH, 2));
    SHOW(set((void*)paired, WIDTH, 0));
    SHOW(set((void*)paired, WIDTH + 1, 2));
    SHOW(set((void*)cluster_size, WIDTH, 2));
    GIVES(found.requiredClusterHeight * 10 + found.clusterDimMustBeSet, cudaFuncGetAttributes(&found, cluster_size));
    GIVES(*out, launch((void*)cluster_size, 4, 0));
    set((void*)cluster_size, WIDTH + 1, 1), set((void*)cluster_size, WIDTH + 2, 1);
    GIVES(*out, launch((void*)cluster_size, 4, 0));
    GIVES(*out, (cluster(4), launch((void*)cluster_size, 4)));
    SHOW(set((void*)cluster_size, WIDTH, 32));
    SHOW(launch((void*)cluster_size, 32, 0));
    for (int axis : {0, 1, 2}) set((void*)cluster_size, WIDTH + axis, 0);
    GIVES(*out, launch((void*)cluster_size, 4, 0));
    SHOW(launch((void*)any_cluster, 4, 0));
    SHOW((cluster(2), launch((void*)any_cluster, 4)));
    SHOW((cluster(4), launch((void*)bounded, 8)));
    SHOW((cluster(8), launch((void*)bounded, 8)));
    GIVES(*out, launch((void*)sized, 4, 0));
    GIVES(*out, launch((void*)sized, 4, 0, 64));
    GIVES(*out, launch((void*)sized, 3, 0, 32));
    GIVES(*out, launch((void*)required, 3, 0));
    GIVES(*out, (cluster(2), launch((void*)sized, 3)));
    SHOW(cudaFuncSetCacheConfig(plain, (cudaFuncCache)4));
    GIVES(found.preferredShmemCarveout, (cudaFuncSetCacheConfig(staged, cudaFuncCachePreferL1), cudaFuncGetAttributes(&found, staged)));
}

void launch_attributes() {
    cudaMallocManaged(&out, 4);
    for (int id = 0; id < 19; id++) {
        if (id == cudaLaunchAttributeDeviceUpdatableKernelNode) continue;
        printf("attribute %d:", id);
        bool is_event = id == cudaLaunchAttributeProgrammaticEvent || id == cudaLaunchAttributeLaunchCompletionEvent;
        for (int value : {0, 1, 2, 5, 101, -1})
            if (!value || !(is_event || id == cudaLaunchAttributeAccessPolicyWindow)) attribute(id).priority = value, printf(" %d", launch((void*)plain, 4));
        puts("");
    }
    SHOW((attribute(cudaLaunchAttributeDeviceUpdatableKernelNode), launch((void*)plain, 4)));
    SHOW((attribute(cudaLaunchAttributeDeviceUpdatableKernelNode).priority = 1, launch((void*)plain, 4)));
    SHOW((attribute(cudaLaunchAttributeMemSyncDomainMap).memSyncDomainMap = {0, 4}, launch((void*)plain, 4)));
    SHOW((cluster(0, 0, 0), launch((void*)paired, 4)));
    SHOW((cluster(1), launch((void*)paired, 4)));
    GIVES(*out, (cluster(2), attributes[1] = attributes[0], cluster(4), launch((void*)cluster_size, 4, 2)));
    EACH(unsigned, preferred, 2, 3, 4) GIVES(*out, (cluster(2), attribute(cudaLaunchAttributePreferredClusterDimension, 1).clusterDim = {preferred, 1, 1}, launch((void*)cluster_size, 12, 2)));
    SHOW((cluster(2), attribute(cudaLaunchAttributeCooperative, 1).cooperative = 1, launch((void*)plain, 4, 2)));
    SHOW(launch((void*)plain, 2048, 2));
    auto window = [](size_t bytes, float ratio, int hit, int miss) {
        attribute(cudaLaunchAttributeAccessPolicyWindow).accessPolicyWindow = {out, bytes, ratio, (cudaAccessProperty)hit, (cudaAccessProperty)miss};
        return launch((void*)plain, 1);
    };
    SHOW(window(4, 1, 2, 1));
    SHOW(window(4, 1.5, 2, 1));
    SHOW(window(4, -1, 2, 1));
    SHOW(window(4, 1, 2, 2));
    SHOW(window(GiB, 1, 2, 1));
    cudaEvent_t event;
    EACH(int, id, cudaLaunchAttributeProgrammaticEvent, cudaLaunchAttributeLaunchCompletionEvent)
    EACH(unsigned, flags, 0, cudaEventDisableTiming, cudaEventDisableTiming | cudaEventInterprocess) {
        cudaEventCreateWithFlags(&event, flags);
        SHOW((attribute(id).programmaticEvent.event = event, launch((void*)plain, 1)));
        SHOW((attributes[0].val.programmaticEvent.flags = 1, launch((void*)plain, 1)));
    }
    SHOW(cudaLaunchKernel((void*)plain, 1, 1, nullptr, 4 * GiB, 0));
    CUfunction function;
    cudaGetFuncBySymbol(&function, (void*)padded);
    char buffer[32] = {};
    memcpy(buffer, &out, 8);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    EACH(size_t, given, 12, 13, 16, 32, 7, 0) SHOW((size = given, CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra)));
}

void blocks(const char* what, const void* kernel) {
    printf("%s:", what);
    for (size_t shared : {0, 3000, 16384, 40000}) cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, 32, shared), printf(" %d", number);
    printf("; room");
    for (int count : {1, 2, 5, 16, 32}) other = cudaOccupancyAvailableDynamicSMemPerBlock(&size, kernel, count, 32), printf(other ? " e%zu" : " %zu", other ? other : size);
    CUfunction function;
    cudaGetFuncBySymbol(&function, kernel), CU(cuOccupancyMaxPotentialBlockSize)(&number, &other, function, nullptr, 20000, 200);
    printf("; best %d of %d", number, other);
    printf("; cooperative");
    for (int grid : {132, 132 * 8, 132 * 9}) {
        void* arguments[] = {&out};
        printf(" %d", cudaLaunchCooperativeKernel(kernel, grid, 32, arguments, 8192, 0));
    }
    puts(""), cudaDeviceSynchronize();
}

void occupancy() {
    cudaMallocManaged(&out, 4);
    blocks("plain", (void*)plain), blocks("staged", (void*)staged), blocks("paired", (void*)paired), blocks("bounded", (void*)bounded);
    blocks("2 barriers", (void*)barriers<1>), blocks("3 barriers", (void*)barriers<2>), blocks("16 barriers", (void*)barriers<15>);
    EACH(int, percent, 0, 1, 10, 25, 50, 100, -1) set((void*)staged, cudaFuncAttributePreferredSharedMemoryCarveout, percent), blocks("staged", (void*)staged);
    EACH(int, cache, 1, 2, 3, 0) cudaFuncSetCacheConfig(staged, (cudaFuncCache)cache), blocks("staged", (void*)staged);
    EACH(int, cache, 1, 2, 3) cudaDeviceSetCacheConfig((cudaFuncCache)cache), blocks("plain", (void*)plain);
    cudaFuncSetCacheConfig(plain, cudaFuncCachePreferShared), blocks("the kernel's preference", (void*)plain);
    set((void*)plain, cudaFuncAttributePreferredSharedMemoryCarveout, 25), blocks("its carve-out", (void*)plain);
    cudaDeviceSetCacheConfig(cudaFuncCachePreferNone);
    set((void*)staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 228448), blocks("opted in", (void*)staged);
    CUfunction function;
    cudaGetFuncBySymbol(&function, (void*)staged);
    EACH(unsigned, flags, 1, 2) {
        GIVES(number, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, staged, 64, 0, flags));
        GIVES(other, CU(cuOccupancyMaxPotentialBlockSizeWithFlags)(&number, &other, function, nullptr, 0, 0, flags));
    }
    SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, staged, 0, 32));
    GIVES(other, CU(cuOccupancyMaxPotentialBlockSize)(&number, &other, function, nullptr, MiB, 0));
    GIVES(other, CU(cuOccupancyMaxPotentialBlockSize)(&number, &other, function, nullptr, 0, -1));
}

int clusters(const void* kernel, cudaLaunchConfig_t asked) { return cudaOccupancyMaxActiveClusters(&number, kernel, &asked); }
int largest(const void* kernel, cudaLaunchConfig_t asked) { return cudaOccupancyMaxPotentialClusterSize(&number, kernel, &asked); }

void cluster_occupancy() {
    EACH(int, large, 0, 1) {
        set((void*)plain, cudaFuncAttributeNonPortableClusterSizeAllowed, large);
        GIVES(number, largest((void*)plain, configured(48, 32, 0, 0)));
    }
    GIVES(number, largest((void*)plain, configured(3, 32, 0, 0)));
    GIVES(number, largest((void*)plain, configured(0, 32, 0, 0)));
    GIVES(number, largest((void*)plain, configured(16, 2048, 0, 0)));
    GIVES(number, largest((void*)plain, configured(16, 32, 60000, 0)));
    GIVES(number, largest((void*)paired, configured(16, 32, 0, 0)));
    GIVES(number, largest((void*)bounded, configured(16, 32, 0, 0)));
    GIVES(number, (cluster(2), largest((void*)plain, configured(16, 32))));
    GIVES(number, clusters((void*)plain, configured(16, 32, 0, 0)));
    GIVES(number, clusters((void*)paired, configured(16, 32, 0, 0)));
    GIVES(number, clusters((void*)plain, configured(3, 32)));
    GIVES(number, clusters((void*)plain, configured(0, 32)));
    GIVES(number, clusters((void*)plain, configured(16, 0)));
    GIVES(number, clusters((void*)plain, configured(16, 2048)));
    GIVES(number, clusters((void*)plain, configured(16, 32, 60000)));
    GIVES(number, clusters((void*)bounded, configured(16, 256)));
    GIVES(number, clusters((void*)barriers<15>, configured(16, 32)));
    GIVES(number, (attribute(cudaLaunchAttributePreferredSharedMemoryCarveout, 1).sharedMemCarveout = 25, clusters((void*)plain, configured(16, 32, 16384, 2))));
    GIVES(number, (cluster(4), clusters((void*)paired, configured(16, 32))));
    set((void*)plain, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000);
    for (unsigned size = 1; size <= 16; size++) {
        cluster(size), printf("clusters of %u:", size);
        for (size_t shared : {200000, 100000, 70000, 50000, 0}) clusters((void*)plain, configured(size, 32, shared)), printf(" %d", number);
        puts("");
    }
}

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(function_attributes), TOPIC(launch_attributes), TOPIC(occupancy), TOPIC(cluster_occupancy)});
}
