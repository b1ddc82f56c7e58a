"""The texture instructions.

With `.machine`, operands are as SASS has them: a cubemap's direction is already on the unit cube, and the offsets are
fields of one word. A depth reference is accepted and has no effect, since no CUDA sampler compares.
"""

from collections.abc import Iterator

from warploom.errors import FaultKind, UnsupportedError
from warploom.isa.definitions import instruction
from warploom.isa.lanes.control import Variable, when
from warploom.isa.lanes.functions import ballot, clamp, minimum, trailing_zeros
from warploom.isa.lanes.memory import on_stack
from warploom.isa.lanes.rows import Rows
from warploom.isa.lanes.types import F16, F32, PRED, S32, U32, Type
from warploom.isa.lanes.values import Lanes, constant, join, where
from warploom.isa.semantics.arithmetic.formats import with_hardware_nan
from warploom.isa.semantics.arithmetic.narrowing import narrowed
from warploom.isa.semantics.families import Family
from warploom.isa.semantics.textures import cubes
from warploom.isa.semantics.textures.detail import BASE_LEVEL, level_of_gradients
from warploom.isa.semantics.textures.fetches import CHANNELS, Fetch, gather_texture, sample_texture
from warploom.isa.semantics.textures.footprints import Point
from warploom.isa.semantics.textures.geometry import AXES, LAST_LAYER, layout_of, split_coordinates
from warploom.isa.semantics.textures.images import OUTSIDE, each_image, halved, is_among
from warploom.isa.state.misuse import Misuse
from warploom.isa.state.records import WARP_SIZE, Event
from warploom.isa.state.textures import SURFACE_TAG, TEXTURE_TAG, Layout
from warploom.isa.traits import Trait
from warploom.isa.warp.address import Address
from warploom.isa.warp.context import WarpContext

COMPONENTS = "rgba"
Answer = tuple[list[Lanes], Lanes]


class _Results:
    """One instruction's four results, which start as zeros and are filled in for one texture at a time."""

    def __init__(self) -> None:
        self._rows = on_stack(constant(0, U32).spread(CHANNELS * WARP_SIZE))

    def each_fetch(self, warp: WarpContext, handles: Lanes, *layouts: Layout) -> Iterator[Fetch]:
        for descriptor, lanes in each_image(warp, handles, TEXTURE_TAG):
            with when(is_among(descriptor.layout, layouts)):
                size = descriptor.size
                start = Address(warp, "global", descriptor.start).span(trailing_zeros(lanes), size)
                yield Fetch(warp.state.address, descriptor.address, lanes, start, size, self._rows)

    def as_type(self, type: Type, machine: bool) -> Answer:
        """The second part says that the texels were resident; in machine code, that they were not."""
        values = Rows(self._rows, U32).take(CHANNELS)
        if type.element == F16:
            values = [with_hardware_nan(narrowed(value.as_type(F32), F16)) for value in values]
        return [join(values[:2]), join(values[2:])] if type.count == 2 else values, constant(not machine, PRED)


def _offsets(e: list[Lanes] | None, geometry: str, machine: bool, bits: int) -> list[Lanes]:
    """Signed fields of `bits` bits. A lone operand where several are needed is the depth reference."""
    axes = AXES[geometry]
    if e and machine:
        e = [e[0] >> axis * (bits + 3 & -4) for axis in range(axes)]
    given = e[:axes] if e and len(e) >= axes else []
    return [given[axis] << 32 - bits >> 32 - bits if axis < len(given) else constant(0, S32) for axis in range(3)]


def _point(geometry: str, c: list[Lanes], offsets: list[Lanes], machine: bool) -> Point:
    layer, coordinates = split_coordinates(geometry, c)
    coordinates = [each.as_type(F32) for each in coordinates]
    if geometry == "a1d":  # a plain 1D texture is instead one row, sampled at its upper edge
        coordinates[1] = constant(0.5, F32).spread()
    if "cube" not in geometry:
        return Point(coordinates[: max(AXES[geometry], 2)], offsets, layer)
    face, coordinates = cubes.project(coordinates if machine else cubes.on_unit_cube(coordinates))
    return Point(coordinates, offsets, layer, face)


def _sample(fetch: Fetch, point: Point, level: Lanes) -> None:
    sample_texture(
        *fetch, point.saved(), on_stack(level.spread()), axes=len(point.coordinates), on_cube=point.face is not None
    )


_TEX = "machine?.geometry.vector.type.ctype d:type[]|p:pred <- [a:u64], c:ctype[]"
_TAIL = "e:s32[]?, f:f32?"
_texture = Family(
    Trait.TEXTURE, access="load", geometry=" ".join(AXES), vector="v2 v4", type="u32 s32 f32 f16 f16x2", ctype="f32"
)


@_texture(f"tex.base?.{_TEX}, {_TAIL}")
@_texture(f"tex.level.{_TEX}, lod:f32, {_TAIL}")
def sample(
    warp: WarpContext,
    a: Lanes,
    c: list[Lanes],
    lod: Lanes | None,
    e: list[Lanes] | None,
    geometry: str,
    type: Type,
    machine: bool,
) -> Answer:
    results, point = _Results(), _point(geometry, c, _offsets(e, geometry, machine, 4), machine)
    for fetch in results.each_fetch(warp, a, layout_of(geometry)):
        _sample(fetch, point, constant(BASE_LEVEL, F32) if lod is None else lod)
    return results.as_type(type, machine)


@_texture(f"tex.grad.{_TEX}, along_x:f32[], along_y:f32[], {_TAIL}")
def sample_with_gradients(
    warp: WarpContext,
    a: Lanes,
    c: list[Lanes],
    along_x: list[Lanes],
    along_y: list[Lanes],
    e: list[Lanes] | None,
    geometry: str,
    type: Type,
    machine: bool,
) -> Answer:
    results, point = _Results(), _point(geometry, c, _offsets(e, geometry, machine, 4), machine)
    if min(len(along_x), len(along_y)) < AXES[geometry]:
        raise UnsupportedError(f"a gradient of a {geometry} texture has {AXES[geometry]} components")
    sides = [(side[: AXES[geometry]], constant(0, PRED)) for side in (along_x, along_y)]
    if point.face is not None:
        direction = [each.as_type(F32) for each in split_coordinates(geometry, c)[1]]
        sides = [cubes.gradient_on_face(point.face, direction, side) for side, _ in sides]
    (along_x, x_folds), (along_y, y_folds) = sides
    for fetch in results.each_fetch(warp, a, layout_of(geometry)):
        image = fetch.image
        warp.refuse(Misuse.ANISOTROPIC, where(image.descriptor.anisotropy > 1, image.lanes, 0))
        _sample(fetch, point, level_of_gradients(image.descriptor, along_x, along_y, x_folds | y_folds))
    return results.as_type(type, machine)


@_texture(f"tex.base?.{_TEX}, {_TAIL}", geometry="1d 2d 3d a1d a2d 2dms a2dms", ctype="s32")
@_texture(f"tex.level.{_TEX}, lod:s32, {_TAIL}", geometry="1d 2d 3d a1d a2d", ctype="s32")
def fetch_by_index(
    warp: WarpContext,
    a: Lanes,
    c: list[Lanes],
    lod: Lanes | None,
    e: list[Lanes] | None,
    geometry: str,
    type: Type,
    machine: bool,
) -> Answer:
    """The sampler plays no part. Outside the image are zeros, but a fetch that names its level is clamped."""
    has_sample = constant(1, PRED)
    if geometry.endswith("ms"):  # every texture that CUDA can make has one sample
        geometry, has_sample, c = geometry.removesuffix("ms"), c[0] == 0, c[1:]
    results, layouts = _Results(), (Layout.BUFFER, Layout.LINES) if geometry == "1d" else (layout_of(geometry),)
    (layer, indices), offsets = split_coordinates(geometry, c), _offsets(e, geometry, machine, 4)
    number = constant(0, U32) if lod is None else lod.unsigned
    for fetch in results.each_fetch(warp, a, *layouts):
        image = fetch.image
        level, takes_offsets = image.level(number), image.descriptor.layout != Layout.BUFFER
        place = [where(takes_offsets, index + offset, index) for index, offset in zip(indices, offsets, strict=True)]
        place[2] += minimum(layer, LAST_LAYER)
        if lod is not None:
            place = [clamp(each, 0, size - 1) for each, size in zip(place, level.extent, strict=True)]
        texel = image.offset(level, *place)
        exists = (texel != OUTSIDE) & (number < image.descriptor.level_count) & has_sample
        unmapped = image.lanes & ballot(exists & (texel >= fetch.size))
        blamed = fetch.start + texel.lane(trailing_zeros(unmapped))
        warp.leave(Event.FAULT, FaultKind.ILLEGAL_ADDRESS, blamed, image.descriptor.texel_bytes, lanes=unmapped)
        fetch.read(texel, exists)
    return results.as_type(type, machine)


@_texture(f"tld4.component.{_TEX}, {_TAIL}", component=" ".join(COMPONENTS), geometry="2d a2d cube acube")
def gather(
    warp: WarpContext,
    a: Lanes,
    c: list[Lanes],
    e: list[Lanes] | None,
    component: str,
    geometry: str,
    type: Type,
    machine: bool,
) -> Answer:
    results, point = _Results(), _point(geometry, c, _offsets(e, geometry, machine, 6), machine)
    channel = constant(COMPONENTS.index(component), U32)
    for fetch in results.each_fetch(warp, a, layout_of(geometry)):
        with when(fetch.image.descriptor.channel_count > channel):
            gather_texture(*fetch, point.saved(), channel, on_cube=point.face is not None)
    return results.as_type(type, machine)


_query = Family(access="load", axis="width height depth", type="b32")


@_query("suq.axis.type d <- [a:u64]")
@_query("txq.axis.type d <- [a:u64]", Trait.TEXTURE)
@_query("txq.level.axis.type d <- [a:u64], lod:u32", Trait.TEXTURE)
def query_size(warp: WarpContext, a: Lanes, lod: Lanes | None, axis: str) -> Lanes:
    index, level = ("width", "height", "depth").index(axis), constant(0, U32) if lod is None else lod
    result = Variable(constant(0, U32).spread())
    for image in each_image(warp, a, TEXTURE_TAG, SURFACE_TAG):
        descriptor = image.descriptor
        size = descriptor.reported_extent[index]
        size = where(descriptor.axes > index, halved(size, level), size)
        image.answer(result, where(level < descriptor.level_count, size, 0))
    return result.value


_KIND_BITS = {"texref": 61, "samplerref": 62, "surfref": 63}


@instruction("istypep.kind p:pred <- a:u64", kind=" ".join(_KIND_BITS))
def is_reference(a: Lanes, kind: str) -> Lanes:
    """A reference has a bit for its kind. The handle of an object has none."""
    return a >> _KIND_BITS[kind] & 1 != 0
