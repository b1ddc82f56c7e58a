"""What older runtimes and drivers say about themselves and about devices."""

from itertools import islice

from warploom.apis.cuda.arguments import IntOut, MachineIndex, Pointer
from warploom.apis.cuda.calls.devices.properties import properties_of
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import TOOLKIT_VERSION, ffi
from warploom.apis.cuda.thread import Thread
from warploom.device.status import require
from warploom.gpus import Gpu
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


@api("cudaGetDeviceProperties_cuda11", "cudaGetDeviceProperties_cuda12")
def properties_of_cuda_11(thread: Thread, result: Pointer, index: MachineIndex) -> None:
    require(result, "the result's address is null")
    thread.program.write(result, _properties(thread.process.settings.gpu, index, last="reservedSharedMemPerBlock"))


@api("cudaGetDeviceProperties_v2")
def properties_of_cuda_12(thread: Thread, result: Pointer, index: MachineIndex) -> None:
    require(result, "the result's address is null")
    content = _properties(thread.process.settings.gpu, index, last="unifiedFunctionPointers")
    thread.program.write(result, content.ljust(_CUDA_12_PROPERTIES_BYTES, b"\0"))


@api("cuDeviceGetProperties")
def first_properties(thread: Thread, result: Pointer, index: MachineIndex) -> None:
    gpu = thread.process.settings.gpu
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


def _properties(gpu: Gpu, index: int, last: str) -> bytes:
    current = ffi().buffer(ffi().new("struct cudaDeviceProp *", properties_of(gpu, index)))
    attributes, content = device_attributes(gpu), b""
    for name, field in ffi().typeof("struct cudaDeviceProp").fields:
        content = content.ljust(round_up(len(content), ffi().alignof(field.type)), b"\0")
        content += current[field.offset : field.offset + ffi().sizeof(field.type)]
        if name in _REMOVED_AFTER:
            content += bytes(ffi().buffer(ffi().new("int *", attributes.get(_REMOVED_AFTER[name], 0))))
        if name == last:
            break
    return content
