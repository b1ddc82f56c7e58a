"""Video instructions, on whole words or their parts.

Since Maxwell most are sequences that ptxas writes, and the scalar ones depart from the manual in several ways.
The definitions follow those sequences, because they are what a GPU runs.
"""

from collections.abc import Callable

from warploom.errors import UnsupportedError
from warploom.isa.lanes.functions import maximum, minimum
from warploom.isa.lanes.types import S32, S64, TYPES, U32, Type
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.arithmetic.compare import ORDERINGS, holds
from warploom.isa.semantics.arithmetic.integer import WORDS, fields, saturated
from warploom.isa.semantics.arithmetic.logic import blend, limited
from warploom.isa.semantics.families import Family

OPERATIONS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "vadd": lambda a, b: a + b,
    "vsub": lambda a, b: a - b,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": minimum,
    "vmax": maximum,
    "vavrg": lambda a, b: where(a + b < 0, a + b, a + b + 1) >> 1,
}
PARTS = {f"{letter}{index}": (bits, index) for letter, bits in (("b", 8), ("h", 16)) for index in range(32 // bits)}
SECOND_STEPS = "add min max"
video_operation = Family(dtype=WORDS, type=WORDS, btype=WORDS, relation=ORDERINGS, step=SECOND_STEPS)


def place_of(select: str) -> tuple[int, int]:
    """The size and the index of the part that a selector names."""
    if select and select not in PARTS:
        raise UnsupportedError(f"a scalar video instruction has no selector .{select}")
    return PARTS.get(select, (32, 0))


def part(word: Lanes, select: str) -> Lanes:
    bits, index = place_of(select)
    return fields(word, bits)[index].to(S64)


def as_signed_word(value: Lanes) -> Lanes:
    return value.to(S32).to(S64)


def with_field(word: Lanes, bits: int, index: int, value: Lanes) -> Lanes:
    return blend(constant((1 << bits) - 1 << bits * index, U32), value.to(U32) << bits * index, word)


def delivered(value: Lanes, c: Lanes | None, step: str | None, d_select: str) -> Lanes:
    """Merges a 64-bit value into c, or takes the second step with it."""
    if c is None:
        return value
    if d_select:
        return with_field(c, *place_of(d_select), value >> 16 if d_select == "h1" else value)
    wide = c.to(c.type.wide)
    return {None: value, "add": wide + value, "min": minimum(wide, value), "max": maximum(wide, value)}[step]


def scalar_arithmetic(opcode: str) -> None:
    @video_operation(f"{opcode}.dtype.type.btype.sat?.step? d:dtype <- a, b:btype, c:dtype?")
    def on_parts(
        a: Lanes,
        b: Lanes,
        c: Lanes | None,
        dtype: Type,
        sat: bool,
        step: str | None,
        a_select: str,
        b_select: str,
        d_select: str,
    ) -> Lanes:
        value = OPERATIONS[opcode](part(a, a_select), part(b, b_select))
        if sat and d_select:  # a negative value counts as huge
            value = minimum(value.unsigned, TYPES[f"{dtype.kind}{place_of(d_select)[0]}"].highest)
        elif sat:  # an unsigned result has no upper limit
            value = saturated(value, S32).to(S64) if dtype.is_signed else maximum(value, 0)
        return delivered(as_signed_word(value) if opcode in ("vadd", "vsub") else value, c, step, d_select)


def scalar_shift(opcode: str) -> None:
    @video_operation(f"{opcode}.dtype.type.u32.sat?.mode.step? d:dtype <- a, b:u32, c:dtype?", mode="clamp wrap")
    def shift_part(
        a: Lanes,
        b: Lanes,
        c: Lanes | None,
        dtype: Type,
        sat: bool,
        mode: str,
        step: str | None,
        a_select: str,
        b_select: str,
        d_select: str,
    ) -> Lanes:
        value, count = part(a, a_select), limited(part(b, b_select), mode)
        value = value << count if opcode == "vshl" else value >> count
        if sat:  # of the low 34 bits, and to a word even when it is merged
            value = as_signed_word(saturated(value << 30 >> 30, dtype))
        return delivered(value, c, step, d_select)


@video_operation("vset.type.btype.relation.step? d:u32 <- a, b:btype, c?")
def compare_parts(
    a: Lanes, b: Lanes, c: Lanes | None, relation: str, step: str | None, a_select: str, b_select: str, d_select: str
) -> Lanes:
    return delivered(holds(relation, part(a, a_select), part(b, b_select)).to(S64), c, step, d_select)


@video_operation("vmad.dtype.type.btype.po?.sat?.scale? d:dtype <- a, b:btype, c:s32", scale="shr7 shr15")
def multiply_add_parts(
    a: Lanes,
    b: Lanes,
    c: Lanes,
    po: bool,
    sat: bool,
    scale: str | None,
    a_select: str,
    b_select: str,
    a_negate: bool,
    b_negate: bool,
    c_negate: bool,
) -> Lanes:
    """Whole words multiply as signed, whatever their types. The types and signs decide only how the sum is scaled."""
    product = as_signed_word(part(a, a_select)) * as_signed_word(part(b, b_select))
    total = (-product if a_negate != b_negate else product) + (-c.to(S64) if c_negate else c.to(S64)) + int(po)
    signed = a.type.is_signed or b.type.is_signed or a_negate != b_negate or c_negate
    if scale:
        total = ((total if signed else total.unsigned) >> int(scale.removeprefix("shr"))).signed
    return saturated(total, S32 if signed else U32) if sat else total


for _opcode in ("vadd", "vsub", "vabsdiff", "vmin", "vmax"):
    scalar_arithmetic(_opcode)
for _opcode in ("vshl", "vshr"):
    scalar_shift(_opcode)
