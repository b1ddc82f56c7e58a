// Kernels whose power is measured. `cases` prints the power of each; `cases NAME` launches one a few times.
// Those named "fit." stress one unit each. The rest are the workloads' own kernels, and only test the fit.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <dlfcn.h>
#include <mma.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "../../workloads/programs/workload.h"

#define main unused_main
namespace a {
#include "../../workloads/programs/saxpy.cu"
}
namespace b {
#include "../../workloads/programs/sgemm_tiled.cu"
}
namespace c {
#include "../../workloads/programs/mandelbrot.cu"
}
namespace d {
#include "../../workloads/programs/nbody.cu"
}
namespace e {
#include "../../workloads/programs/stencil2d.cu"
}
namespace f {
#include "../../workloads/programs/transpose_tile.cu"
}
namespace g {
#include "../../workloads/programs/histogram_atomic.cu"
}
namespace h {
#include "../../workloads/programs/reduce_shuffle.cu"
}
namespace i {
#include "../../workloads/programs/softmax_half.cu"
}
namespace j {
#include "../../workloads/programs/wmma_gemm.cu"
}
namespace k {
#include "../../workloads/programs/cp_async_pipeline.cu"
}
#undef main

constexpr int SMS = 132, THREADS = 512, CHAINS = 4, LAUNCHES_A_GRAPH = 120;
constexpr size_t PIECE = 8 << 20, PIECES = 6;  // floats; taking the pieces in turn keeps them out of the L2

enum Unit { FP32, ALU, IMAD, FP16, FP64, SPECIAL, TENSOR, SHARED, SLEEP };

// Each step is a chaotic map, so its operands keep changing as real data does.
template <Unit UNIT>
__global__ void stress(const float* in, float* out, int steps) {
    __shared__ unsigned table[1024];
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    float x[CHAINS], sums[4] = {};
    double wide[CHAINS];
    unsigned n[CHAINS];
    for (int c = 0; c < CHAINS; ++c) wide[c] = x[c] = in[thread + 32 * c], n[c] = __float_as_uint(x[c]) * 2654435761u;
    if (UNIT == FP16 || UNIT == TENSOR)
        for (int c = 0; c < CHAINS; ++c) reinterpret_cast<half2&>(n[c]) = __floats2half2_rn(x[c], x[(c + 1) % CHAINS]);
    table[threadIdx.x] = n[0], table[threadIdx.x + 512] = n[1];
#pragma unroll 8
    for (int step = 0; step < steps; ++step)
#pragma unroll
        for (int c = 0; c < CHAINS; ++c) {
            half2& pair = reinterpret_cast<half2&>(n[c]);
            unsigned other = n[(c + 1) % CHAINS], third = n[(c + 2) % CHAINS];
            if (UNIT == FP32) x[c] = fmaf(x[c], x[c], -1.9f);
            if (UNIT == ALU) n[c] = step & 1 ? n[c] ^ (other & ~third) : __funnelshift_l(n[c], other, 7);
            if (UNIT == IMAD) n[c] = n[c] * 1664525u + other;
            if (UNIT == FP16) pair = __hfma2(pair, pair, __float2half2_rn(-1.9f));
            if (UNIT == FP64) wide[c] = fma(wide[c], wide[c], -1.9);
            if (UNIT == SPECIAL) x[c] = __sinf(x[c] * 9.0f);
            if (UNIT == SHARED) n[c] ^= static_cast<volatile unsigned*>(table)[threadIdx.x % 32 + 32 * (step % 8 * 4 + c)];
            if (UNIT == SLEEP) __nanosleep(500);
            if (UNIT == TENSOR)
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%6,%4}, {%0,%1,%2,%3};"
                             : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                             : "r"(n[c]), "r"(other), "r"(third), "r"(n[(c + 3) % CHAINS]));
        }
    float total = 0;
    for (int c = 0; c < CHAINS; ++c) total += x[c] + float(wide[c]) + n[c] + sums[c];
    out[thread] = total;
}

// Reads `span` vectors round and round, through the L1 or past it.
template <bool THROUGH_L1>
__global__ void read(const uint4* in, float* out, unsigned span, int steps) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, mixed = 0;
#pragma unroll 8
    for (int step = 0; step < steps; ++step, at += gridDim.x * blockDim.x) {
        uint4 value = THROUGH_L1 ? __ldca(in + at % span) : __ldcg(in + at % span);
        mixed ^= value.x ^ value.y ^ value.z ^ value.w;
    }
    if (mixed == 1) *out = 0;
}

__global__ void write(uint4* out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, n = at * 2654435761u;
    out[at] = {n, n * n, n * 40503u, n * 69069u};
}

struct Case {
    std::string name;
    std::function<void(float* piece, float* next, half* halves)> launch;
};

static cudaStream_t stream;
#define ON(grid, block) <<<grid, block, 0, stream>>>
#define CASE(name, ...) {name, [](float* p, float* q, half* halves) { __VA_ARGS__; }}
static const Case CASES[] = {
    CASE("fit.sleep", stress<SLEEP> ON(SMS, 32)(p, q, 8)),
    CASE("fit.one_sm", stress<FP32> ON(1, THREADS)(p, q, 1600)),
    CASE("fit.fp32", stress<FP32> ON(SMS, THREADS)(p, q, 1200)),
    CASE("fit.fp32_one_warp", stress<FP32> ON(SMS, 32)(p, q, 4800)),
    CASE("fit.fp32_half_the_sms", stress<FP32> ON(SMS / 2, THREADS)(p, q, 1200)),
    CASE("fit.alu", stress<ALU> ON(SMS, THREADS)(p, q, 640)),
    CASE("fit.imad", stress<IMAD> ON(SMS, THREADS)(p, q, 640)),
    CASE("fit.fp16", stress<FP16> ON(SMS, THREADS)(p, q, 1000)),
    CASE("fit.fp64", stress<FP64> ON(SMS, THREADS)(p, q, 640)),
    CASE("fit.special", stress<SPECIAL> ON(SMS, THREADS)(p, q, 200)),
    CASE("fit.tensor", stress<TENSOR> ON(SMS, THREADS)(p, q, 200)),
    CASE("fit.shared", stress<SHARED> ON(SMS, THREADS)(p, q, 400)),
    CASE("fit.l1", read<true> ON(SMS, THREADS)(reinterpret_cast<uint4*>(halves), q, 1 << 12, 320)),
    CASE("fit.l2", read<false> ON(2 * SMS, THREADS)(reinterpret_cast<uint4*>(halves), q, 1 << 19, 40)),
    CASE("fit.dram_read", read<false> ON(512, THREADS)(reinterpret_cast<uint4*>(p), q, PIECE / 4, 8)),
    CASE("fit.dram_write", write ON(PIECE / 4 / THREADS, THREADS)(reinterpret_cast<uint4*>(p))),
    CASE("saxpy", a::saxpy ON(PIECE / 512, 256)(PIECE / 2, 0.001f, p, q + PIECE / 2)),
    CASE("sgemm_tiled", b::sgemm_tiled ON(dim3(24, 24), dim3(16, 16))(384, p, p + PIECE / 2, q + PIECE / 2)),
    CASE("mandelbrot", c::mandelbrot ON(dim3(44, 44), dim3(16, 16))(700, 0.004f, 160, reinterpret_cast<int*>(q))),
    CASE("nbody", d::nbody_forces ON(264, 128)(384, reinterpret_cast<float4*>(p), reinterpret_cast<float4*>(q + PIECE / 2))),
    CASE("stencil2d", e::stencil2d ON(dim3(64, 256), dim3(32, 8))(2048, p, q + PIECE / 2)),
    CASE("transpose_tile", f::transpose_tile<1> ON(dim3(64, 64), dim3(32, 8))(2048, p, q + PIECE / 2)),
    CASE("histogram_atomic", g::histogram_atomic ON(1056, 256)(12 << 20, reinterpret_cast<unsigned char*>(p), reinterpret_cast<unsigned*>(q))),
    CASE("reduce_shuffle", h::reduce_shuffle ON(PIECE / 1024, 256)(PIECE, reinterpret_cast<unsigned*>(p), reinterpret_cast<unsigned*>(q))),
    CASE("softmax_half", i::softmax_half ON(2048, dim3(32, 4))(reinterpret_cast<half2*>(halves), reinterpret_cast<half2*>(q))),
    CASE("wmma_gemm", j::wmma_gemm ON(dim3(16, 16), 128)(1024, 1024, halves, halves + (1 << 20), q)),
    CASE("cp_async_pipeline", k::cp_async_pipeline ON(1024, 128)(8, p, q + PIECE / 2)),
};

static double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

static double joules_so_far() {
    static void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device;
    if (!device) {
        reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"))();
        reinterpret_cast<int (*)(unsigned, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(0, &device);
    }
    unsigned long long millijoules = 0;
    auto read_counter = dlsym(nvml, "nvmlDeviceGetTotalEnergyConsumption");
    if (reinterpret_cast<int (*)(void*, unsigned long long*)>(read_counter)(device, &millijoules)) exit(1);
    return millijoules / 1e3;
}

// The energy counter moves in steps, so the measurement runs from one step to another while the graph repeats.
static void measure(const std::string& name, cudaGraphExec_t graph) {
    CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaStreamSynchronize(stream));
    double start = now();
    for (int repeat = 0; repeat < 10; ++repeat) CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaStreamSynchronize(stream));
    int repeats = 1.6 / ((now() - start) / 10);
    double finished = 0;
    start = now();
    std::thread feeder([&] {
        for (int repeat = 0; repeat < repeats; ++repeat) CHECK(cudaGraphLaunch(graph, stream));
        CHECK(cudaStreamSynchronize(stream));
        finished = now();
    });
    double moments[2], joules[2];
    for (int edge = 0; edge < 2; ++edge) {
        while (now() < start + 0.4 + edge) std::this_thread::yield();
        for (double before = joules_so_far(); (joules[edge] = joules_so_far()) == before;) {}
        moments[edge] = now();
    }
    feeder.join();
    double watts = (joules[1] - joules[0]) / (moments[1] - moments[0]);
    printf("%s,%.1f,%.3f\n", name.c_str(), watts, 1e6 * (finished - start) / repeats / LAUNCHES_A_GRAPH);
}

int main(int argc, char** argv) {
    std::vector<float> floats = Rng(1).floats(PIECE);
    std::vector<half> narrow(floats.begin(), floats.end());
    DeviceArray<half> halves(narrow);
    DeviceArray<float> in(PIECE * PIECES), out(PIECE * PIECES);
    CHECK(cudaStreamCreate(&stream));
    if (argc == 1) puts("case,watts,microseconds");
    for (const Case& each : CASES) {
        if (argc > 1 && each.name != argv[1]) continue;
        for (size_t piece = 0; piece < PIECES; ++piece)
            for (float* base : {in.ptr, out.ptr})
                CHECK(cudaMemcpy(base + piece * PIECE, floats.data(), PIECE * sizeof(float), cudaMemcpyHostToDevice));
        if (argc == 1) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int launch = 0; launch < (argc == 1 ? LAUNCHES_A_GRAPH : 3); ++launch)
            each.launch(in.ptr + launch % PIECES * PIECE, out.ptr + launch % PIECES * PIECE, halves.ptr);
        CHECK_LAUNCH();
        if (argc > 1) continue;
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        measure(each.name, executable);
    }
    CHECK(cudaDeviceSynchronize());
}
