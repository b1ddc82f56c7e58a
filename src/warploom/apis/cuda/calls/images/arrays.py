"""Making, describing and freeing CUDA arrays."""

from typing import Annotated, Any

from warploom.apis.cuda.arguments import (
    ArrayHandle,
    ExtentValue,
    Int,
    MaybeIntOut,
    MipmapHandle,
    Ordinal,
    Pointer,
    Size,
    Unsigned,
    WordOut,
    struct_at,
)
from warploom.apis.cuda.calls.images.formats import as_channels, for_driver, from_channels, from_driver
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.thread import Thread
from warploom.device.device import Device
from warploom.device.images.arrays import Array, ArrayFlag, Mipmap, allocate_array, allocate_mipmap, widest_buffer
from warploom.device.images.texel_formats import TexelFormat
from warploom.device.status import DeviceError, Status, require

_CHANNELS = "struct cudaChannelFormatDesc"
_OF_UNBACKED_ARRAYS = "SparseProperties", "MemoryRequirements"
Channels = Annotated[Any, struct_at(_CHANNELS)]
PlaneDescriptor = Annotated[Any, struct_at("CUDA_ARRAY_DESCRIPTOR")]
BoxDescriptor = Annotated[Any, struct_at("CUDA_ARRAY3D_DESCRIPTOR")]


def _allocator(thread: Thread) -> Device:
    device = thread.device
    thread.forbid_during_capture()
    return device


@api("cudaCreateChannelDesc")
def make_channels(thread: Thread, result: Pointer, x: Int, y: Int, z: Int, w: Int, kind: Int) -> int:
    """C returns a large structure through a hidden first argument."""
    thread.write_array(result, (x, y, z, w, kind), "i")
    return result


@api("cudaMalloc3DArray")
def create_array(thread: Thread, result: WordOut, channels: Channels, shape: ExtentValue, flags: Unsigned) -> None:
    result.set_handle(allocate_array(_allocator(thread), from_channels(channels), shape, flags))


@api("cudaMallocArray")
def create_plane(
    thread: Thread, result: WordOut, channels: Channels, width: Size, height: Size, flags: Unsigned
) -> None:
    require(not flags & (ArrayFlag.LAYERED | ArrayFlag.CUBEMAP), "layers and faces need a depth")
    create_array(thread, result, channels, (width, height, 0), flags)


@api("cudaMallocMipmappedArray")
def create_mipmap(
    thread: Thread, result: WordOut, channels: Channels, shape: ExtentValue, levels: Unsigned, flags: Unsigned
) -> None:
    result.set_handle(allocate_mipmap(_allocator(thread), from_channels(channels), shape, flags, levels))


def _described(asked: Any) -> tuple[TexelFormat, tuple[int, int, int], int]:
    shape = asked.Width, asked.Height, getattr(asked, "Depth", 0)
    return from_driver(asked.Format, asked.NumChannels), shape, getattr(asked, "Flags", 0)


@api("cuArray3DCreate_v2")
def driver_create_array(thread: Thread, result: WordOut, asked: BoxDescriptor) -> None:
    result.set_handle(allocate_array(_allocator(thread), *_described(asked)))


@api("cuArrayCreate_v2")
def driver_create_plane(thread: Thread, result: WordOut, asked: PlaneDescriptor) -> None:
    driver_create_array(thread, result, asked)


@api("cuMipmappedArrayCreate")
def driver_create_mipmap(thread: Thread, result: WordOut, asked: BoxDescriptor, levels: Unsigned) -> None:
    result.set_handle(allocate_mipmap(_allocator(thread), *_described(asked), levels))


@api("cudaGetMipmappedArrayLevel", "cuMipmappedArrayGetLevel")
def mipmap_level(thread: Thread, result: WordOut, mipmap: MipmapHandle, level: Unsigned) -> None:
    require(level < len(mipmap.levels), f"the mipmap has no level {level}")
    result.set_handle(mipmap.levels[level])


@api("cudaFreeArray", "cuArrayDestroy")
def free_array(thread: Thread, handle: Pointer) -> None:
    if handle or thread.in_driver:
        array = thread.handles.get(handle, Array)
        if not array.in_mipmap:  # which frees its levels together
            _allocator(thread).free(array.address)
            thread.handles.drop(array)


@api("cudaFreeMipmappedArray", "cuMipmappedArrayDestroy")
def free_mipmap(thread: Thread, handle: Pointer) -> None:
    if handle or thread.in_driver:
        mipmap = thread.handles.get(handle, Mipmap)
        _allocator(thread).free(mipmap.levels[0].address)
        for each in (mipmap, *mipmap.levels):
            thread.handles.drop(each)


@api("cudaGetChannelDesc")
def array_channels(thread: Thread, channels: Pointer, array: ArrayHandle) -> None:
    thread.write_struct(channels, _CHANNELS, as_channels(array.format))


@api("cudaArrayGetInfo")
def describe_array(thread: Thread, channels: Pointer, shape: Pointer, flags: MaybeIntOut, array: ArrayHandle) -> None:
    if channels:
        array_channels(thread, channels, array)
    thread.write_array(shape, array.shape)
    flags.set(array.flags)


def _driver_fields(array: Array) -> dict[str, int]:
    code, channels = for_driver(array.format)
    return {"Width": array.shape[0], "Height": array.shape[1], "Format": code, "NumChannels": channels}


@api("cuArrayGetDescriptor_v2")
def driver_describe_plane(thread: Thread, result: Pointer, array: ArrayHandle) -> None:
    require(not array.shape[2], "the array has a depth")
    thread.write_struct(result, "CUDA_ARRAY_DESCRIPTOR", _driver_fields(array))


@api("cuArray3DGetDescriptor_v2")
def driver_describe_array(thread: Thread, result: Pointer, array: ArrayHandle) -> None:
    fields = _driver_fields(array) | {"Depth": array.shape[2], "Flags": array.flags}
    thread.write_struct(result, "CUDA_ARRAY3D_DESCRIPTOR", fields)


@api(*(f"{prefix}ArrayGet{what}" for prefix in ("cuda", "cu") for what in ("Plane", *_OF_UNBACKED_ARRAYS)))
def describe_special_array(thread: Thread, result: Pointer, array: ArrayHandle) -> None:
    raise DeviceError(Status.INVALID_VALUE, "the array is not planar, sparse or deferred")


@api(*(f"{prefix}MipmappedArrayGet{what}" for prefix in ("cuda", "cu") for what in _OF_UNBACKED_ARRAYS))
def describe_special_mipmap(thread: Thread, result: Pointer, mipmap: MipmapHandle) -> None:
    describe_special_array(thread, result, mipmap.levels[0])


@api("cudaDeviceGetTexture1DLinearMaxWidth")
def buffer_limit(thread: Thread, result: WordOut, channels: Channels, _: Ordinal) -> None:
    result.set(widest_buffer(from_channels(channels)))


@api("cuDeviceGetTexture1DLinearMaxWidth")
def driver_buffer_limit(thread: Thread, result: WordOut, code: Int, count: Unsigned, _: Ordinal) -> None:
    result.set(widest_buffer(from_driver(code, count)))
