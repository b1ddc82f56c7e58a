"""Comparison and selection."""

import operator

from warploom.isa.definitions import instruction
from warploom.isa.lanes.types import BITS, FLOATS, INTEGERS, TYPES, Type
from warploom.isa.lanes.values import Lanes, constant, join, split, where
from warploom.isa.semantics.arithmetic.formats import encoding, flushed, widened
from warploom.isa.semantics.arithmetic.half import HALVES
from warploom.isa.semantics.arithmetic.logic import combined
from warploom.isa.semantics.families import Family
from warploom.isa.traits import Trait

SCALARS = f"{BITS} {INTEGERS} {FLOATS}"
ORDERINGS = "eq ne lt le gt ge"
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}
RELATIONS = " ".join((ORDERINGS, "nan", *_UNSIGNED, *_OPPOSITES))
COMBINATIONS = "and or xor"
COMPARABLE = f"{SCALARS} {HALVES}"
comparison = Family(relation=RELATIONS, combine=COMBINATIONS, type=COMPARABLE)


def holds(relation: str, a: Lanes, b: Lanes, ftz: bool = False) -> Lanes:
    if relation in _UNSIGNED:
        return holds(_UNSIGNED[relation], a.unsigned, b.unsigned)
    if relation in _OPPOSITES:
        return ~holds(_OPPOSITES[relation], a, b, ftz)
    if a.type.is_float:
        a, b = widened(flushed(a, ftz)), widened(flushed(b, ftz))
    if relation == "nan":
        return (a != a) | (b != b)
    if relation == "ne" and a.type.is_float:
        return (a < b) | (a > b)
    result: Lanes = getattr(operator, relation)(a, b)
    return result


def holds_for_each(relation: str, a: Lanes, b: Lanes, ftz: bool) -> list[Lanes]:
    """One answer, or two for a packed type."""
    pairs = zip(split(a, a.type.element), split(b, a.type.element), strict=True)
    return [holds(relation, x, y, ftz) for x, y in pairs]


@comparison("setp.relation.combine.ftz?.type p:pred|q:pred <- a, b, c:pred", Trait.COMPARE, any_nan=True)
@comparison("setp.relation.ftz?.type p:pred|q:pred <- a, b", Trait.COMPARE, any_nan=True)
def set_predicates(
    a: Lanes, b: Lanes, c: Lanes | None, relation: str, combine: str | None, ftz: bool
) -> tuple[Lanes, Lanes]:
    """The second predicate is the first one's opposite, or the answer for the upper halves."""
    first, *upper = holds_for_each(relation, a, b, ftz)
    return combined(first, combine, c), combined(upper[0] if upper else ~first, combine, c)


_ANSWERS = f"u16 s16 u32 s32 f32 {HALVES}"


@comparison("set.relation.combine.ftz?.dtype.type d:dtype <- a, b, c:pred", dtype=_ANSWERS)
@comparison("set.relation.ftz?.dtype.type d:dtype <- a, b", dtype=_ANSWERS)
def set_value(a: Lanes, b: Lanes, c: Lanes | None, relation: str, combine: str | None, ftz: bool, dtype: Type) -> Lanes:
    """True is 1.0 in a float, and all ones in an integer."""
    answers = holds_for_each(relation, a, b, ftz)
    true = constant(encoding(dtype.element).one if dtype.is_float else -1, TYPES[f"u{dtype.bits // len(answers)}"])
    return join([where(combined(answer, combine, c), true, 0) for answer in answers])


@instruction("selp.type d <- a, b, c:pred", Trait.PASSES_BITS, type=SCALARS)
def select(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return where(c, a, b)


@instruction("slct.ftz?.type.ctype d <- a, b, c:ctype", type=SCALARS, ctype="s32 f32")
def select_by_sign(a: Lanes, b: Lanes, c: Lanes, ftz: bool) -> Lanes:
    return where(flushed(c, ftz) >= 0, a, b)
