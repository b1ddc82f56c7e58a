"""What older runtimes and drivers say about themselves and about devices."""

from itertools import islice

from warploom.apis.cuda.arguments import IntOut, MachineIndex, Pointer
from warploom.apis.cuda.calls.devices.properties import properties_of
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import TOOLKIT_VERSION, ffi
from warploom.apis.cuda.thread import Thread, pack_struct
from warploom.device.status import require
from warploom.gpus.queries import device_attributes
from warploom.isa.binary.contents import read_contents
from warploom.support.sizes import round_up

# After each of these fields of cudaDeviceProp stood an int that CUDA 13 leaves to this attribute.
_REMOVED_AFTER = {
    "maxGridSize": "cudaDevAttrClockRate",
    "texturePitchAlignment": "cudaDevAttrGpuOverlap",
    "multiProcessorCount": "cudaDevAttrKernelExecTimeout",
    "canMapHostMemory": "cudaDevAttrComputeMode",
    "maxTexture1DMipmap": "cudaDevAttrMaxTexture1DLinearWidth",
    "unifiedAddressing": "cudaDevAttrMemoryClockRate",
    "hostNativeAtomicSupported": "cudaDevAttrSingleToDoublePrecisionPerfRatio",
    "cooperativeLaunch": "cudaDevAttrCooperativeMultiDeviceLaunch",
}
_RENAMED_SINCE = {"totalConstantMemory": "totalConstMem", "SIMDWidth": "warpSize", "textureAlign": "textureAlignment"}
_CUDA_12_PROPERTIES_BYTES = 1032
_BINARIES_ASKED = 4  # nvcc's link step adds one of its own


@api("cudaGetDeviceProperties_cuda11", "cudaGetDeviceProperties_cuda12", last="reservedSharedMemPerBlock", size=0)
@api("cudaGetDeviceProperties_v2", last="unifiedFunctionPointers", size=_CUDA_12_PROPERTIES_BYTES)
def properties(thread: Thread, result: Pointer, index: MachineIndex, last: str, size: int) -> None:
    """The older structure ends with the field `last`, and has reserved bytes up to `size`."""
    require(result, "the result's address is null")
    current = pack_struct("struct cudaDeviceProp", properties_of(thread.gpu, index))
    attributes, content = device_attributes(thread.gpu), b""
    for name, field in ffi().typeof("struct cudaDeviceProp").fields:
        content = content.ljust(round_up(len(content), ffi().alignof(field.type)), b"\0")
        content += current[field.offset : field.offset + ffi().sizeof(field.type)]
        if name in _REMOVED_AFTER:
            content += pack_struct("int", attributes.get(_REMOVED_AFTER[name], 0))
        if name == last:
            break
    thread.program.write(result, content.ljust(size, b"\0"))


@api("cuDeviceGetProperties")
def first_properties(thread: Thread, result: Pointer, index: MachineIndex) -> None:
    gpu = thread.gpu
    known = properties_of(gpu, index) | {"clockRate": device_attributes(gpu)["cudaDevAttrClockRate"]}
    fields = {name: known[_RENAMED_SINCE.get(name, name)] for name, _ in ffi().typeof("CUdevprop").fields}
    thread.write_struct(result, "CUdevprop", fields)


@api("cudaRuntimeGetVersion", "cudaRuntimeGetVersion_cuda11", "cudaRuntimeGetVersion_cuda12", before_init=True)
def runtime_version(thread: Thread, result: IntOut) -> None:
    """The minor version is that of the toolkit which compiled the program's kernels."""
    usual = thread.runtime.newest if thread.runtime else TOOLKIT_VERSION
    for binary in islice(list(thread.process.binaries.values()), _BINARIES_ASKED):
        for image in binary.images[:1]:
            major, _, minor = (read_contents(image).toolkit or "0.0").partition(".")
            if int(major) == usual // 1000:
                return result.set(1000 * int(major) + 10 * int(minor))
    result.set(usual)
