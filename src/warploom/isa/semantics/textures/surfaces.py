"""The surface instructions. Those with `.b` count x in bytes and move raw bits; with `.p` they count texels."""

from functools import partial

from warploom.errors import FaultKind
from warploom.isa.lanes.control import Variable, counted, when
from warploom.isa.lanes.functions import ballot, clamp, intrinsic, is_nan, minimum, trailing_zeros
from warploom.isa.lanes.memory import View
from warploom.isa.lanes.rows import Rows
from warploom.isa.lanes.types import F16, F32, F64, PRED, S32, U8, U16, U32, U64, Type
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.arithmetic.narrowing import narrowed
from warploom.isa.semantics.atomics import updated
from warploom.isa.semantics.families import Family
from warploom.isa.semantics.memory import element_count
from warploom.isa.semantics.textures.coordinates import floor
from warploom.isa.semantics.textures.geometry import AXES, LAST_LAYER, split_coordinates
from warploom.isa.semantics.textures.images import Image, each_image, is_among
from warploom.isa.state.misuse import Misuse
from warploom.isa.state.records import Event
from warploom.isa.state.textures import SURFACE_TAG, Encoding, Layout
from warploom.isa.warp.address import Address
from warploom.isa.warp.context import WarpContext


def _locate(warp: WarpContext, image: Image, geometry: str, c: list[Lanes], boundary: str, size: int | None) -> Address:
    """The address in each lane that is inside the surface. Without a `size` in bytes, x counts texels."""
    layer, (x, y, z) = split_coordinates(geometry, c)
    descriptor, level = image.descriptor, image.level(constant(0, U32))
    step = descriptor.texel_bytes
    if size:
        misaligned = image.lanes & ballot(x & size - 1 != 0)
        blamed = descriptor.start + x.lane(trailing_zeros(misaligned)).to(U64)
        warp.leave(Event.FAULT, FaultKind.MISALIGNED_ADDRESS, blamed, size, lanes=misaligned)
        columns = (level.extent[0] * step).unsigned // size
        level, x = level._replace(extent=[columns.signed, *level.extent[1:]]), x >> size.bit_length() - 1
        step = constant(size, U32)
    place = [x, y, z + where(descriptor.layout == Layout.VOLUME, 0, minimum(layer, LAST_LAYER))]
    if boundary == "clamp":
        place = [clamp(index, 0, count - 1) for index, count in zip(place, level.extent, strict=True)]
    layouts = {1: [Layout.LINES], 2: [Layout.FLAT, Layout.VOLUME, Layout.CUBE], 3: [Layout.VOLUME]}[AXES[geometry]]
    inside = image.lanes & ballot(level.holds(*place) & is_among(descriptor.layout, layouts))
    if boundary == "trap":
        warp.refuse(Misuse.OUTSIDE_SURFACE, image.lanes & ~inside)
    return Address(warp, "global", level.row(*place[1:]) + (place[0] * step).to(U64) + descriptor.start, inside)


_surface = Family(geometry="1d 2d 3d a1d a2d", boundary="trap clamp zero", vector="v2 v4", type="b8 b16 b32 b64")


@_surface(
    "suld.b.geometry.cache?.vector?.type.boundary d:type[] <- [a:u64], c:s32[]", access="load", cache="ca cg cs cv"
)
def load_bytes(
    warp: WarpContext, a: Lanes, c: list[Lanes], geometry: str, boundary: str, type: Type, vector: str | None
) -> list[Lanes]:
    results = [Variable(constant(0, type).spread()) for _ in range(element_count(vector))]
    for image in each_image(warp, a, SURFACE_TAG):
        place = _locate(warp, image, geometry, c, boundary, type.size * len(results))
        for result, value in zip(results, place.load(type, len(results)), strict=True):
            image._replace(lanes=place.lanes).answer(result, value)
    return [result.value for result in results]


_STORE = "geometry.cache?.vector?.type.boundary <- [a:u64], c:s32[], values:type[]"


@_surface(f"sust.b.{_STORE}", access="store", cache="wb cg cs wt")
def store_bytes(
    warp: WarpContext, a: Lanes, c: list[Lanes], values: list[Lanes], geometry: str, boundary: str, type: Type
) -> None:
    for image in each_image(warp, a, SURFACE_TAG):
        _locate(warp, image, geometry, c, boundary, type.size * len(values)).store(values)


def _encoded(channel: View, value: Lanes) -> Lanes:
    """Integers saturate, halves are cut short, and fractions keep four more bits until they are rounded."""
    is_signed = is_among(channel.encoding, (Encoding.SIGNED, Encoding.SIGNED_FRACTION))
    highest, number = constant(-1, U32) >> 32 - channel.bits + is_signed.to(U32), value.as_type(F32)
    integer = where(is_signed, clamp(value.signed, ~highest, highest), minimum(value.unsigned, highest))
    half = where(is_nan(number), value >> 31 << 15 | value >> 13 & 0x7FFF, narrowed(number, F16, "rz").unsigned.to(U32))
    bounded, steps = clamp(where(is_nan(number), 0, number), -is_signed.to(F32), 1), (highest.to(F64) + 1) * 16
    magnitude = intrinsic("ceil", floor(abs(bounded).to(F64) * steps) / steps * highest.to(F64) - 0.5).to(S32)
    is_fraction = is_among(channel.encoding, (Encoding.UNSIGNED_FRACTION, Encoding.SIGNED_FRACTION))
    encoded = where(is_fraction, where(bounded < 0, -magnitude, magnitude), integer)
    return where((channel.encoding == Encoding.FLOAT) & (channel.bits == 16), half, encoded)


@_surface(f"sust.p.{_STORE}", access="store", cache="wb cg cs wt", type="b32")
def store_texel(warp: WarpContext, a: Lanes, c: list[Lanes], values: list[Lanes], geometry: str, boundary: str) -> None:
    """Channels that are not given become zero."""
    rows = Rows.holding([value.unsigned for value in (*values, *[constant(0, U32).spread()] * 3)[:4]])
    for image in each_image(warp, a, SURFACE_TAG):
        warp.refuse(Misuse.PACKED_SURFACE, where(image.descriptor.channels[0].bits % 8 != 0, image.lanes, 0))
        place = _locate(warp, image, geometry, c, boundary, None)
        for number in counted(minimum(image.descriptor.channel_count, 4)):
            channel = image.descriptor.channels[number]
            value = _encoded(channel, rows[number])
            for type in (U8, U16, U32):
                with when(channel.bits == type.bits):
                    (place + channel.position // 8).store([value.to(type)])


_REDUCE = "operation.geometry.type.boundary <- [a:u64], c:s32[], value"
_REDUCTIONS = "add min max and or"


@_surface(f"sured.b.{_REDUCE}", type="u32 s32 b32 u64 s64", access="atomic", operation=_REDUCTIONS)
@_surface(f"sured.p.{_REDUCE}", type="b32 b64", access="atomic", operation=_REDUCTIONS)
def reduce_into(
    warp: WarpContext,
    a: Lanes,
    c: list[Lanes],
    value: Lanes,
    operation: str,
    geometry: str,
    boundary: str,
    type: Type,
    p: bool,
) -> None:
    """With `.p`, the surface's format says whether values are signed."""
    for image in each_image(warp, a, SURFACE_TAG):
        place = _locate(warp, image, geometry, c, boundary, None if p else type.size)
        is_signed = image.descriptor.channels[0].encoding == Encoding.SIGNED if p else constant(type.is_signed, PRED)
        for kind, condition in ((type.signed, is_signed), (type.unsigned, ~is_signed)):
            with when(condition):
                place.update(kind, partial(updated, operation, False), [value.as_type(kind)])
