// Runs texture and surface cases: `probe CASES RESULTS`. probe.py defines FORMS, writes the cases and reads the results.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

constexpr int INPUTS = 16, OUTPUTS = 4, BLOCK = 32;

#define FORM(name, text)                                                                                        \
    extern "C" __global__ void name(unsigned long long object, const uint32_t* inputs, uint4* outputs) {        \
        int i = blockIdx.x * BLOCK + threadIdx.x;                                                               \
        const uint32_t* a = inputs + i * INPUTS;                                                                \
        uint4 d = {};                                                                                           \
        asm volatile(text                                                                                       \
                     : "+r"(d.x), "+r"(d.y), "+r"(d.z), "+r"(d.w)                                               \
                     : "l"(object), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]), "r"(a[6]), \
                       "r"(a[7]), "r"(a[8]), "r"(a[9]), "r"(a[10]), "r"(a[11]), "r"(a[12]), "r"(a[13]),         \
                       "r"(a[14]), "r"(a[15])                                                                   \
                     : "memory");                                                                               \
        outputs[i] = d;                                                                                         \
    }
FORMS
#undef FORM
#define FORM(name, text) name,
void (*const KERNELS[])(unsigned long long, const uint32_t*, uint4*) = {FORMS};

struct Case {
    int kernel, count, is_surface, resource_type, texel_bytes, data_bytes;
    cudaChannelFormatDesc format;
    int width, height, depth, flags, levels;
    cudaTextureDesc sampler;
};

#define TRY(call) \
    if (cudaError_t error = (call)) return error

// Copies the texels of one array, in or out, and returns the end of them.
static char* copy_texels(const Case& c, cudaArray_t array, char* texels, cudaMemcpyKind kind) {
    cudaMemcpy3DParms copy = {};
    cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array);
    copy.extent.height = std::max<size_t>(copy.extent.height, 1);
    copy.extent.depth = std::max<size_t>(copy.extent.depth, 1);
    cudaPitchedPtr host = {texels, copy.extent.width * c.texel_bytes, copy.extent.width, copy.extent.height};
    if (kind == cudaMemcpyHostToDevice) copy.srcPtr = host, copy.dstArray = array;
    else copy.dstPtr = host, copy.srcArray = array;
    copy.kind = kind;
    cudaMemcpy3D(&copy);
    return texels + host.pitch * copy.extent.height * copy.extent.depth;
}

static cudaError_t make_resource(const Case& c, char* texels, cudaResourceDesc& resource) {
    cudaExtent extent = make_cudaExtent(c.width, c.height, c.depth);
    size_t row_bytes = size_t(c.width) * c.texel_bytes;
    resource.resType = cudaResourceType(c.resource_type);
    if (resource.resType == cudaResourceTypeLinear) {
        auto& linear = resource.res.linear = {nullptr, c.format, row_bytes};
        TRY(cudaMalloc(&linear.devPtr, row_bytes));
        return cudaMemcpy(linear.devPtr, texels, row_bytes, cudaMemcpyHostToDevice);
    }
    if (resource.resType == cudaResourceTypePitch2D) {
        auto& plane = resource.res.pitch2D = {nullptr, c.format, extent.width, extent.height, 0};
        TRY(cudaMallocPitch(&plane.devPtr, &plane.pitchInBytes, row_bytes, c.height));
        return cudaMemcpy2D(plane.devPtr, plane.pitchInBytes, texels, row_bytes, row_bytes, c.height,
                            cudaMemcpyHostToDevice);
    }
    if (resource.resType == cudaResourceTypeArray) {
        TRY(cudaMalloc3DArray(&resource.res.array.array, &c.format, extent, c.flags));
        copy_texels(c, resource.res.array.array, texels, cudaMemcpyHostToDevice);
        return cudaGetLastError();
    }
    TRY(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &c.format, extent, c.levels, c.flags));
    for (int level = 0; level < c.levels; ++level) {
        cudaArray_t array;
        TRY(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
        texels = copy_texels(c, array, texels, cudaMemcpyHostToDevice);
    }
    return cudaGetLastError();
}

static cudaError_t run(const Case& c, char* texels, const uint32_t* inputs, uint32_t* outputs) {
    cudaResourceDesc resource = {};
    unsigned long long object;
    uint32_t* buffer;
    TRY(make_resource(c, texels, resource));
    TRY(c.is_surface ? cudaCreateSurfaceObject(&object, &resource)
                     : cudaCreateTextureObject(&object, &resource, &c.sampler, nullptr));
    TRY(cudaMalloc(&buffer, c.count * (INPUTS + OUTPUTS) * 4));
    TRY(cudaMemcpy(buffer, inputs, c.count * INPUTS * 4, cudaMemcpyHostToDevice));
    KERNELS[c.kernel]<<<c.count / BLOCK, BLOCK>>>(object, buffer, reinterpret_cast<uint4*>(buffer + c.count * INPUTS));
    TRY(cudaGetLastError());
    TRY(cudaMemcpy(outputs, buffer + c.count * INPUTS, c.count * OUTPUTS * 4, cudaMemcpyDeviceToHost));
    if (c.is_surface) copy_texels(c, resource.res.array.array, texels, cudaMemcpyDeviceToHost);
    TRY(c.is_surface ? cudaDestroySurfaceObject(object) : cudaDestroyTextureObject(object));
    return cudaFree(buffer);
}

int main(int, char** argv) {
    FILE *cases = fopen(argv[1], "rb"), *results = fopen(argv[2], "wb");
    for (Case c; fread(&c, sizeof c, 1, cases);) {
        std::vector<char> texels(c.data_bytes);
        std::vector<uint32_t> inputs(c.count * INPUTS), outputs(c.count * OUTPUTS);
        if (!fread(texels.data(), texels.size(), 1, cases) || !fread(inputs.data(), 4, inputs.size(), cases)) return 1;
        cudaError_t status = run(c, texels.data(), inputs.data(), outputs.data());
        cudaGetLastError();
        fwrite(&status, sizeof status, 1, results);
        fwrite(outputs.data(), 4, outputs.size(), results);
        if (c.is_surface) fwrite(texels.data(), 1, texels.size(), results);
        if (cudaDeviceSynchronize()) break;  // the context is dead
    }
    return fclose(results);
}
