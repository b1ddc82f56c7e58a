"""Reads and writes operands inside a handler."""

from collections.abc import Callable
from typing import Any

from warploom.compiler.codegen.registers import Registers
from warploom.errors import UnsupportedError
from warploom.isa.definitions import SPECIAL_REGISTERS
from warploom.isa.forms import Shape
from warploom.isa.lanes.functions import ballot, lanes_in
from warploom.isa.lanes.types import F64, PRED, TYPES, U16, U32, Type
from warploom.isa.lanes.values import Lanes, constant, join, split, where
from warploom.isa.program.operands import RegisterFile

_PREDICATES = (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE)
_FIELD_BITS = {"b": 8, "h": 16}


def fit(value: Lanes, type: Type) -> Lanes:
    """The bits of `value` in an operand of another size: cut short, or extended as `value` is signed."""
    if type == PRED:
        return value if value.type == PRED else value.unsigned != 0
    bits = value if value.type == PRED or value.type.is_signed else value.unsigned
    return bits.to(type.unsigned).as_type(type)


def selected(value: Lanes, select: str, type: Type) -> Lanes:
    """Applies selectors: a field (b2, h1, lo, sign), two halves with the upper first (h0_h1), or a scale (x4)."""
    if "." in select:
        first, rest = select.split(".", 1)
        return selected(selected(value, first, U32), rest, type)
    if select in ("lo", "hi"):
        return fit(split(value, U32)[select == "hi"], type)
    if select == "sign":
        return fit(value.unsigned >> 31, type)
    if select in ("x4", "x8", "x16"):
        return fit(value * int(select[1:]), type)
    if select in ("neg_f32", "neg_f16x2"):  # for an operand whose type is only bits
        return fit(-value.as_type(TYPES[select[4:]]), type)
    if select == "h0_nh1":  # the halves swap, and the lower one is then negated
        return selected(value ^ 1 << 31, "h0_h1", type)
    if select in ("h0_h0", "h0_h1", "h1_h0", "h1_h1"):
        halves = split(value, U16)
        return fit(join([halves[int(select[4])], halves[int(select[1])]]), type)
    if select in ("b0", "b1", "b2", "b3", "h0", "h1"):
        field = TYPES[f"{'s' if type.is_signed else 'u'}{_FIELD_BITS[select[0]]}"]
        return fit(split(value, field)[int(select[1])], type)
    raise UnsupportedError(f"unknown operand selector .{select}")


class Operands:
    """`through` sees each value that may change after issue, as a function that reads it."""

    def __init__(self, registers: Registers, through: Callable[[Callable[[], Lanes], Type], Lanes]) -> None:
        self._registers, self._warp, self._through = registers, registers.warp, through

    def read(self, shape: Shape) -> Any:
        type = shape.type
        match shape.kind:
            case "const":
                return shape.detail
            case "place":
                return self._registers.slot(shape)
            case "immediate" if type == PRED:
                return lanes_in(self._registers.slot(shape))
            case "immediate":
                return self._registers.slot(shape, type).spread()
            case "list":
                return [self.read(part) for part in shape.parts]
            case "packed":
                return join([self.read(part) for part in shape.parts], type)
            case "sum":
                terms = [self.read(part) for part in shape.parts]
                return sum(terms[1:], terms[0]).as_type(type)
            case "modified":
                return self.modify(shape, *shape.detail)
        return self._through(lambda: fit(self._read_state(shape), type).spread(), type)

    def modify(self, shape: Shape, select: str, absolute: bool, negate: bool, invert: bool) -> Lanes:
        value: Lanes = self.read(shape.parts[0])
        value = selected(value, select, shape.type) if select else fit(value, shape.type)
        signed = abs(value) if absolute else value
        signed = -signed if negate else signed
        if shape.type == F64 and (absolute or negate):  # an f64 NaN reaches the result with the sign it had
            signed = where(value != value, value, signed)
        return ~signed if invert else signed

    def _read_state(self, shape: Shape) -> Lanes:
        if shape.kind == "special":
            value: Lanes = SPECIAL_REGISTERS[shape.detail](self._warp, shape.detail)
            return value
        if shape.kind in _PREDICATES:
            return lanes_in(self._registers.read(shape, 0))
        words = range(min(shape.detail, max(shape.type.bits // 32, 1)))
        return join([self._registers.read(shape, word) for word in words])

    def write(self, shape: Shape, result: Any, uniform: bool) -> None:
        """`uniform` says that every lane has the same result."""
        if shape.kind == "sink":
            return
        if shape.kind == "list":
            if len(result) != len(shape.parts):
                raise UnsupportedError(f"it gives {len(result)} values, not {len(shape.parts)}")
            for part, item in zip(shape.parts, result, strict=True):
                self.write(part, item, uniform)
            return
        value = fit(result if isinstance(result, Lanes) else constant(result, shape.type), shape.type).spread()
        if shape.kind == "packed":
            for part, piece in zip(shape.parts, split(value, shape.parts[0].type), strict=True):
                self.write(part, piece, uniform)
        elif shape.kind == "modified":
            raise UnsupportedError(f"a result cannot have the selector .{shape.detail[0]}")
        else:
            self._write_register(shape, value, uniform)

    def _write_register(self, shape: Shape, value: Lanes, uniform: bool) -> None:
        if shape.kind not in (RegisterFile.DATA, RegisterFile.PREDICATE):
            value = value.lane(0) if uniform else self._warp.first(value)
        if shape.kind in _PREDICATES:
            words = [ballot(fit(value, PRED))]
        else:
            words = split(fit(value, TYPES[f"u{32 * shape.detail}"]), U32)
        for index, word in enumerate(words):
            self._registers.write(shape, index, word)
