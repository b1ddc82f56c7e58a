"""Shifts of register pairs, and operations on predicates."""

from functools import reduce
from operator import or_

from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import ballot, lanes_in, minimum
from warploom.isa.lanes.types import U32, Type
from warploom.isa.lanes.values import Lanes, where
from warploom.isa.semantics.arithmetic.logic import look_up_bits


@instruction(
    "funnel.direction.mode.half.type d:u32 <- low:u32, high:u32, amount:u32",
    direction="l r",
    mode="clamp wrap",
    half="lo hi",
    type="u32 s32 u64 s64",
)
def shift_pair(low: Lanes, high: Lanes, amount: Lanes, direction: str, mode: str, half: str, type: Type) -> Lanes:
    """One word of {high, low}, shifted. The type limits the amount, and says whether the pair is signed."""
    amount = minimum(amount, type.bits) if mode == "clamp" else amount % type.bits
    if direction == "l":
        return low << amount if half == "lo" else high << amount | low >> 32 - amount | low << amount - 32
    top = high.signed if type.is_signed else high
    if half == "hi":
        return top >> amount
    return where(amount < 32, low >> amount | high << 32 - amount, top >> amount - 32)


@instruction("plop3.type p, q <- a, b, c, p_table:u32, q_table:u32", type="pred")
def look_up_predicates(a: Lanes, b: Lanes, c: Lanes, p_table: Lanes, q_table: Lanes) -> tuple[Lanes, ...]:
    masks = ballot(a), ballot(b), ballot(c)
    return tuple(lanes_in(look_up_bits(*masks, table.lane(0))) for table in (p_table, q_table))


@instruction("p2r.type d <- predicates:pred[], base, mask, position", type="b32")
def pack_predicates(predicates: list[Lanes], base: Lanes, mask: Lanes, position: Lanes) -> Lanes:
    """Puts the predicates into the byte at `position` of `base`, wherever `mask` has a one."""
    packed = reduce(or_, (predicate.to(U32) << index for index, predicate in enumerate(predicates)))
    chosen = (mask & 0xFF) << position
    return base & ~chosen | packed << position & chosen


@instruction("r2p.type predicates:pred[] <- a, position", type="b32")
def unpack_predicates(a: Lanes, position: Lanes) -> list[Lanes]:
    return [a >> position & 1 << index != 0 for index in range(7)]
