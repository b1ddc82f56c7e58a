"""Integer additions with three inputs, shifted inputs and carries, and comparisons that span words."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.types import U32, Type
from warploom.isa.lanes.values import Lanes, split, where
from warploom.isa.semantics.arithmetic.carry import sum_and_carry
from warploom.isa.semantics.arithmetic.compare import ORDERINGS, comparison, holds
from warploom.isa.semantics.arithmetic.integer import WORDS
from warploom.isa.semantics.arithmetic.logic import combined
from warploom.isa.traits import Trait


@instruction("add3.type d <- a, b, c", type="s32 s64")
def add_three(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a + b + c


@instruction("add3.carry.type d, once:pred, twice:pred <- a, b, c, x:pred, y:pred", type="u32 u64")
def add_three_with_carries(a: Lanes, b: Lanes, c: Lanes, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    partial, first = sum_and_carry(a, b, x)
    total, second = sum_and_carry(partial, c, y)
    return total, first | second, first & second


@instruction("mad.carry.lo.type d, out:pred <- a, b, c, carry:pred", type=WORDS)
def multiply_add_with_carry(a: Lanes, b: Lanes, c: Lanes, carry: Lanes) -> tuple[Lanes, Lanes]:
    return sum_and_carry(a * b, c, carry)


@instruction("mad.carry.wide.type d:wide, out:pred <- a, b, c:wide, carry:pred", type=WORDS)
@instruction("mad.carry.hi.type d, out:pred <- a, b, c:wide, carry:pred", type=WORDS)
def multiply_add_wide_with_carry(
    a: Lanes, b: Lanes, c: Lanes, carry: Lanes, type: Type, hi: bool
) -> tuple[Lanes, Lanes]:
    """Unlike PTX's mad.hi, the addend has 64 bits."""
    total, out = sum_and_carry(a.to(type.wide) * b.to(type.wide), c, carry)
    return split(total, U32)[1] if hi else total, out


@instruction(
    "lea.part.inverted?.type d, out:pred <- a, upper, shift, b, carry:pred",
    part="lo hi sx32",
    inverted="not",
    type="b32",
)
def shift_and_add(
    a: Lanes, upper: Lanes, shift: Lanes, b: Lanes, carry: Lanes, part: str, inverted: str | None
) -> tuple[Lanes, Lanes]:
    """Adds to b one word of {upper, a} << shift. With .sx32, the upper word is a's sign."""
    upper = (a.signed >> 31).as_type(a.type) if part == "sx32" else upper
    shifted = a << shift if part == "lo" else upper << shift | a >> 32 - shift
    return sum_and_carry(~shifted if inverted else shifted, b, carry)


@comparison(
    "setp.extended.relation.combine.type p:pred, q:pred <- a, b, c:pred, lower:pred",
    Trait.COMPARE,
    relation=ORDERINGS,
    type=WORDS,
)
def compare_upper_words(a: Lanes, b: Lanes, c: Lanes, lower: Lanes, relation: str, combine: str) -> tuple[Lanes, Lanes]:
    """Where the words are equal, the comparison of the lower ones decides."""
    result = where(a == b, lower, holds(relation, a, b))
    return combined(result, combine, c), combined(~result, combine, c)
