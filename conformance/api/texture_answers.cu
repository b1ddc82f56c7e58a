// Prints what the array, texture and surface calls answer, for good and bad arguments.
#define CUDA_ENABLE_DEPRECATED
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

#define SHOW(...) (printf("%s -> %d\n", #__VA_ARGS__, int(__VA_ARGS__)), cudaGetLastError())
#define DRIVER(name) driver_call<decltype(name)>(#name)

template <typename Function>
static Function* driver_call(const char* name) {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
    return reinterpret_cast<Function*>(function);
}

static void print_words(const char* title, const void* start, size_t bytes) {
    printf("%s:", title);
    for (size_t i = 0; i < bytes / 4; ++i) printf(" %x", static_cast<const unsigned*>(start)[i]);
    printf("\n");
}

static const cudaChannelFormatDesc WORD = cudaCreateChannelDesc<unsigned>();
constexpr auto UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;

static void print_array(cudaArray_t array) {
    struct { cudaExtent extent; cudaChannelFormatDesc format; unsigned flags; } info = {};
    SHOW(cudaArrayGetInfo(&info.format, &info.extent, &info.flags, array));
    print_words("info", &info, sizeof info);
}

static void shapes() {
    struct { size_t width, height, depth; unsigned flags; } asked[] = {
        {0, 0, 0, 0}, {0, 4, 0, 0}, {4, 0, 4, 0}, {4, 0, 0, 1}, {4, 4, 0, 1}, {4, 0, 1, 1}, {4, 4, 1, 0},
        {131072, 0, 0, 0}, {131073, 0, 0, 0}, {32769, 0, 0, 2}, {1, 65537, 0, 0}, {16385, 1, 1, 0}, {1, 1, 32768, 0},
        {32769, 0, 1, 1}, {1, 1, 2049, 1}, {4, 4, 6, 4}, {4, 5, 6, 4}, {4, 4, 12, 4}, {4, 4, 12, 5}, {4, 4, 7, 5},
        {4, 4, 0, 8}, {4, 0, 0, 8}, {4, 4, 4, 8}, {32769, 4, 0, 8}, {4, 4, 0, 0x1000}};
    for (auto [width, height, depth, flags] : asked) {
        cudaArray_t array;
        cudaMipmappedArray_t mipmap;
        int plain = cudaMalloc3DArray(&array, &WORD, {width, height, depth}, flags);
        int mipmapped = cudaMallocMipmappedArray(&mipmap, &WORD, {width, height, depth}, 2, flags);
        printf("%zu x %zu x %zu, flags %u -> %d %d\n", width, height, depth, flags, plain, mipmapped);
    }
    cudaChannelFormatDesc formats[] = {{8, 16, 0, 0, WORD.f}, {8, 0, 8, 0, WORD.f}, {64, 0, 0, 0, WORD.f}, {},
                                       {8, 0, 0, 0, cudaChannelFormatKindFloat}, {8, 0, 0, 0, cudaChannelFormatKindNone}};
    cudaArray_t array;
    for (auto& format : formats) SHOW(cudaMallocArray(&array, &format, 4, 4));
    SHOW(cudaMallocArray(&array, &WORD, 4, 4, cudaArrayLayered));
    SHOW(cudaMallocArray(&array, nullptr, 4, 4));
    SHOW(cudaFreeArray(nullptr));
    SHOW(cudaFreeMipmappedArray(nullptr));
    for (unsigned levels : {0, 3, 99}) {
        cudaMipmappedArray_t mipmap;
        SHOW(cudaMallocMipmappedArray(&mipmap, &WORD, {20, 3, 5}, levels, cudaArrayLayered));
        for (unsigned level = 0; !cudaGetMipmappedArrayLevel(&array, mipmap, level); ++level) print_array(array);
        SHOW(cudaGetLastError());
        SHOW(cudaFreeMipmappedArray(mipmap));
    }
}

static void copies() {
    std::vector<unsigned> in(64), out(64);
    std::iota(in.begin(), in.end(), 1);
    cudaArray_t a, b, row;
    cudaMallocArray(&a, &WORD, 5, 4), cudaMallocArray(&b, &WORD, 6, 3), cudaMallocArray(&row, &WORD, 9);
    auto dump = [&](cudaArray_t array, size_t width, size_t height) {
        SHOW(cudaMemcpy2DFromArray(out.data(), 4 * width, array, 0, 0, 4 * width, height, DOWN));
        print_words("texels", out.data(), 4 * width * height);
    };
    SHOW(cudaMemcpy2DToArray(a, 0, 0, in.data(), 24, 20, 4, UP));
    SHOW(cudaMemcpy2DToArrayAsync(a, 8, 1, &in[40], 8, 8, 2, cudaMemcpyDefault, 0));
    dump(a, 5, 4);
    SHOW(cudaMemcpyToArray(b, 0, 0, in.data(), 72, UP));
    SHOW(cudaMemcpyToArray(b, 16, 0, &in[50], 40, UP));
    dump(b, 6, 3);
    SHOW(cudaMemcpyFromArray(out.data(), b, 8, 1, 28, DOWN));
    print_words("flat", out.data(), 28);
    SHOW(cudaMemcpy2DArrayToArray(b, 4, 1, a, 8, 0, 12, 2));
    SHOW(cudaMemcpyArrayToArray(a, 4, 0, b, 12, 0, 52));
    dump(a, 5, 4);
    SHOW(cudaMemcpy2DToArray(a, 8, 0, in.data(), 24, 20, 1, UP));
    SHOW(cudaMemcpy2DToArray(a, 0, 2, in.data(), 24, 20, 3, UP));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, in.data(), 16, 20, 2, UP));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, in.data(), 24, 20, 2, DOWN));
    SHOW(cudaMemcpy2DToArray(a, 2, 0, in.data(), 24, 4, 1, UP));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, in.data(), 24, 6, 1, UP));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, in.data(), 24, 0, 0, UP));
    SHOW(cudaMemcpy2DToArray(nullptr, 0, 0, in.data(), 24, 4, 1, UP));
    SHOW(cudaMemcpy2DFromArray(out.data(), 24, a, 0, 0, 20, 2, UP));
    SHOW(cudaMemcpyToArray(a, 0, 0, in.data(), 84, UP));

    cudaMemcpy3DParms box = {};
    box.srcArray = b, box.srcPos = {1, 1, 0}, box.dstPtr = {out.data(), 32, 8, 2}, box.dstPos = {4, 0, 0};
    box.extent = {3, 2, 1}, box.kind = DOWN;
    SHOW(cudaMemcpy3D(&box));
    print_words("box", out.data(), 64);
    cudaMemcpy3DParms back = {};
    back.dstArray = a, back.dstPos = {2, 1, 0}, back.srcPtr = {in.data(), 32, 8, 2}, back.srcPos = {4, 0, 0};
    back.extent = box.extent, back.kind = UP;
    SHOW(cudaMemcpy3D(&back));
    dump(a, 5, 4);
    box.srcPtr = box.dstPtr;
    SHOW(cudaMemcpy3D(&box));

    CUDA_MEMCPY2D plane = {};
    plane.srcMemoryType = CU_MEMORYTYPE_ARRAY, plane.srcArray = CUarray(b), plane.srcXInBytes = 8, plane.srcY = 1;
    plane.dstMemoryType = CU_MEMORYTYPE_HOST, plane.dstHost = out.data(), plane.dstPitch = 8;
    plane.WidthInBytes = 8, plane.Height = 2;
    SHOW(DRIVER(cuMemcpy2D)(&plane));
    print_words("plane", out.data(), 16);
    CUdeviceptr buffer;
    DRIVER(cuMemAlloc)(&buffer, 64);
    SHOW(DRIVER(cuMemcpyHtoA)(CUarray(row), 0, in.data(), 36));
    SHOW(DRIVER(cuMemcpyAtoD)(buffer, CUarray(row), 4, 8));
    SHOW(DRIVER(cuMemcpyDtoA)(CUarray(row), 28, buffer, 8));
    SHOW(DRIVER(cuMemcpyAtoA)(CUarray(row), 0, CUarray(row), 16, 8));
    SHOW(DRIVER(cuMemcpyAtoH)(out.data(), CUarray(row), 0, 36));
    print_words("row", out.data(), 36);
    SHOW(DRIVER(cuMemcpyAtoH)(out.data(), CUarray(row), 8, 36));
    SHOW(cudaFreeArray(a));
}

__global__ void read_layers(cudaTextureObject_t texture, unsigned* out) {
    out[threadIdx.x] = tex2DLayeredLod<unsigned>(texture, 0.6f, 0.6f, threadIdx.x % 4, threadIdx.x / 4);
}

// The runtime leaves rubbish in the border colour, and in the view of a texture that has none.
static void print_texture(cudaTextureObject_t texture, bool has_view = false) {
    cudaResourceDesc resource = {};
    cudaTextureDesc sampler = {};
    cudaResourceViewDesc view = {};
    CUDA_TEXTURE_DESC driver_sampler = {};
    SHOW(cudaGetTextureObjectResourceDesc(&resource, texture));
    printf("type %d\n", resource.resType);
    if (resource.resType >= cudaResourceTypeLinear) print_words("memory", &resource.res.linear.desc, 48);
    SHOW(cudaGetTextureObjectTextureDesc(&sampler, texture));
    memset(sampler.borderColor, 0, sizeof sampler.borderColor);
    print_words("sampler", &sampler, sizeof sampler);
    SHOW(DRIVER(cuTexObjectGetTextureDesc)(&driver_sampler, texture));
    print_words("driver's sampler", &driver_sampler, 56);
    SHOW(cudaGetTextureObjectResourceViewDesc(&view, texture));
    if (has_view) print_words("view", &view, 48);
}

static void objects() {
    char* memory;
    cudaMallocManaged(&memory, 1 << 16);
    unsigned* out = reinterpret_cast<unsigned*>(memory);
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    cudaTextureDesc sampler = {};
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    struct { size_t offset, size; } buffers[] = {{4, 64}, {32, 64}, {256, 64}, {0, 0}, {0, 66}, {0, 1 << 24}, {0, 1ul << 33}};
    for (auto [offset, size] : buffers) {
        resource.res.linear = {memory + offset, WORD, size};
        printf("%zu bytes at %zu -> %d\n", size, offset, cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    }
    resource.res.linear = {nullptr, WORD, 64};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    resource.res.linear = {memory, WORD, 64};
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    SHOW(cudaCreateTextureObject(&texture, &resource, nullptr, nullptr));
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    print_texture(texture);
    size_t width;
    for (auto format : {cudaCreateChannelDesc<char>(), cudaCreateChannelDesc<short>(), WORD,
                        cudaCreateChannelDesc<int2>(), cudaCreateChannelDesc<int4>()}) {
        SHOW(cudaDeviceGetTexture1DLinearMaxWidth(&width, &format, 0));
        printf("width %zu\n", width);
    }
    resource = {cudaResourceTypePitch2D};
    for (size_t pitch : {32, 48, 64}) {
        resource.res.pitch2D = {memory, WORD, 10, 3, pitch};
        SHOW(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    }
    print_texture(texture);
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(0));
    SHOW(cudaDestroySurfaceObject(0));

    resource = {cudaResourceTypeArray};
    SHOW(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    cudaMallocArray(&resource.res.array.array, &WORD, 4, 4);
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    cudaMallocArray(&resource.res.array.array, &WORD, 4, 4, cudaArraySurfaceLoadStore);
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    cudaResourceDesc answer;
    SHOW(cudaGetSurfaceObjectResourceDesc(&answer, surface));
    SHOW(answer.res.array.array == resource.res.array.array);

    CUDA_ARRAY3D_DESCRIPTOR shape = {8, 8, 4, CU_AD_FORMAT_UNSIGNED_INT8, 4, CUDA_ARRAY3D_LAYERED};
    CUmipmappedArray mipmap;
    SHOW(DRIVER(cuMipmappedArrayCreate)(&mipmap, &shape, 4));
    for (unsigned level = 0; level < 4; ++level) {
        CUarray array;
        DRIVER(cuMipmappedArrayGetLevel)(&array, mipmap, level);
        SHOW(DRIVER(cuArray3DGetDescriptor)(&shape, array));
        print_words("shape", &shape, 36);
        std::vector<unsigned> texels(256);
        std::iota(texels.begin(), texels.end(), 0x01020300 + (level << 12));
        cudaMemcpy3DParms box = {};
        box.srcPtr = {texels.data(), 4 * shape.Width, shape.Width, shape.Height}, box.dstArray = cudaArray_t(array);
        box.extent = {shape.Width, shape.Height, shape.Depth}, box.kind = UP;
        cudaMemcpy3D(&box);
    }
    auto read = [&] {
        read_layers<<<1, 16>>>(texture, out);
        SHOW(cudaDeviceSynchronize());
        print_words("read", out, 64);
    };
    CUDA_RESOURCE_DESC driver_resource = {CU_RESOURCE_TYPE_MIPMAPPED_ARRAY};
    driver_resource.res.mipmap.hMipmappedArray = mipmap;
    for (unsigned flags : {2, 3, 0x32}) {
        CUDA_TEXTURE_DESC driver_sampler = {};
        driver_sampler.flags = flags, driver_sampler.maxMipmapLevelClamp = 9;
        SHOW(DRIVER(cuTexObjectCreate)(&texture, &driver_resource, &driver_sampler, nullptr));
        print_texture(texture), read();
    }
    resource = {cudaResourceTypeMipmappedArray};
    resource.res.mipmap.mipmap = cudaMipmappedArray_t(mipmap);
    sampler.normalizedCoords = 1, sampler.maxMipmapLevelClamp = 9;
    cudaResourceViewDesc views[] = {
        {cudaResViewFormatUnsignedInt1, 8, 8, 4, 1, 2, 1, 2}, {cudaResViewFormatNone, 8, 8, 4, 0, 3, 0, 3},
        {cudaResViewFormatUnsignedShort2, 8, 8, 4, 0, 0, 0, 0}, {cudaResViewFormatUnsignedShort1, 8, 8, 4, 0, 3, 0, 3},
        {cudaResViewFormatUnsignedInt1, 4, 4, 4, 0, 3, 0, 3}, {cudaResViewFormatUnsignedInt1, 8, 8, 4, 2, 1, 0, 3},
        {cudaResViewFormatUnsignedInt1, 8, 8, 4, 0, 4, 0, 3}, {cudaResViewFormatUnsignedInt1, 8, 8, 4, 0, 3, 0, 4}};
    for (auto& view : views) {
        int status = cudaCreateTextureObject(&texture, &resource, &sampler, &view);
        printf("view -> %d\n", status), cudaGetLastError();
        if (!status) print_texture(texture, true), read();
    }
    SHOW(DRIVER(cuMipmappedArrayDestroy)(mipmap));

    CUarray array;
    CUDA_ARRAY_DESCRIPTOR plane = {7, 0, CU_AD_FORMAT_HALF, 3};
    SHOW(DRIVER(cuArrayCreate)(&array, &plane));
    plane.NumChannels = 2;
    SHOW(DRIVER(cuArrayCreate)(&array, &plane));
    SHOW(DRIVER(cuArrayGetDescriptor)(&plane, array));
    print_words("plane", &plane, sizeof plane);
    print_array(cudaArray_t(array));
    SHOW(DRIVER(cuArrayDestroy)(array));
}

int main() {
    shapes();
    copies();
    objects();
}
