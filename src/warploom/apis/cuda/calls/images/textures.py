"""Texture and surface objects."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from warploom.apis.cuda.arguments import Pointer, Size, WordOut
from warploom.apis.cuda.calls.images.formats import as_channels, for_driver, from_channels, from_driver, from_view
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.thread import Thread, number, pack_struct, pointer
from warploom.device.images.arrays import Array, Mipmap, linear_memory, pitched_memory, view_of
from warploom.device.images.texel_formats import TexelFormat
from warploom.device.images.textures import Sampler
from warploom.device.status import DeviceError, Status, require

# Before CUDA 13 these structures ended here, and what follows is reserved.
_RESOURCE_BYTES, _VIEW_BYTES = 64, 48
_RESOURCE = "struct cudaResourceDesc", "CUDA_RESOURCE_DESC"
_SAMPLER = "struct cudaTextureDesc", "CUDA_TEXTURE_DESC"
_ADDED_IN_CUDA_12 = "seamlessCubemap"
NORMALIZED_FLOAT_MODE = 1  # of cudaTextureReadMode
_VIEW = "struct cudaResourceViewDesc"

_READ_AS_INTEGER, _ALL_FLAGS = 0x01, 0x7F
# For each setting that is a switch: the runtime's field, and the driver's flag.
_SWITCHES = {
    "normalized_coordinates": ("normalizedCoords", 0x02),
    "srgb": ("sRGB", 0x10),
    "exact_trilinear": ("disableTrilinearOptimization", 0x20),
    "seamless": ("seamlessCubemap", 0x40),
}
_SHARED_FIELDS = {
    "linear": "filterMode",
    "anisotropy": "maxAnisotropy",
    "linear_levels": "mipmapFilterMode",
    "level_bias": "mipmapLevelBias",
    "lowest_level": "minMipmapLevelClamp",
    "highest_level": "maxMipmapLevelClamp",
}


class ResourceType(IntEnum):
    ARRAY = 0
    MIPMAP = 1
    LINEAR = 2
    PITCHED = 3


class _Origin(NamedTuple):
    """What an object was made from, for the calls that ask."""

    type: ResourceType
    resource: Array | Mipmap
    sampler: Sampler | None = None
    view: bytes = bytes(_VIEW_BYTES)

    @property
    def levels(self) -> Sequence[Array]:
        return self.resource.levels if isinstance(self.resource, Mipmap) else [self.resource]


def _read_resource(thread: Thread, address: int) -> _Origin:
    asked = thread.read_struct(address, _RESOURCE[thread.in_driver], None if thread.in_driver else _RESOURCE_BYTES)
    require(asked.resType in list(ResourceType), "unknown resource type")
    require(not (thread.in_driver and asked.flags), "a resource takes no flags")
    type = ResourceType(asked.resType)
    if type in (ResourceType.ARRAY, ResourceType.MIPMAP):
        handle = ffi().cast("uintptr_t *", ffi().addressof(asked, "res"))[0]
        is_array = type is ResourceType.ARRAY
        return _Origin(type, thread.handles.get(handle, Array) if is_array else thread.handles.get(handle, Mipmap))
    memory = asked.res.linear if type is ResourceType.LINEAR else asked.res.pitch2D
    format = from_driver(memory.format, memory.numChannels) if thread.in_driver else from_channels(memory.desc)
    address = number(memory.devPtr)
    address = thread.process.device_address(thread.space.holding(address, 1), address)
    if type is ResourceType.LINEAR:
        return _Origin(type, linear_memory(thread.device, format, address, memory.sizeInBytes))
    rows = pitched_memory(thread.device, format, address, memory.width, memory.height, memory.pitchInBytes)
    return _Origin(type, rows)


def _read_sampler(thread: Thread, address: int, format: TexelFormat) -> Sampler:
    require(address, "the sampler's description is null", Status.INVALID_HANDLE)
    size = ffi().offsetof(_SAMPLER[0], _ADDED_IN_CUDA_12) if thread.runtime else None
    asked = thread.read_struct(address, _SAMPLER[thread.in_driver], size)
    require({asked.filterMode, asked.mipmapFilterMode} <= {0, 1}, "there is no such filter")
    settings = {name: getattr(asked, field) for name, field in _SHARED_FIELDS.items()}
    for name, (field, flag) in _SWITCHES.items():
        settings[name] = bool(asked.flags & flag if thread.in_driver else getattr(asked, field))
    if thread.in_driver:
        require(asked.flags <= _ALL_FLAGS, "there are no such flags")
        as_integer = bool(asked.flags & _READ_AS_INTEGER)
    else:
        as_float = asked.readMode == NORMALIZED_FLOAT_MODE
        as_integer = format.can_be_normalized and not as_float
        is_allowed = format.can_be_normalized if as_float else format.is_integer or not as_integer
        require(is_allowed, "the read mode does not suit the format", Status.INVALID_NORM_SETTING)
    border = list(ffi().cast("uint32_t *", asked.borderColor)[0:4])
    return Sampler(list(asked.addressMode), border, read_as_integer=as_integer, **settings)


@api("cudaCreateTextureObject", "cudaCreateTextureObject_v2", "cuTexObjectCreate", capturable=False)
def create_texture(thread: Thread, result: WordOut, resource: Pointer, sampler: Pointer, view: Pointer) -> None:
    origin = _read_resource(thread, resource)
    levels = origin.levels
    if view:
        require(origin.type in (ResourceType.ARRAY, ResourceType.MIPMAP), "only an array has views")
        seen = thread.read_struct(view, _VIEW, _VIEW_BYTES)
        require((seen.width, seen.height, seen.depth) == levels[0].shape, "the view has another shape than its array")
        chosen = range(seen.firstMipmapLevel, seen.lastMipmapLevel + 1), range(seen.firstLayer, seen.lastLayer + 1)
        levels = view_of(levels, from_view(seen.format), *chosen)
        origin = origin._replace(view=ffi().buffer(seen)[:_VIEW_BYTES])
    settings = _read_sampler(thread, sampler, origin.levels[0].format)
    result.set(thread.context.images.create_texture(levels, settings, origin._replace(sampler=settings)))


@api("cudaCreateSurfaceObject", "cuSurfObjectCreate", capturable=False)
def create_surface(thread: Thread, result: WordOut, resource: Pointer) -> None:
    origin = _read_resource(thread, resource)
    require(origin.type is ResourceType.ARRAY, "a surface is made from an array")
    result.set(thread.context.images.create_surface(origin.levels[0], origin))


@api("cudaDestroyTextureObject", "cuTexObjectDestroy", "cudaDestroySurfaceObject", "cuSurfObjectDestroy")
def destroy_object(thread: Thread, handle: Size) -> None:
    thread.forbid_during_capture()
    if handle:
        thread.context.images.destroy(handle)


def _origin(thread: Thread, handle: int) -> _Origin:
    origin: _Origin = thread.context.images.origin_of(handle)
    return origin


def _memory_fields(thread: Thread, memory: Array) -> dict[str, Any]:
    if thread.in_driver:
        return dict(zip(("format", "numChannels"), for_driver(memory.format), strict=True), devPtr=memory.address)
    return {"desc": as_channels(memory.format), "devPtr": pointer(memory.address)}


@api(
    "cudaGetTextureObjectResourceDesc",
    "cuTexObjectGetResourceDesc",
    "cudaGetSurfaceObjectResourceDesc",
    "cuSurfObjectGetResourceDesc",
)
def describe_resource(thread: Thread, result: WordOut, handle: Size) -> None:
    type, resource, *_ = _origin(thread, handle)
    if isinstance(resource, Mipmap) or type is ResourceType.ARRAY:
        fields: dict[str, Any] = {"array": [pointer(thread.handles.of(resource))]}
    elif type is ResourceType.LINEAR:
        fields = {"linear": _memory_fields(thread, resource) | {"sizeInBytes": resource.size}}
    else:
        sizes = dict(zip(("width", "height"), resource.shape, strict=False), pitchInBytes=resource.row_pitch)
        fields = {"pitch2D": _memory_fields(thread, resource) | sizes}
    result.write(pack_struct(_RESOURCE[thread.in_driver], {"resType": type, "res": fields})[:_RESOURCE_BYTES])


@api("cudaGetTextureObjectTextureDesc", "cudaGetTextureObjectTextureDesc_v2", "cuTexObjectGetTextureDesc")
def describe_sampler(thread: Thread, result: Pointer, handle: Size) -> None:
    origin = _origin(thread, handle)
    if (sampler := origin.sampler) is None:
        raise DeviceError(Status.INVALID_VALUE, "a surface has no sampler")
    fields = {field: getattr(sampler, name) for name, field in _SHARED_FIELDS.items()}
    fields["addressMode"] = list(sampler.address_modes)
    fields["borderColor"] = list(struct.unpack("4f", struct.pack("4I", *sampler.border)))
    if thread.in_driver:
        flags = (flag for name, (_, flag) in _SWITCHES.items() if getattr(sampler, name))
        fields["flags"] = sum(flags) | (_READ_AS_INTEGER if sampler.read_as_integer else 0)
    else:
        fields |= {field: getattr(sampler, name) for name, (field, _) in _SWITCHES.items()}
        fields["readMode"] = sampler.normalizes(origin.levels[0].format)
    thread.write_struct(result, _SAMPLER[thread.in_driver], fields, _ADDED_IN_CUDA_12 if thread.runtime else None)


@api("cudaGetTextureObjectResourceViewDesc", "cuTexObjectGetResourceViewDesc")
def describe_view(thread: Thread, result: Pointer, handle: Size) -> None:
    thread.program.write(result, _origin(thread, handle).view)
