// Calls whose name, arguments or structures differ between toolkits. Every toolkit prints the same but for one line.
#include <cstdio>
#include <cstring>

#define CHECK(call) \
    if (int status = call) printf("%s: error %d\n", #call, status)

__global__ void add(int *value, int amount) { *value += amount; }
__global__ void fetch(int *value, cudaTextureObject_t texture) { *value = tex1Dfetch<int>(texture, 0) + 1; }

// Holds a structure, and notices a write past its end.
template <class T> struct Fenced {
    T value;
    char fence[512];
    Fenced() { memset(this, 0x5a, sizeof *this); }
    ~Fenced() {
        for (char byte : fence)
            if (byte != 0x5a) puts("written past the end");
    }
};

void properties() {
    Fenced<cudaDeviceProp> fenced;
    cudaDeviceProp &p = fenced.value;
    CHECK(cudaGetDeviceProperties(&p, 0));
    printf("%d.%d %d %zu %d %d %d %zu %zu\n", p.major, p.minor, p.multiProcessorCount, p.totalConstMem, p.maxTexture2D[0],
           p.l2CacheSize, p.cooperativeLaunch, p.sharedMemPerBlockOptin, p.reservedSharedMemPerBlock);
#if CUDART_VERSION >= 12000
    if (!p.clusterLaunch || !p.memoryPoolsSupported) puts("the fields of CUDA 12 are wrong");
#endif
#if CUDART_VERSION < 13000
    printf("older: %d %d %d %d %d %d %d", p.clockRate, p.deviceOverlap, p.kernelExecTimeoutEnabled, p.computeMode,
           p.maxTexture1DLinear, p.memoryClockRate, p.singleToDoublePrecisionPerfRatio);
#endif
    add<<<1, 2000>>>(nullptr, 0);
    printf(" too many threads: %d\n", cudaGetLastError());
    int version;
    CHECK(cudaRuntimeGetVersion(&version));
    printf("runtime is the toolkit's: %d\n", version == CUDART_VERSION);
    Fenced<cudaFuncAttributes> function;
    CHECK(cudaFuncGetAttributes(&function.value, add));
    printf("binary %d\n", function.value.binaryVersion);
}

void advice(int *value, cudaStream_t stream) {
#if CUDART_VERSION < 13000
    CHECK(cudaMemAdvise(value, 4, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId));
    CHECK(cudaMemPrefetchAsync(value, 4, 0, stream));
#else
    CHECK(cudaMemAdvise(value, 4, cudaMemAdviseSetPreferredLocation, {cudaMemLocationTypeHost}));
    CHECK(cudaMemPrefetchAsync(value, 4, {cudaMemLocationTypeDevice, 0}, 0, stream));
#endif
    int preferred, prefetched;
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemRangeGetAttribute(&preferred, 4, cudaMemRangeAttributePreferredLocation, value, 4));
    CHECK(cudaMemRangeGetAttribute(&prefetched, 4, cudaMemRangeAttributeLastPrefetchLocation, value, 4));
    Fenced<cudaPointerAttributes> pointer;
    CHECK(cudaPointerGetAttributes(&pointer.value, value));
    printf("preferred %d, prefetched %d, type %d\n", preferred, prefetched, pointer.value.type);
}

void graph(int *value, cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCaptureStatus capturing;
    unsigned long long id;
    size_t edges = 0;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 1, 0, stream>>>(value, 1);
    add<<<1, 1, 0, stream>>>(value, 10);
    CHECK(cudaStreamGetCaptureInfo(stream, &capturing, &id));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
#if CUDART_VERSION < 13000
    cudaGraphNode_t culprit;
    cudaGraphExecUpdateResult result;
    CHECK(cudaGraphExecUpdate(executable, graph, &culprit, &result));
    CHECK(cudaError_t(result));
    CHECK(cudaGraphGetEdges(graph, nullptr, nullptr, &edges));
#else
    CHECK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
#endif
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    printf("capturing %d, edges %zu, value %d\n", capturing, edges, *value);
}

void sample(int *value) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {value, cudaCreateChannelDesc<int>(), 4};
    cudaTextureDesc sampler = {};
    cudaTextureObject_t object;
    Fenced<cudaTextureDesc> described;
    CHECK(cudaCreateTextureObject(&object, &resource, &sampler, nullptr));
    CHECK(cudaGetTextureObjectTextureDesc(&described.value, object));
    fetch<<<1, 1>>>(value, object);
    CHECK(cudaDeviceSynchronize());
    printf("fetched %d\n", *value);
}

extern "C" void exercise() {
    int *value;
    cudaStream_t stream;
    CHECK(cudaMallocManaged(&value, sizeof *value));
    CHECK(cudaStreamCreate(&stream));
    *value = 0;
    properties();
    advice(value, stream);
    graph(value, stream);
    sample(value);
}

int main() { exercise(); }
