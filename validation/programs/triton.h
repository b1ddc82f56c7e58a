// Launches a kernel of triton/kernels.py. The suite builds its PTX, and names the result in TRITON_BINARY.
#pragma once
#include <cuda_fp16.h>

#include "../../workloads/programs/workload.h"

inline std::vector<half> halves(int seed, size_t count) {
    std::vector<float> values = Rng(seed).floats(count);
    return {values.begin(), values.end()};
}

template <typename... Arguments> void launch_triton(const char* name, dim3 grid, int warps, int shared_bytes, Arguments... arguments) {
    cudaLibrary_t library;
    cudaKernel_t kernel;
    CHECK(cudaLibraryLoadFromFile(&library, TRITON_BINARY, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(cudaLibraryGetKernel(&kernel, library, name));
    CHECK(cudaFuncSetAttribute((void*)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    void *scratch = nullptr, *pointers[] = {&arguments..., &scratch, &scratch};  // Triton adds two parameters
    CHECK(cudaLaunchKernel((void*)kernel, grid, 32 * warps, pointers, shared_bytes, nullptr));
    CHECK(cudaDeviceSynchronize());
}
