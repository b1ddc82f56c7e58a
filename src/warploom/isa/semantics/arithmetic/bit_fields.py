"""Counting, finding, extracting and inserting bits."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import count_bits, intrinsic, leading_zeros, minimum
from warploom.isa.lanes.types import S32, U32, Type
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.arithmetic.logic import blend, limited

BIT_STRINGS = "b32 b64"
NUMBERS = "u32 u64 s32 s64"
NOT_FOUND = 0xFFFF_FFFF


def low_ones(count: Lanes, type: Type) -> Lanes:
    return ~(constant(-1, type) << count)


@instruction("popc.type d:u32 <- a", type=BIT_STRINGS)
def count_ones(a: Lanes) -> Lanes:
    return count_bits(a)


@instruction("clz.type d:u32 <- a", type=BIT_STRINGS)
def count_leading_zeros(a: Lanes) -> Lanes:
    return leading_zeros(a)


@instruction("brev.type d <- a", type=BIT_STRINGS)
def reverse_bits(a: Lanes) -> Lanes:
    return intrinsic("bitreverse", a)


@instruction("bfind.shiftamt?.type d:u32 <- a", type=NUMBERS)
def find_top_bit(a: Lanes, type: Type, shiftamt: bool) -> Lanes:
    """The highest bit that differs from the sign."""
    differing = where(a < 0, ~a, a)
    above = leading_zeros(differing).to(U32)
    return where(differing == 0, NOT_FOUND, above if shiftamt else type.bits - 1 - above)


@instruction("fns.type d <- mask, base:u32, offset:s32", type="b32")
def find_nth_set_bit(mask: Lanes, base: Lanes, offset: Lanes) -> Lanes:
    """Counts from bit `base`, upward or downward as `offset` is signed."""
    downward = offset < 0
    ahead = where(downward, reverse_bits(mask) >> 31 - base, mask >> base)
    wanted = abs(offset).unsigned
    distance = constant(0, U32)
    for step in (16, 8, 4, 2, 1):
        distance = where(count_bits(ahead & low_ones(distance + step, U32)) < wanted, distance + step, distance)
    found = where(offset == 0, ahead & 1 == 1, count_bits(ahead) >= wanted)
    position = where(found, where(downward, base - distance, base + distance), NOT_FOUND)
    return where(offset == S32.lowest, 0, position)


def field_bound(value: Lanes, type: Type) -> Lanes:
    """A position or a length. Only the 32-bit instructions ignore all but its low byte."""
    return minimum(value & 0xFF if type.bits == 32 else value, type.bits)


@instruction("bfe.type d <- a, position:u32, length:u32", type=NUMBERS)
def extract_field(a: Lanes, position: Lanes, length: Lanes, type: Type) -> Lanes:
    unused = type.bits - field_bound(length, type)
    return a >> field_bound(position, type) << unused >> unused


@instruction("bfi.type d <- a, b, position:u32, length:u32", type=BIT_STRINGS)
def insert_field(a: Lanes, b: Lanes, position: Lanes, length: Lanes, type: Type) -> Lanes:
    start = field_bound(position, type)
    return blend(low_ones(field_bound(length, type), type) << start, a << start, b)


@instruction("szext.mode.type d <- a, b:u32", mode="clamp wrap", type="u32 s32")
def extend_field(a: Lanes, b: Lanes, mode: str) -> Lanes:
    unused = 32 - limited(b, mode)
    return a << unused >> unused


@instruction("bmsk.mode.type d <- position:u32, length:u32", mode="clamp wrap", type="b32")
def field_mask(position: Lanes, length: Lanes, mode: str) -> Lanes:
    return low_ones(limited(length, mode), U32) << limited(position, mode)
