"""Bitwise logic, shifts and byte permutation."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import intrinsic, minimum
from warploom.isa.lanes.types import BITS, INTEGERS
from warploom.isa.lanes.values import Lanes, where
from warploom.isa.traits import Trait

LOGICAL = f"pred {BITS}"
# The byte selectors that each mode of prmt stands for, by the low two bits of c.
PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("and.type d <- a, b", type=LOGICAL)
def both(a: Lanes, b: Lanes) -> Lanes:
    return a & b


@instruction("or.type d <- a, b", type=LOGICAL)
def either(a: Lanes, b: Lanes) -> Lanes:
    return a | b


@instruction("xor.type d <- a, b", type=LOGICAL)
def one_but_not_both(a: Lanes, b: Lanes) -> Lanes:
    return a ^ b


@instruction("not.type d <- a", type=LOGICAL)
def invert(a: Lanes) -> Lanes:
    return ~a


@instruction("cnot.type d <- a", type=BITS)
def is_zero(a: Lanes) -> Lanes:
    return (a == 0).to(a.type)


def combined(condition: Lanes, combine: str | None, c: Lanes | None) -> Lanes:
    """Applies the optional .and, .or or .xor of an instruction that sets a predicate."""
    if combine is None or c is None:
        return condition
    return {"and": both, "or": either, "xor": one_but_not_both}[combine](condition, c)


def blend(mask: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """The bits of `chosen` where `mask` has ones."""
    return other ^ (chosen ^ other) & mask


@instruction("lop3.type d <- a, b, c, table", type="b32")
def look_up_bits(a: Lanes, b: Lanes, c: Lanes, table: Lanes) -> Lanes:
    """Each bit of the result is bit 4a + 2b + c of the table."""
    entries = [table.signed << 31 - index >> 31 for index in range(8)]
    for chooser in (c, b, a):
        entries = [blend(chooser, one, zero) for zero, one in zip(entries[::2], entries[1::2], strict=True)]
    return entries[0].as_type(a.type)


@instruction("lop3.combine.type d|p:pred <- a, b, c, table, q:pred", combine="and or", type="b32")
def look_up_bits_and_test(a: Lanes, b: Lanes, c: Lanes, table: Lanes, q: Lanes, combine: str) -> tuple[Lanes, Lanes]:
    result = look_up_bits(a, b, c, table)
    return result, combined(result != 0, combine, q)


@instruction("shl.type d <- a, b:u32", type=BITS)
def shift_left(a: Lanes, b: Lanes) -> Lanes:
    return a << b


@instruction("shr.type d <- a, b:u32", type=f"{BITS} {INTEGERS}")
def shift_right(a: Lanes, b: Lanes) -> Lanes:
    return a >> b


def limited(amount: Lanes, mode: str) -> Lanes:
    """A count of bits in a word, under .clamp or .wrap."""
    return minimum(amount, 32) if mode == "clamp" else amount & 31


@instruction("shf.direction.mode.type d <- a, b, c:u32", direction="l r", mode="clamp wrap", type="b32")
def funnel_shift(a: Lanes, b: Lanes, c: Lanes, direction: str, mode: str) -> Lanes:
    shifted = intrinsic(f"fsh{direction}", b, a, c)
    return shifted if mode == "wrap" else where(c >= 32, a if direction == "l" else b, shifted)


@instruction("prmt.type.mode? d <- a, b, c", Trait.PASSES_BITS, type="b32", mode=" ".join(PERMUTE_MODES))
def permute_bytes(a: Lanes, b: Lanes, c: Lanes, mode: str | None) -> Lanes:
    """Each nibble of c picks one of the eight bytes. Its top bit asks for that byte's sign instead."""
    if mode:
        first, second, third, fourth = PERMUTE_MODES[mode]
        c = where(c & 2 == 0, where(c & 1 == 0, first, second), where(c & 1 == 0, third, fourth))

    def picked(nibble: Lanes) -> Lanes:
        on_top = where(nibble & 4 == 0, a, b) << (~nibble & 3) * 8
        return (on_top.signed >> where(nibble & 8 == 0, 24, 31)).unsigned & 0xFF

    return picked(c) | picked(c >> 4) << 8 | picked(c >> 8) << 16 | picked(c >> 12) << 24
