"""Video instructions on two halves or four bytes at once."""

import re
from collections.abc import Callable

from warploom.errors import UnsupportedError
from warploom.isa.lanes.types import S32, TYPES, Type
from warploom.isa.lanes.values import Lanes
from warploom.isa.semantics.arithmetic.compare import holds
from warploom.isa.semantics.arithmetic.integer import fields, saturated
from warploom.isa.semantics.arithmetic.video import OPERATIONS, video_operation, with_field

_SOURCE_SELECTORS = {2: "h[0-3]{2}", 4: "b[0-7]{4}"}
_MASKS = {2: "h(?=.)1?0?", 4: "b(?=.)3?2?1?0?"}


def indices(select: str, pattern: str, default: range) -> list[int]:
    """The digits of a selector such as .b7520, lowest element first."""
    if select and not re.fullmatch(pattern, select):
        raise UnsupportedError(f"the selector .{select} does not fit this video instruction")
    return [int(digit) for digit in select[:0:-1]] or list(default)


def elementwise(
    operation: Callable[[Lanes, Lanes], Lanes], count: int, sources: list[Lanes], selects: list[str], add: bool
) -> Lanes:
    """Each source picks its elements from both a and b. Those that the mask names replace c's, or add to it."""
    (a, b, result), bits = sources, 32 // count

    def elements(select: str, type: Type, first: int) -> list[Lanes]:
        both = fields(a.as_type(type), bits) + fields(b.as_type(type), bits)
        return [both[index].signed for index in indices(select, _SOURCE_SELECTORS[count], range(first, first + count))]

    left, right = elements(selects[0], a.type, 0), elements(selects[1], b.type, count)
    for index in indices(selects[2], _MASKS[count], range(count)):
        value = operation(left[index], right[index])
        result = result + value if add else with_field(result, bits, index, value)
    return result


def arithmetic(opcode: str, count: int) -> None:
    @video_operation(f"{opcode}{count}.dtype.type.btype.sat?.add? d:u32 <- a, b:btype, c:u32")
    def on_elements(
        a: Lanes, b: Lanes, c: Lanes, dtype: Type, sat: bool, add: bool, a_select: str, b_select: str, d_select: str
    ) -> Lanes:
        def operation(x: Lanes, y: Lanes) -> Lanes:
            value = OPERATIONS[opcode](x, y)
            return saturated(value, TYPES[f"{dtype.kind}{32 // count}"]).to(S32) if sat else value

        return elementwise(operation, count, [a, b, c], [a_select, b_select, d_select], add)


def comparison(count: int) -> None:
    @video_operation(f"vset{count}.type.btype.relation.add? d:u32 <- a, b:btype, c:u32")
    def compare_elements(
        a: Lanes, b: Lanes, c: Lanes, relation: str, add: bool, a_select: str, b_select: str, d_select: str
    ) -> Lanes:
        selects = [a_select, b_select, d_select]
        return elementwise(lambda x, y: holds(relation, x, y).to(S32), count, [a, b, c], selects, add)


for _count in (2, 4):
    comparison(_count)
    for _opcode in OPERATIONS:
        arithmetic(_opcode, _count)
