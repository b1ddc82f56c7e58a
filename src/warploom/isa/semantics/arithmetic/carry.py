"""Extended-precision arithmetic, chained through each thread's carry flag.

Subtraction adds the inverse, as the hardware does, so the flag is set when nothing was borrowed.
"""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import lanes_in
from warploom.isa.lanes.types import INTEGERS, PRED
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.arithmetic.integer import multiply
from warploom.isa.warp.context import WarpContext

CHAINED = "u32 s32 u64 s64"


def carry_flag(warp: WarpContext) -> Lanes:
    return lanes_in(warp.state.carry)


def sum_and_carry(a: Lanes, b: Lanes, carry: Lanes) -> tuple[Lanes, Lanes]:
    total = a.unsigned + b + carry.to(a.type.unsigned)
    return total, where(carry, total <= a, total < a)


def chained_sum(warp: WarpContext, a: Lanes, b: Lanes, carry_in: Lanes, sets_flag: bool) -> Lanes:
    total, carry_out = sum_and_carry(a, b, carry_in)
    if sets_flag:
        warp.state.carry = warp.state.carry & ~warp.lanes | warp.where(carry_out)
    return total


@instruction("add.cc.type d <- a, b", type=CHAINED)
def start_adding(warp: WarpContext, a: Lanes, b: Lanes) -> Lanes:
    return chained_sum(warp, a, b, constant(False, PRED), sets_flag=True)


@instruction("addc.cc?.type d <- a, b", type=INTEGERS)
def add_with_carry(warp: WarpContext, a: Lanes, b: Lanes, cc: bool) -> Lanes:
    return chained_sum(warp, a, b, carry_flag(warp), cc)


@instruction("sub.cc.type d <- a, b", type=CHAINED)
def start_subtracting(warp: WarpContext, a: Lanes, b: Lanes) -> Lanes:
    return chained_sum(warp, a, ~b, constant(True, PRED), sets_flag=True)


@instruction("subc.cc?.type d <- a, b", type=INTEGERS)
def subtract_with_borrow(warp: WarpContext, a: Lanes, b: Lanes, cc: bool) -> Lanes:
    return add_with_carry(warp, a, ~b, cc)


@instruction("mad.part.cc.type d <- a, b, c", part="lo hi", type=CHAINED)
def start_multiply_adding(warp: WarpContext, a: Lanes, b: Lanes, c: Lanes, part: str) -> Lanes:
    return start_adding(warp, multiply(a, b, part), c)


@instruction("madc.part.cc?.type d <- a, b, c", part="lo hi", type=INTEGERS)
def multiply_add_with_carry(warp: WarpContext, a: Lanes, b: Lanes, c: Lanes, part: str, cc: bool) -> Lanes:
    """The manual has no 16-bit form. ptxas takes it, and multiplies as words."""
    word = a.type.wide if a.type.bits == 16 else a.type
    return add_with_carry(warp, multiply(a.to(word), b.to(word), part).to(a.type), c, cc)
