"""Floating-point steps that ptxas builds PTX's operations from, and fusions of them."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.types import F32, F64, S32, U32, Type
from warploom.isa.lanes.values import Lanes, join, where
from warploom.isa.semantics.arithmetic import convert, floating
from warploom.isa.semantics.arithmetic.formats import flushed, in_unit_interval, not_a_number, with_hardware_nan
from warploom.isa.semantics.arithmetic.narrowing import narrowed


@instruction("fchk.type slow:pred <- a, b", type="f32")
def needs_slow_division(a: Lanes, b: Lanes) -> Lanes:
    """Whether a step of the short sequence for a / b might leave the normal range. The limits are an H100's."""
    top, bottom = ((each.unsigned >> 23 & 0xFF).signed for each in (a, b))
    return (top < 25) | (top > 254) | (bottom < 2) | (bottom > 251) | (top - bottom < -124) | (top - bottom > 126)


@instruction("mul.scaled.rounding.ftz?.sat?.type d <- a, b, scale", rounding=floating.ROUNDINGS, type="f32")
def multiply_and_scale(a: Lanes, b: Lanes, scale: Lanes, rounding: str, ftz: bool, sat: bool) -> Lanes:
    """The scale is a power of two, and the whole product is rounded once."""
    exact = flushed(a, ftz).to(F64) * flushed(b, ftz).to(F64) * scale.to(F64)
    result = flushed(narrowed(exact, F32, rounding), ftz)
    return in_unit_interval(result) if sat else with_hardware_nan(result)


@instruction("add.sat?.f32.type d:f32 <- a, b", type="f16")
def add_halves_into_single(a: Lanes, b: Lanes, sat: bool) -> Lanes:
    return floating.add(a.to(F32), b.to(F32), "rn", False, sat)


@convert.conversion(
    "cvt.nan_to_top.rounding.ftz?.dtype.type d:dtype <- a",
    rounding=convert.WHOLE_ROUNDINGS,
    dtype=convert.WHOLE,
    type=convert.REALS,
)
def float_to_integer_marking_nan(a: Lanes, dtype: Type, rounding: str, ftz: bool) -> Lanes:
    return where(not_a_number(a), 1 << dtype.bits - 1, convert.float_to_integer(a, dtype, rounding, ftz))


@convert.conversion(
    "cvt.pack.rounding.relu?.field.type d:u32 <- a, b, c:u32", rounding="rni rzi", field="u8 s8", type="f32"
)
def round_and_pack(a: Lanes, b: Lanes, c: Lanes, rounding: str, relu: bool, field: Type) -> Lanes:
    wholes = [convert.float_to_integer(each, S32, rounding, False) for each in (a, b)]
    upper, lower = (where(each < 0, 0, each) if relu else each for each in wholes)
    return convert.saturate_and_pack(upper, lower, c, field)


@convert.conversion(
    "cvt.rn.relu?.satfinite.dtype.type.merge d:u32 <- a, b?, c:u16", dtype=convert.BYTE_PAIRS, type="f32 f16x2"
)
def to_byte_floats_and_merge(a: Lanes, b: Lanes | None, c: Lanes, dtype: Type, relu: bool) -> Lanes:
    """The low half of c becomes the upper half of the result."""
    if b is None:
        return join([convert.halves_to_byte_floats(a, dtype, relu), c], U32)
    return join([convert.singles_to_pair(a, b, dtype, "rn", relu, satfinite=True), c], U32)
