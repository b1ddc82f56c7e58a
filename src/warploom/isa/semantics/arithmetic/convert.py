"""Conversions between types."""

from warploom.isa.lanes.functions import clamp, intrinsic, minimum
from warploom.isa.lanes.rounding import rounded_to
from warploom.isa.lanes.types import BF16, F16, F32, F64, INTEGERS, TYPES, U16, U32, U64, Type
from warploom.isa.lanes.values import Lanes, constant, join, split, where
from warploom.isa.semantics.arithmetic.floating import ROUNDINGS
from warploom.isa.semantics.arithmetic.formats import (
    encoding,
    flushed,
    from_bits,
    in_unit_interval,
    magnitude,
    not_a_number,
    not_negative,
    sign_bit,
    widened,
    with_hardware_nan,
)
from warploom.isa.semantics.arithmetic.integer import saturated
from warploom.isa.semantics.arithmetic.narrowing import narrowed, rounds_away, shifted_out, sum_to_odd
from warploom.isa.semantics.families import Family
from warploom.isa.traits import Trait

WHOLE = f"u8 s8 {INTEGERS}"
REALS = "f16 bf16 f32 f64"
BYTE_PAIRS = "e4m3x2 e5m2x2"
_TO_WHOLE = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
WHOLE_ROUNDINGS = " ".join(_TO_WHOLE)
TF32_UNIT = 1 << 13
conversion = Family(Trait.PASSES_BITS)


@conversion("cvt.sat?.dtype.type d:dtype <- a", dtype=WHOLE, type=WHOLE)
def integer_to_integer(a: Lanes, dtype: Type, sat: bool) -> Lanes:
    return saturated(a, dtype) if sat else a.to(dtype)


@conversion("cvt.rounding.ftz?.sat?.dtype.type d:dtype <- a", rounding=ROUNDINGS, dtype=REALS, type=WHOLE)
def integer_to_float(a: Lanes, dtype: Type, rounding: str, sat: bool) -> Lanes:
    if dtype.is_native_float:
        result = rounded_to(a, dtype, rounding)
    elif a.type.bits < 64:
        result = narrowed(a.to(F32 if dtype == F16 else F64), dtype, rounding)
    else:
        result = narrowed(sum_to_odd((a & ~U32.highest).to(F64), a.to(U32).to(F64)), dtype, rounding)
    return in_unit_interval(result) if sat else result


def whole(value: Lanes, rounding: str) -> Lanes:
    return intrinsic(_TO_WHOLE[rounding], widened(value))


@conversion("cvt.rounding.ftz?.sat?.dtype.type d:dtype <- a", rounding=WHOLE_ROUNDINGS, dtype=WHOLE, type=REALS)
def float_to_integer(a: Lanes, dtype: Type, rounding: str, ftz: bool) -> Lanes:
    """Always saturates. NaN gives zero, or only the top bit if either type has 64 bits."""
    result = whole(flushed(a, ftz), rounding).to(dtype)
    return where(not_a_number(a), 1 << dtype.bits - 1, result) if 64 in (a.type.bits, dtype.bits) else result


def payload_of(nan: Lanes, type: Type) -> Lanes:
    """The quiet NaN of another format that has this one's sign and leading fraction bits."""
    source, target = encoding(nan.type), encoding(type)
    bits = nan.unsigned.to(U64) << 64 - nan.type.bits
    fraction = bits << nan.type.bits - source.fraction_bits >> 64 - target.fraction_bits
    sign = bits >> 63 << type.bits - 1
    return (sign | fraction | target.infinity | target.quiet).to(type.unsigned).as_type(type)


@conversion("cvt.rounding.ftz?.sat?.dtype.type d:dtype <- a", rounding=WHOLE_ROUNDINGS, dtype=REALS, type=REALS)
@conversion("cvt.rounding?.ftz?.sat?.dtype.type d:dtype <- a", rounding=ROUNDINGS, dtype=REALS, type=REALS)
def float_to_float(a: Lanes, type: Type, dtype: Type, rounding: str | None, ftz: bool, sat: bool) -> Lanes:
    """.ftz applies to the f32 side, but not on the way to f16. Only conversions with f64 keep a NaN's payload."""
    is_move = (type == dtype and type.is_native_float and not rounding) or (type, dtype) == (BF16, F32)
    if is_move and not (ftz or sat):
        return a.to(dtype)
    if ftz and type == F32 and dtype != F16:
        a = with_hardware_nan(flushed(a))
    value = whole(a, rounding) if rounding in _TO_WHOLE else widened(a)
    if dtype.bits < value.type.bits:
        result = narrowed(value, dtype, "rn" if rounding in _TO_WHOLE else rounding)
    else:
        result = value.to(dtype)
    result = flushed(result, ftz and dtype == F32)
    if sat:
        return in_unit_interval(result)
    return where(not_a_number(a), payload_of(a, dtype), result) if F64 in (type, dtype) else with_hardware_nan(result)


@conversion("cvt.rounding.relu?.satfinite?.dtype.type d:dtype <- a", rounding="rn rz", dtype="f16 bf16", type="f32")
def single_to_narrow(a: Lanes, dtype: Type, rounding: str, relu: bool, satfinite: bool) -> Lanes:
    result = narrowed(a, dtype, rounding)
    if satfinite:
        result = (sign_bit(result) | minimum(magnitude(result), encoding(dtype).largest)).as_type(dtype)
    result = where(result.signed < 0, from_bits(0, dtype), result) if relu else result
    return where(not_a_number(a), from_bits(encoding(dtype).nan, dtype), result)


@conversion(
    "cvt.rounding.relu?.satfinite?.dtype.type d:dtype <- a, b",
    rounding="rn rz",
    dtype=f"f16x2 bf16x2 {BYTE_PAIRS}",
    type="f32",
)
def singles_to_pair(a: Lanes, b: Lanes, dtype: Type, rounding: str, relu: bool, satfinite: bool) -> Lanes:
    return join([single_to_narrow(each, dtype.element, rounding, relu, satfinite) for each in (b, a)], dtype)


@conversion("cvt.rn.relu?.satfinite.dtype.type d:dtype <- a", dtype=BYTE_PAIRS, type="f16x2")
def halves_to_byte_floats(a: Lanes, dtype: Type, relu: bool) -> Lanes:
    low, high = (half.to(F32) for half in split(a, F16))
    return singles_to_pair(high, low, dtype, "rn", relu, satfinite=True)


def byte_float_to_half(value: Lanes) -> Lanes:
    if value.type == TYPES["e5m2"]:
        return with_hardware_nan((value.unsigned.to(U16) << 8).as_type(F16))
    # With its fields where f16 has them, the value is too small by the difference between the biases.
    scaled = (sign_bit(value).to(U16) << 8 | magnitude(value).to(U16) << 7).as_type(F16)
    result = narrowed(scaled.to(F32) * 256, F16)
    return where(magnitude(value) == encoding(value.type).nan, from_bits(encoding(F16).nan, F16), result)


@conversion("cvt.rn.relu?.dtype.type d:dtype <- a", dtype="f16x2", type=BYTE_PAIRS)
def byte_floats_to_halves(a: Lanes, type: Type, dtype: Type, relu: bool) -> Lanes:
    halves = [byte_float_to_half(each) for each in split(a, type.element)]
    return join([not_negative(half) if relu else half for half in halves], dtype)


@conversion("cvt.rounding.relu?.satfinite?.tf32.type d:b32 <- a", rounding="rn rz", type="f32")
def single_to_tf32(a: Lanes, rounding: str, relu: bool, satfinite: bool) -> Lanes:
    size = shifted_out(magnitude(a), constant(13, U32), rounding, rounds_away(a, rounding)) * TF32_UNIT
    size = minimum(size, encoding(F32).infinity - TF32_UNIT) if satfinite else size
    result = where(a.signed < 0, 0 if relu else size | sign_bit(a), size)
    return where(not_a_number(a), encoding(F32).nan & -TF32_UNIT, result)


@conversion("cvt.rna.satfinite?.tf32.type d:b32 <- a", type="f32")
def single_to_tf32_ties_away(a: Lanes, satfinite: bool) -> Lanes:
    """ptxas does this on the bits, so a NaN is cut short and even "saturated" like an infinity."""
    infinity = encoding(F32).infinity
    result = where(magnitude(a) < infinity, a.unsigned + TF32_UNIT // 2, a.unsigned) & -TF32_UNIT
    return where(result & infinity == infinity, result - TF32_UNIT, result) if satfinite else result


@conversion("cvt.pack.sat.field.s32.b32 d:u32 <- a:s32, b:s32, c:u32", field="u2 s2 u4 s4 u8 s8")
@conversion("cvt.pack.sat.field.s32 d:u32 <- a:s32, b:s32", field="u16 s16")
def saturate_and_pack(a: Lanes, b: Lanes, c: Lanes | None, field: Type | str) -> Lanes:
    bits = int(str(field)[1:])
    lowest, mask = -(1 << bits - 1) if str(field)[0] == "s" else 0, (1 << bits) - 1
    upper, lower = (clamp(each, lowest, lowest + mask) & mask for each in (a, b))
    packed = upper << bits | lower
    return packed if c is None else c << 2 * bits | packed
