// Primality tests: 64-bit remainders, which are calls to a routine.
#include "../../workloads/programs/workload.h"

__global__ void test_primes(const unsigned* candidates, int* passed) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    uint64_t modulus = candidates[at] | 1, result = 1, base = 2 + at % 5;
    for (uint64_t exponent = modulus - 1; exponent; exponent /= 2) {
        if (exponent & 1) result = result * base % modulus;
        base = base * base % modulus;
    }
    passed[at] = result == 1;
}

int main(int argc, char** argv) {
    Size size(argc, argv);
    const int count = size(1536, 50000, 1 << 21) / 128 * 128;
    DeviceArray<unsigned> candidates(Rng(1).words(count));
    DeviceArray<int> passed(count);
    test_primes<<<count / 128, 128>>>(candidates.ptr, passed.ptr);
    CHECK_LAUNCH();
    CHECK(cudaDeviceSynchronize());
}
