"""CUDA arrays, and the other memory that a texture can read. Texels lie in rows, in device memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Any

from warploom.device.device import Device
from warploom.device.images.texel_formats import TexelFormat
from warploom.device.status import require
from warploom.device.work.transfers import Extent, Region
from warploom.errors import UnsupportedError
from warploom.gpus.queries import device_properties
from warploom.isa.program.module import Dim3
from warploom.isa.state.textures import ROW_ALIGNMENT, Layout
from warploom.support.sizes import round_up

CUBE_FACES = 6


class ArrayFlag(IntFlag):
    LAYERED = 0x01
    SURFACE = 0x02
    CUBEMAP = 0x04
    GATHER = 0x08
    SPARSE = 0x40
    DEFERRED_MAPPING = 0x80


@dataclass(frozen=True)
class Array:
    format: TexelFormat
    shape: Dim3  # as CUDA gives it: zero for an axis that it lacks; the third counts layers or faces, if it has them
    flags: int = 0
    address: int = 0
    row_pitch: int = 0
    is_buffer: bool = field(default=False, kw_only=True)  # linear memory, which is only fetched by index
    in_mipmap: bool = field(default=False, kw_only=True)

    @property
    def extent(self) -> Extent:
        width, height, depth = self.shape
        return Extent(width * self.format.size, max(height, 1), max(depth, 1))

    @property
    def slice_pitch(self) -> int:
        return self.row_pitch * self.extent.height

    @property
    def size(self) -> int:
        return Region(0, self.row_pitch, self.slice_pitch).span(self.extent)

    @property
    def layout(self) -> Layout:
        if self.flags & ArrayFlag.CUBEMAP:
            return Layout.CUBE
        if self.flags & ArrayFlag.LAYERED:
            return Layout.FLAT if self.shape[1] else Layout.LINES
        return Layout.BUFFER if self.is_buffer else Layout.VOLUME if self.shape[2] else Layout.FLAT

    @property
    def axes(self) -> int:
        """Layers and faces are no axis."""
        return 3 if self.layout is Layout.VOLUME else 2 if self.shape[1] else 1

    def region(self, origin: Dim3, extent: Extent) -> Region:
        """A box of it, for a copy. Along x, both the origin and the extent are in bytes."""
        fits = all(start + size <= limit for start, size, limit in zip(origin, extent, self.extent, strict=True))
        require(fits, "the copy does not fit the array")
        start = self.address + origin[0] + origin[1] * self.row_pitch + origin[2] * self.slice_pitch
        return Region(start, self.row_pitch, self.slice_pitch)


@dataclass(frozen=True)
class Mipmap:
    levels: Sequence[Array]  # in one allocation, which starts at the first


def _limits(device: Device, name: str) -> list[int]:
    limits: Any = device_properties(device.gpu)[name]
    return [limits] if isinstance(limits, int) else list(limits)


def _check_shape(device: Device, array: Array) -> None:
    (width, height, depth), flags = array.shape, array.flags
    require(not flags & ~sum(ArrayFlag), "unknown array flags")
    if flags & (ArrayFlag.SPARSE | ArrayFlag.DEFERRED_MAPPING):
        raise UnsupportedError("sparse arrays and deferred mapping are not simulated")
    layered = "Layered" if flags & ArrayFlag.LAYERED else ""
    if array.layout is Layout.CUBE:
        require(width == height and depth % CUBE_FACES == 0 and (layered or depth == CUBE_FACES), "it is not a cube")
        kind, sizes, layers = "Cubemap", [width], depth // CUBE_FACES
    else:
        kind, sizes, layers = f"{array.axes}D", list(array.shape[: array.axes]), depth
    if layered:
        sizes.append(layers)
    require(not flags & ArrayFlag.GATHER or (kind, layered) == ("2D", ""), "only a 2D array is for gathering")
    use = "Mipmap" if array.in_mipmap and kind in ("1D", "2D") else ""
    choices = ["maxTexture3D", "maxTexture3DAlt"] if kind == "3D" else [f"maxTexture{kind}{layered or use}"]

    def fits(name: str) -> bool:
        return all(0 < size <= limit for size, limit in zip(sizes, _limits(device, name), strict=True))

    limit_of_use = {ArrayFlag.SURFACE: f"maxSurface{kind}{layered}", ArrayFlag.GATHER: "maxTexture2DGather"}
    also = [name for flag, name in limit_of_use.items() if flags & flag]
    require(any(map(fits, choices)) and all(map(fits, also)), f"no such array is {width} x {height} x {depth}")


def _allocate_levels(device: Device, whole: Array, count: int) -> list[Array]:
    whole.format.check()
    _check_shape(device, whole)
    levels, end = [], 0
    for number in range(min(max(count, 1), max(whole.shape[: whole.axes]).bit_length())):
        width, height, depth = (
            max(size >> number, 1) if axis < whole.axes else size for axis, size in enumerate(whole.shape)
        )
        row_pitch = round_up(width * whole.format.size, ROW_ALIGNMENT)
        levels.append(replace(whole, shape=(width, height, depth), address=end, row_pitch=row_pitch))
        end = end + levels[-1].slice_pitch * levels[-1].extent.depth
    start = device.allocate(end)
    device.space.note_opaque(start, end)
    return [replace(level, address=start + level.address) for level in levels]


def allocate_array(device: Device, format: TexelFormat, shape: Dim3, flags: int = 0) -> Array:
    """`Device.free` of its address frees it."""
    return _allocate_levels(device, Array(format, shape, flags), 1)[0]


def allocate_mipmap(device: Device, format: TexelFormat, shape: Dim3, flags: int, level_count: int) -> Mipmap:
    return Mipmap(_allocate_levels(device, Array(format, shape, flags, in_mipmap=True), level_count))


def view_of(levels: Sequence[Array], format: TexelFormat, chosen_levels: range, layers: range) -> list[Array]:
    """Some levels and layers, read in another format of the same size."""
    require(format.size == levels[0].format.size, "the view's texels differ in size")
    seen = [replace(level, format=format) for level in levels[chosen_levels.start : chosen_levels.stop]]
    require(seen, "the view has no level")
    if not seen[0].flags & ArrayFlag.LAYERED:
        return seen
    layers = range(seen[0].shape[2])[layers.start : layers.stop]
    require(layers, "the view has no layer")
    if seen[0].layout is Layout.CUBE and len(layers) != seen[0].shape[2]:
        raise UnsupportedError("a view of only some layers of a layered cubemap is not simulated")
    return [
        replace(each, shape=(*each.shape[:2], len(layers)), address=each.address + layers.start * each.slice_pitch)
        for each in seen
    ]


def widest_buffer(format: TexelFormat) -> int:
    """In texels."""
    format.check()
    return min(1 << 30, (1 << 32) // format.size)


def linear_memory(device: Device, format: TexelFormat, address: int, size: int) -> Array:
    require(size // max(format.size, 1) <= widest_buffer(format), f"no texture has {size:,} bytes in a row")
    return _aligned(device, Array(format, (size // format.size, 0, 0), 0, address, is_buffer=True))


def pitched_memory(device: Device, format: TexelFormat, address: int, width: int, height: int, pitch: int) -> Array:
    format.check()
    sizes = zip((width, height, pitch), _limits(device, "maxTexture2DLinear"), strict=True)
    require(all(0 < size <= limit for size, limit in sizes), f"no texture is {width} x {height}")
    require(pitch % _limits(device, "texturePitchAlignment")[0] == 0, "the pitch is not aligned")
    return _aligned(device, Array(format, (width, height, 0), 0, address, pitch))


def _aligned(device: Device, array: Array) -> Array:
    require(array.address % _limits(device, "textureAlignment")[0] == 0, "the texture's address is not aligned")
    return array
