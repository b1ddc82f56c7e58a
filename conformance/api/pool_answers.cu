// Stream-ordered pools, and what memory holds when it is handed out again.
#include "topics.h"

cudaStream_t stream, other;
cudaMemPool_t pool, found;
void *first, *second, *third;
unsigned long long value;
volatile bool released;

void start() { cudaStreamCreateWithFlags(&stream, 1), cudaStreamCreateWithFlags(&other, 1); }
void hold(cudaStream_t held) { released = false, cudaLaunchHostFunc(held, [](void*) { while (!released) usleep(100); }, nullptr); }
void release() { released = true, cudaDeviceSynchronize(); }
int set(cudaMemPoolAttr which, unsigned long long to) { return cudaMemPoolSetAttribute(pool, which, &to); }
int get(cudaMemPoolAttr which) { return value = 0, cudaMemPoolGetAttribute(pool, which, &value); }
int take(void*& pointer, size_t size, cudaStream_t in = stream) { return cudaMallocFromPoolAsync(&pointer, size, pool, in); }

int create(size_t limit = 0, int type = 1, int location = 1, int id = 0, int usage = 0) {
    cudaMemPoolProps asked = {};
    asked.allocType = (cudaMemAllocationType)type, asked.location = {(cudaMemLocationType)location, id};
    asked.maxSize = limit, asked.usage = usage;
    return cudaMemPoolCreate(&pool, &asked);
}

#define COUNT(...) ((__VA_ARGS__), count(#__VA_ARGS__))
void count(const char* after) {
    printf("%s:", after);
    for (auto which : {cudaMemPoolAttrUsedMemCurrent, cudaMemPoolAttrUsedMemHigh}) get(which), printf(" %llu", value);
    for (auto which : {cudaMemPoolAttrReservedMemCurrent, cudaMemPoolAttrReservedMemHigh}) get(which), printf(" %g", value / 1048576.);
    puts(" MiB");
}

size_t free_mib() {
    size_t free, total;
    return cudaMemGetInfo(&free, &total), free / MiB;
}

void properties() {
    start();
    for (int type : {0, 1, 2, 3})
        for (int location : {0, 1, 2, 3, 4}) printf("type %d, location %d: %d\n", type, location, create(0, type, location));
    SHOW(create(0, 1, 1, 99));
    SHOW(create(0, 1, 1, -1));
    SHOW(create(0, 1, 2, 99));
    SHOW(create(0, 1, 3, 99));
    SHOW(create(64 * MiB, 2));
    SHOW(create(0, 1, 1, 0, 2));
    SHOW(create(1024 * GiB));
    SHOW(cudaMemPoolCreate(&pool, nullptr));
    cudaMemPoolProps asked = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
    SHOW((asked.reserved[3] = 1, cudaMemPoolCreate(&pool, &asked)));
    create();
    for (int which = 0; which < 10; which++) {
        int status = get((cudaMemPoolAttr)which);
        printf("attribute %d: %d, %llu;", which, status, value);
        for (int to : {0, 5}) printf(" set %d: %d,", to, set((cudaMemPoolAttr)which, to)), get((cudaMemPoolAttr)which), printf(" %llu;", value);
        puts("");
    }
    SHOW(cudaMemPoolTrimTo(nullptr, 0));
    SHOW(cudaMemPoolDestroy(nullptr));
    SHOW(cudaMallocFromPoolAsync(&first, 4, nullptr, stream));
    GIVES(first, (first = &value, cudaMallocAsync(&first, 0, stream)));
    GIVES(first, (first = &value, CU(cuMemAllocAsync)((CUdeviceptr*)&first, 0, stream)));
    SHOW((first = &value, cudaMallocAsync(&first, 500 * GiB, stream)));
    SHOW(first == nullptr);
    SHOW(cudaDeviceSetMemPool(0, nullptr));
    SHOW(cudaDeviceSetMemPool(99, pool));
    SHOW(cudaDeviceGetMemPool(&found, 99));
    SHOW(cudaDeviceGetDefaultMemPool(&found, 99));
    GIVES(found == pool, (cudaDeviceSetMemPool(0, pool), cudaDeviceGetMemPool(&found, 0)));
    cudaMallocAsync(&first, 4, stream);
    SHOW(cudaMemPoolDestroy(pool));
    GIVES(found == pool, cudaDeviceGetMemPool(&found, 0));
    SHOW(cudaMemsetAsync(first, 0, 4, stream));
    SHOW(cudaFreeAsync((char*)first + 1, stream));
    SHOW(cudaFreeAsync(first, stream));
    SHOW(cudaFreeAsync(nullptr, stream));
    SHOW((cudaMallocManaged(&first, 4), cudaFreeAsync(first, stream)));
    SHOW((cudaMallocHost(&first, 4), cudaFreeAsync(first, stream)));
    SHOW((create(0, 1, 2), take(first, 4), cudaStreamSynchronize(stream), cudaFreeHost(first)));
    SHOW((take(first, 4), cudaStreamSynchronize(stream), cudaFree(first)));
}

int grant(int location, int id, int flags) {
    cudaMemAccessDesc access = {{(cudaMemLocationType)location, id}, (cudaMemAccessFlags)flags};
    return cudaMemPoolSetAccess(pool, &access, 1);
}

void access_rights() {
    cudaMemAccessFlags flags;
    EACH(int, home, 1, 2) {
        create(0, 1, home);
        for (cudaMemLocation at : {cudaMemLocation{(cudaMemLocationType)0, 0}, {(cudaMemLocationType)1, 0}, {(cudaMemLocationType)1, 99}, {(cudaMemLocationType)2, 0}}) {
            printf("location %d, %d: ", at.type, at.id);
            GIVES(flags, cudaMemPoolGetAccess(&flags, pool, &at));
            printf("set to 0, 2, 3: %d", grant(at.type, at.id, 0));
            printf(" %d", grant(at.type, at.id, 2));
            printf(" %d\n", grant(at.type, at.id, 3));
        }
    }
    SHOW(cudaMemPoolSetAccess(pool, nullptr, 0));
}

void freed_twice() {
    start(), cudaMallocAsync(&second, 4, stream);
    SHOW((cudaMallocAsync(&first, 4, stream), cudaFreeAsync(first, stream), cudaMemsetAsync(first, 0, 4, stream)));
    SHOW(cudaFreeAsync(first, stream));
}

void limits() {
    start();
    EACH(size_t, limit, 1, 2 * MiB, 32 * MiB, 33 * MiB, 64 * MiB, 100 * MiB) {
        SHOW(create(limit));
        int blocks = 0;
        while (blocks < 200 && !take(first, MiB)) blocks++;
        SHOW(blocks);
        count("full");
    }
    create(64 * MiB);
    SHOW(take(first, 64 * MiB + 1));
    SHOW(take(first, 64 * MiB));
    SHOW(take(second, 1));
    hold(stream);
    SHOW(cudaFreeAsync(first, stream));
    SHOW(take(first, 32 * MiB));
    SHOW(take(second, 32 * MiB));
    SHOW((cudaFreeAsync(first, stream), cudaFreeAsync(second, stream), take(first, 64 * MiB)));
    cudaFreeAsync(first, stream);
    set(cudaMemPoolReuseAllowInternalDependencies, 0);
    SHOW(take(second, 64 * MiB, other));
    set(cudaMemPoolReuseAllowInternalDependencies, 1);
    SHOW(take(second, 64 * MiB, other));
    SHOW((usleep(20000), cudaStreamQuery(other)));
    release();
}

void counters() {
    start(), create();
    cudaEvent_t event;
    cudaEventCreate(&event);
    count("new");
    COUNT(take(first, 1));
    COUNT(take(second, 1000));
    COUNT(take(third, 40 * MiB));
    COUNT(cudaFreeAsync(third, stream));
    COUNT(cudaStreamSynchronize(stream));
    COUNT(set(cudaMemPoolAttrUsedMemHigh, 0), set(cudaMemPoolAttrReservedMemHigh, 0));
    COUNT(cudaFreeAsync(first, stream), cudaFreeAsync(second, stream));
    COUNT(cudaStreamSynchronize(other));
    COUNT(cudaStreamSynchronize(stream));
    COUNT(take(first, MiB), cudaFreeAsync(first, stream), cudaDeviceSynchronize());
    COUNT(take(first, MiB), cudaFreeAsync(first, stream), cudaEventRecord(event, stream), cudaEventSynchronize(event));
    COUNT(take(first, MiB), cudaFreeAsync(first, stream), [] { while (cudaStreamQuery(stream)); }());
    COUNT(take(first, MiB, 0), cudaFreeAsync(first, 0), cudaMalloc(&second, 4), cudaMemcpy(&value, second, 4, cudaMemcpyDeviceToHost));
    COUNT(cudaDeviceSynchronize());
    SHOW((take(first, MiB), cudaStreamSynchronize(stream), cudaFree(first), get(cudaMemPoolAttrReservedMemCurrent), value));
    EACH(size_t, threshold, 1, 32 * MiB, 40 * MiB, 64 * MiB, 100 * MiB, ~0ull) {
        create(), set(cudaMemPoolAttrReleaseThreshold, threshold);
        COUNT(take(first, 128 * MiB), cudaFreeAsync(first, stream), cudaStreamSynchronize(stream));
    }
    COUNT(take(first, 100 * MiB, other), cudaFreeAsync(first, other), cudaDeviceSynchronize());
    EACH(size_t, kept, GiB, 100 * MiB, 64 * MiB, 40 * MiB, 1, 0) COUNT(cudaMemPoolTrimTo(pool, kept));
    COUNT(take(first, 128 * MiB), cudaFreeAsync(first, stream), cudaStreamSynchronize(stream));
    COUNT(set(cudaMemPoolAttrReleaseThreshold, 0));
    COUNT(cudaStreamSynchronize(stream));
    COUNT(cudaDeviceSynchronize());
    create(), hold(stream);
    COUNT(take(first, 64 * MiB), cudaFreeAsync(first, stream), cudaMemPoolTrimTo(pool, 0));
    COUNT(take(first, 16 * MiB), take(second, 48 * MiB));
    COUNT(cudaFreeAsync(first, stream), cudaFreeAsync(second, stream), take(first, 96 * MiB));
    release();
    EACH(size_t, size, 32 * MiB, 32 * MiB + 1, 100 * MiB, GiB + 1) COUNT(create(), take(first, size));
    COUNT(create(0, 1, 2), take(first, 1));
    COUNT(create(0, 2, 1), take(first, 1));
    cudaDeviceGetDefaultMemPool(&pool, 0);
    COUNT(cudaMalloc(&first, MiB), cudaFreeAsync(first, stream));
    COUNT(cudaMallocAsync(&first, MiB, stream));
}

void room() {
    start(), cudaDeviceGetDefaultMemPool(&pool, 0);
    take(first, 1), cudaFreeAsync(first, stream), cudaDeviceSynchronize();
    size_t before = free_mib();
    SHOW((take(first, 1), before - free_mib()));
    SHOW((cudaFreeAsync(first, stream), cudaDeviceSynchronize(), before - free_mib()));
    SHOW((cudaMalloc(&first, 1), before - free_mib()));
    SHOW((cudaMalloc(&second, 1), before - free_mib()));
    SHOW((cudaMalloc(&third, 3 * MiB), before - free_mib()));
    SHOW((cudaFree(first), cudaFree(second), cudaFree(third), before - free_mib()));
    SHOW((cudaMalloc(&first, 64 * MiB), cudaFreeAsync(first, stream), cudaStreamSynchronize(stream), before - free_mib()));
    set(cudaMemPoolAttrReleaseThreshold, ~0ull);
    SHOW((take(first, 50 * GiB), cudaFreeAsync(first, stream), cudaDeviceSynchronize(), (before - free_mib()) / 1024));
    SHOW(cudaMalloc(&first, 50 * GiB));
    count("after cudaMalloc");
}

void reuse() {
    start();
    cudaEvent_t event;
    cudaEventCreate(&event);
    EACH(size_t, size, 4096, 4000, 512, 8192) {
        create(), take(first, 4096), cudaFreeAsync(first, stream), take(second, size);
        SHOW(first == second);
    }
    EACH(int, follow, 0, 1) {
        create(), set(cudaMemPoolReuseFollowEventDependencies, follow), set(cudaMemPoolReuseAllowInternalDependencies, 0);
        take(first, 32 * MiB), hold(stream), cudaFreeAsync(first, stream);
        cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event);
        COUNT(take(second, 32 * MiB, other));
        SHOW(first == second);
        release();
    }
    create(), take(first, 32 * MiB), hold(stream), cudaFreeAsync(first, stream);
    COUNT(take(second, 32 * MiB, other));
    SHOW(first == second);
    release();
    create(), set(cudaMemPoolAttrReleaseThreshold, ~0ull), set(cudaMemPoolReuseAllowOpportunistic, 0);
    take(first, 32 * MiB), cudaFreeAsync(first, stream), cudaStreamSynchronize(stream);
    COUNT(take(second, 32 * MiB, other));
    SHOW(first == second);
}

// Fills an allocation and frees it, then says whether the next one has the same address and bytes.
template <class Allocate, class Free> void again(const char* what, Allocate allocate, Free free) {
    for (size_t size : {size_t(256), 64 * size_t(1024), MiB, MiB + 512, 2 * MiB, 8 * MiB}) {
        unsigned char ends[2];
        allocate(&first, size), cudaMemset(first, 0xAB, size), cudaDeviceSynchronize(), free(first), allocate(&second, size);
        for (int end : {0, 1}) cudaMemcpy(ends + end, (char*)second + end * (size - 1), 1, cudaMemcpyDefault);
        printf("%s, %zu bytes: %s address, holds %02x %02x\n", what, size, first == second ? "same" : "another", ends[0], ends[1]);
        cudaMemset(second, 0, size), cudaDeviceSynchronize(), free(second);
    }
}

void contents() {
    auto pooled = [](void** to, size_t size) { cudaMallocAsync(to, size, 0); };
    EACH(int, neighbours, 0, 1) {
        if (neighbours) cudaMalloc(&third, 4), cudaMallocHost(&third, 4), cudaMallocManaged(&third, 4), pooled(&third, 4);
        again("device", [](void** to, size_t size) { cudaMalloc(to, size); }, cudaFree);
        again("pinned", [](void** to, size_t size) { cudaMallocHost(to, size); }, cudaFreeHost);
        again("managed", [](void** to, size_t size) { cudaMallocManaged(to, size); }, cudaFree);
        again("pool", pooled, [](void* pointer) { cudaFreeAsync(pointer, 0); });
        again("pool after a wait", pooled, [](void* pointer) { cudaFreeAsync(pointer, 0), cudaDeviceSynchronize(); });
    }
}

__global__ void peek(const int* from, int* to) { *to = *from; }

template <size_t size, bool beside> void read_freed() {
    int* seen;
    cudaMallocHost(&seen, 4), *seen = 0;
    if (beside) cudaMalloc(&second, 4);
    cudaMalloc(&first, size), cudaMemset(first, 1, size), cudaFree(first);
    SHOW(cudaMemcpy(&value, first, 4, cudaMemcpyDeviceToHost));
    peek<<<1, 1>>>((int*)first, seen);
    GIVES(*seen, cudaDeviceSynchronize());
}
void freed_beside_another() { read_freed<256, true>(); }
void freed_alone() { read_freed<256, false>(); }
void freed_large() { read_freed<8 * MiB, true>(); }

int main(int, char** arguments) {
    return run_topics(arguments, {TOPIC(properties), TOPIC(access_rights), TOPIC(freed_twice), TOPIC(limits), TOPIC(counters), TOPIC(room), TOPIC(reuse),
                                  TOPIC(contents), TOPIC(freed_beside_another), TOPIC(freed_alone), TOPIC(freed_large)});
}
