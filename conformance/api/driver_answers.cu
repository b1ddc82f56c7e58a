// Right and wrong calls of the driver API.
#include "answers.h"

const char* PTX = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .global .u32 base = 40;
.visible .entry store(.param .u64 out, .param .u32 amount) {
    .reg .u64 %address;
    .reg .u32 %a, %b;
    ld.param.u64 %address, [out];
    ld.param.u32 %a, [amount];
    ld.global.u32 %b, [base];
    add.u32 %a, %a, %b;
    st.u32 [%address], %a;
    ret;
})";

int number, host[256];
unsigned flags;
size_t size;
void* pointer;
CUdevice device;
CUcontext primary, created, current;
CUdeviceptr memory, address;

void contexts() {
    const char *name, *text;
    SHOW(CU(cuDeviceGetCount)(&number));
    SHOW(CU(cuCtxGetCurrent)(&current));
    SHOW(CU(cuDriverGetVersion)(&number));
    SHOW(CU(cuInit)(1));
    SHOW(CU(cuInit)(0));
    SHOW(CU(cuDeviceGet)(&device, 99));
    SHOW(CU(cuDeviceGet)(&device, 0));
    SHOW(CU(cuDeviceGetAttribute)(&number, (CUdevice_attribute)9999, device));
    SHOW(CU(cuMemAlloc)(&memory, 4));
    SHOW(CU(cuCtxSynchronize)());
    SHOW(CU(cuCtxGetDevice)(&device));
    SHOW(CU(cuCtxPopCurrent)(&current));
    SHOW((CU(cuCtxGetCurrent)(&current), current));
    SHOW(CU(cuDevicePrimaryCtxRelease)(device));
    SHOW((CU(cuDevicePrimaryCtxGetState)(device, &flags, &number), flags * 10 + number));
    SHOW(CU(cuDevicePrimaryCtxRetain)(&primary, device));
    SHOW((CU(cuDevicePrimaryCtxGetState)(device, &flags, &number), flags * 10 + number));
    SHOW((CU(cuCtxGetCurrent)(&current), current));
    SHOW(CU(cuCtxPushCurrent)(primary));
    SHOW(CU(cuCtxCreate)(&created, nullptr, 0, device));
    SHOW((CU(cuCtxGetCurrent)(&current), current == created));
    SHOW(CU(cuCtxDestroy)(created));
    SHOW((CU(cuCtxGetCurrent)(&current), current == primary));
    SHOW(CU(cuCtxDestroy)(primary));
    SHOW((CU(cuCtxGetApiVersion)(primary, &flags), flags));
    SHOW(CU(cuGetErrorName)((CUresult)12345, &name));
    for (int code : {0, 1, 2, 3, 100, 101, 200, 201, 209, 218, 400, 500, 600, 700, 701, 716, 719, 801}) {
        CU(cuGetErrorName)((CUresult)code, &name), CU(cuGetErrorString)((CUresult)code, &text);
        printf("%s: %s\n", name, text);
    }
    CUdriverProcAddressQueryResult found;
    SHOW(CU(cuGetProcAddress)("cuNothing", &pointer, 13000, 0, &found));
    SHOW(found);
    SHOW(CU(cuGetProcAddress)("cuLaunchKernelEx", &pointer, 11000, 0, &found));
    SHOW(found);
    SHOW((CU(cuGetProcAddress)("cuMemAlloc", &pointer, 13000, 0, &found), pointer == (void*)CU(cuMemAlloc)));
}

void allocations() {
    SHOW(CU(cuMemAlloc)(&memory, 0));
    SHOW(CU(cuMemAllocManaged)(&memory, 0, CU_MEM_ATTACH_GLOBAL));
    SHOW(CU(cuMemAllocHost)(&pointer, 0));
    SHOW(CU(cuMemFree)(0));
    SHOW(CU(cuMemAlloc)(&memory, 1000));
    SHOW(CU(cuMemFree)(memory + 4));
    SHOW((CU(cuMemGetAddressRange)(&address, &size, memory + 8), size + address - memory));
    SHOW(CU(cuMemGetAddressRange)(&address, &size, (CUdeviceptr)host));
    SHOW(CU(cuMemcpyHtoD)(memory, host, 1001));
    SHOW(CU(cuMemcpyHtoD)((CUdeviceptr)host, host, 4));
    SHOW(CU(cuMemsetD32)(memory + 2, 1, 1));
    SHOW((CU(cuMemsetD16)(memory, 0x1234, 2), CU(cuMemcpyDtoH)(host, memory, 4), host[0]));
    SHOW((CU(cuPointerGetAttribute)(&flags, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory), flags));
    SHOW(CU(cuPointerGetAttribute)(&flags, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)host));
    SHOW(CU(cuPointerGetAttribute)(&pointer, CU_POINTER_ATTRIBUTE_HOST_POINTER, memory));
}

void virtual_memory() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    SHOW((CU(cuMemGetAllocationGranularity)(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM), size));
    SHOW(CU(cuMemCreate)(&handle, 4096, &properties, 0));
    SHOW(CU(cuMemCreate)(&handle, size, &properties, 0));
    SHOW(CU(cuMemAddressReserve)(&address, 2 * size, 0, 0, 0));
    SHOW(CU(cuMemMap)(address, size, 0, handle, 0));
    SHOW(CU(cuMemMap)(address, size, 0, handle, 0));
    SHOW(CU(cuMemMap)(address + size, size, 0, handle, 0));
    SHOW(CU(cuMemSetAccess)(address, 2 * size, &access, 1));
    SHOW((CU(cuMemsetD32)(address, 77, 1), CU(cuMemcpyDtoH)(host, address + size, 4), host[0]));
    SHOW(CU(cuMemcpyDtoH)(host, address + size - 4, 8));
    SHOW(CU(cuMemAddressFree)(address, 2 * size));
    SHOW(CU(cuMemRelease)(handle));
    SHOW(CU(cuMemUnmap)(address, 2 * size));
    SHOW(CU(cuMemAddressFree)(address, 2 * size));
}

void modules() {
    CUmodule module;
    CUfunction function;
    CUlibrary library;
    CUkernel kernel;
    int amount = 2;
    void* arguments[] = {&memory, &amount};
    SHOW(CU(cuModuleLoad)(&module, "no such file"));
    SHOW(CU(cuModuleLoadData)(&module, "not device code"));
    SHOW(CU(cuModuleLoadData)(&module, ".version 8.0\n.target sm_80\n.address_size 64\n.entry broken() { nonsense; }"));
    SHOW(CU(cuModuleLoadData)(&module, PTX));
    SHOW(CU(cuModuleGetFunction)(&function, module, "missing"));
    SHOW(CU(cuModuleGetGlobal)(&address, &size, module, "missing"));
    SHOW((CU(cuModuleGetGlobal)(&address, &size, module, "base"), size));
    SHOW(CU(cuModuleGetFunction)(&function, module, "store"));
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 2048, 1, 1, 0, 0, arguments, nullptr));
    SHOW(CU(cuLaunchKernel)(function, 0, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    SHOW(CU(cuLaunchKernel)(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW((CU(cuMemcpyDtoH)(host, memory, 4), host[0]));
    struct { CUdeviceptr out; int amount; } packed = {memory, 3};
    size = 12;
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, extra));
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
    SHOW((CU(cuMemcpyDtoH)(host, memory, 4), host[0]));
    SHOW((CU(cuFuncGetAttribute)(&number, CU_FUNC_ATTRIBUTE_PTX_VERSION, function), number));
    SHOW(CU(cuModuleUnload)(module));
    SHOW(CU(cuLibraryLoadData)(&library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    SHOW(CU(cuLibraryGetKernel)(&kernel, library, "store"));
    SHOW(CU(cuLaunchKernel)((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW((CU(cuMemcpyDtoH)(host, memory, 4), host[0]));
    CUlinkState link;
    SHOW(CU(cuLinkCreate)(0, nullptr, nullptr, &link));
    SHOW(CU(cuLinkAddData)(link, CU_JIT_INPUT_PTX, (void*)PTX, strlen(PTX) + 1, "store", 0, nullptr, nullptr));
    SHOW(CU(cuLinkComplete)(link, &pointer, &size));
    SHOW(CU(cuModuleLoadData)(&module, pointer));
    SHOW(CU(cuLinkDestroy)(link));
    SHOW(CU(cuModuleGetFunction)(&function, module, "store"));
    amount = 4;
    SHOW(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW((CU(cuMemcpyDtoH)(host, memory, 4), host[0]));
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    contexts(), allocations(), virtual_memory(), modules();
}
