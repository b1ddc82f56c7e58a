// Prints each call with its answer, so that a run can be compared line by line with one on a real GPU.
#pragma once
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define SHOW(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define LAUNCH(...) (cudaGetLastError(), __VA_ARGS__, printf("%s = %d\n", #__VA_ARGS__, cudaGetLastError()))

// A driver call, found at run time so that linking needs no driver.
#define SYMBOL_NAME(name) #name
#define CU(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), SYMBOL_NAME(name)))
