// C++ and CUDA features that the workloads do not use. Each prints a hash of what its kernels wrote.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cstdio>
#include <cuda/barrier>
#include <cuda/semaphore>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
constexpr int THREADS = 64;

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Square : Shape {
    int side;
    __device__ explicit Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
struct Strip : Shape {
    int length;
    __device__ explicit Strip(int length) : length(length) {}
    __device__ int area() const override { return 3 * length; }
};

__global__ void make_shapes(Shape** shapes) {
    int i = threadIdx.x;
    shapes[i] = i & 1 ? static_cast<Shape*>(new Square(i)) : new Strip(i);
}

__global__ void measure_shapes(Shape** shapes, int* out) {
    out[threadIdx.x] = shapes[threadIdx.x]->area();
    delete shapes[threadIdx.x];
}

__device__ __noinline__ int ackermann(int m, int n) {
    return m == 0 ? n + 1 : n == 0 ? ackermann(m - 1, 1) : ackermann(m - 1, ackermann(m, n - 1));
}

__global__ void recursion(int* out) { out[threadIdx.x] = ackermann(threadIdx.x % 3, threadIdx.x % 4); }

struct Bundle {
    int values[20];
    char letter;
    double scale;
};
__constant__ int digits[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
__device__ const char* names[2] = {"zero", "one"};

__device__ __noinline__ Bundle twisted(Bundle bundle, int index) {
    bundle.values[index] += bundle.letter;
    bundle.scale *= 2;
    return bundle;
}

__global__ void structures(Bundle bundle, short offset, int* out) {
    int i = threadIdx.x;
    Bundle result = twisted(bundle, i % 20);
    out[i] = result.values[i % 20] + bundle.values[i * 7 % 20] + digits[i % 16] + offset + int(result.scale);
    if (i < 2) printf("%s %c %lld %g\n", names[i], bundle.letter, (long long)offset, bundle.scale);
}

__global__ void groups(int* out) {
    int i = threadIdx.x, sum = cg::reduce(cg::tiled_partition<8>(cg::this_thread_block()), i, cg::plus<int>());
    if (i % 3 == 0) {
        cg::coalesced_group thirds = cg::coalesced_threads();
        sum += thirds.size() * 1000 + cg::inclusive_scan(thirds, 1);
    }
    out[i] = sum + 100000 * cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), i % 5).thread_rank();
}

__global__ void tangled(int* out) {
    int i = threadIdx.x, value = 0, table[16];
    for (int k = 0; k < 16; ++k) table[k] = k * i;
    for (int k = 0; k < i; ++k) {
        switch ((k + i) % 7) {
            case 0: value += table[value & 15]; break;
            case 1: value ^= k; break;
            case 2: value *= 3; continue;
            case 3: value -= i; break;
            case 4: if (value > 500) goto done; break;
            case 5: value += 7;
            default: ++value;
        }
        ++table[k & 15];
    }
done:
    out[i] = value;
}

__global__ void mathematics(double* out) {
    double x = threadIdx.x * 1.37 + 0.1;
    out[threadIdx.x] = sin(x * 1e6) + exp(x / 20) + log(x) + pow(x, 0.3) + erf(x / 30) + tgamma(x / 9) + fmod(x, 0.7) +
                       sinf(x * 1000) + powf(x, 1.5f) + atan2f(x, 3) + 1234567891234ll / (threadIdx.x + 1) % 1000;
}

__global__ void split_barrier(int* out) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int staged[THREADS];
    cg::thread_block block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, THREADS);
    block.sync();
    cuda::memcpy_async(block, staged, out, sizeof staged, barrier);
    barrier.arrive_and_wait();
    int value = staged[THREADS - 1 - threadIdx.x];
    barrier.arrive_and_wait();
    out[threadIdx.x] = value + __syncthreads_count(value & 1);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn(1);

__global__ void semaphore(int* out) {
    turn.acquire();
    ++out[0];
    turn.release();
}

int main() {
    int* out;
    Shape** shapes;
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    cudaMallocManaged(&out, 2 * THREADS * sizeof(int));
    cudaMalloc(&shapes, THREADS * sizeof(Shape*));
    auto report = [&](const char* feature) {
        cudaError_t status = cudaDeviceSynchronize();
        unsigned hash = 0;
        for (int i = 0; i < 2 * THREADS; ++i) hash = hash * 31 + out[i];
        printf("%s %08x %s\n", feature, hash, cudaGetErrorName(status));
        for (int i = 0; i < 2 * THREADS; ++i) out[i] = i * i;
    };
    Bundle bundle = {{}, 'x', 2.5};
    for (int i = 0; i < 20; ++i) bundle.values[i] = i * i;
    for (int i = 0; i < 2 * THREADS; ++i) out[i] = 0;

    make_shapes<<<1, THREADS>>>(shapes);
    measure_shapes<<<1, THREADS>>>(shapes, out);
    report("virtual functions");
    recursion<<<1, THREADS>>>(out);
    report("recursion");
    structures<<<1, THREADS>>>(bundle, -3, out);
    report("structures");
    groups<<<1, THREADS>>>(out);
    report("groups");
    tangled<<<1, THREADS>>>(out);
    report("tangled");
    mathematics<<<1, THREADS>>>(reinterpret_cast<double*>(out));
    report("mathematics");
    split_barrier<<<1, THREADS>>>(out);
    report("split barrier");
    semaphore<<<4, THREADS>>>(out);
    report("semaphore");
}
