// The type that a file's kernels compute in, which REAL and IS_COMPLEX choose, and the types that memory holds.
#pragma once

using Real = REAL;
using Index = long long;
constexpr int THREADS = 256, WARP = 32;

// Whatever shows a kernel's name shows that it is not NVIDIA's.
#define KERNEL(name) extern "C" __global__ __launch_bounds__(THREADS) void stand_in_##name

#if IS_COMPLEX
struct alignas(2 * sizeof(Real)) Number { Real re, im; };
__device__ inline Number number(Real re, Real im = 0) { return {re, im}; }
__device__ inline Real real(Number a) { return a.re; }
__device__ inline Real imaginary(Number a) { return a.im; }
__device__ inline Number operator+(Number a, Number b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline Number operator-(Number a, Number b) { return {a.re - b.re, a.im - b.im}; }
__device__ inline Number operator*(Number a, Number b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
__device__ inline bool operator==(Number a, Number b) { return a.re == b.re && a.im == b.im; }
__device__ inline Number operator/(Number a, Number b) {
    Real scale = 1 / (fabs(b.re) + fabs(b.im));  // keeps the squares in range
    Number scaled = {b.re * scale, -b.im * scale}, top = Number{a.re * scale, a.im * scale} * scaled;
    Real bottom = scaled.re * scaled.re + scaled.im * scaled.im;
    return {top.re / bottom, top.im / bottom};
}
#else
using Number = Real;
__device__ inline Number number(Real re, Real = 0) { return re; }
__device__ inline Real real(Number a) { return a; }
__device__ inline Real imaginary(Number) { return 0; }
#endif

__device__ inline Number conjugate(Number a) { return number(real(a), -imaginary(a)); }

__device__ inline Number warp_sum(Number a) {
    for (int distance = WARP / 2; distance; distance /= 2)
        a = a + number(__shfl_xor_sync(~0u, real(a), distance), __shfl_xor_sync(~0u, imaginary(a), distance));
    return a;
}

__device__ inline Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }
__device__ inline Index thread_count() { return Index(gridDim.x) * THREADS; }

struct Format {
    enum Part : short { F32 = 0, F64 = 1, F16 = 2, I8 = 3, I32 = 10, BF16 = 14, I64 = 24, E4M3 = 28, E5M2 = 29 } part;
    bool is_complex;
    unsigned char size;  // of a whole number
};

__device__ inline float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ inline Real load_part(const void *data, Format::Part part, Index at) {
    if (part == Format::F32) return ((const float *)data)[at];
    if (part == Format::F64) return ((const double *)data)[at];
    if (part == Format::F16) return from_half(((const unsigned short *)data)[at]);
    if (part == Format::BF16) return __uint_as_float(((const unsigned short *)data)[at] << 16);
    if (part == Format::I32) return ((const int *)data)[at];
    signed char byte = ((const signed char *)data)[at];
    if (part == Format::I8) return byte;
    if (part == Format::E5M2) return from_half(byte << 8);
    return (byte & 0x7f) == 0x7f ? from_half(0x7fff) : 256 * from_half((byte & 0x80) << 8 | (byte & 0x7f) << 7);
}

template <class Value> __device__ inline void store_part(void *data, Format::Part part, Index at, Value value) {
    if (part == Format::F32) ((float *)data)[at] = value;
    else if (part == Format::F64) ((double *)data)[at] = value;
    else if (part == Format::I32) ((int *)data)[at] = value;
    else if (part == Format::I8) ((signed char *)data)[at] = int(value);  // it wraps, as NVIDIA's does
    else if (part == Format::I64) ((Index *)data)[at] = value;
    else {
        unsigned bits = __float_as_uint(value);
        unsigned short narrow = value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
        if (part == Format::F16) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(float(value)));
        ((unsigned short *)data)[at] = narrow;
    }
}

__device__ inline Number load(const void *data, Format format, Index at) {
    if (!IS_COMPLEX || !format.is_complex) return number(load_part(data, format.part, at));
    return number(load_part(data, format.part, 2 * at), load_part(data, format.part, 2 * at + 1));
}

__device__ inline void store(void *data, Format format, Index at, Number value) {
    if (!IS_COMPLEX || !format.is_complex) return store_part(data, format.part, at, real(value));
    store_part(data, format.part, 2 * at, real(value));
    store_part(data, format.part, 2 * at + 1, imaginary(value));
}
