"""Writes operands as PTXPlus text."""

import math

from warploom.isa.program.operands import (
    Address,
    Constant,
    FloatBits,
    Immediate,
    Modified,
    Operand,
    Pair,
    Register,
    Sink,
    Special,
    Symbol,
    Vector,
)
from warploom.isa.program.spelling import spell_name

_FLOAT_PREFIXES = {16: "0h", 32: "0f", 64: "0d"}
_SMALLEST_IN_HEXADECIMAL = 1024
_MOST_NEGATIVE = -1 << 63


def format_operand(operand: Operand) -> str:
    match operand:
        case Register(name, number=None):
            return spell_name(name)
        case Register(_, bits, file, number):
            return f"{file.value}{number}" + ("" if bits == file.row_bits else f".{bits}")
        case Immediate(value):
            return _format_number(value)
        case FloatBits(encoding, bits):
            return f"{_FLOAT_PREFIXES[bits]}{encoding:0{bits // 4}X}"
        case Special(name):
            return name
        case Constant(bank, offset):
            return f"c[{bank}][{offset:#x}]"
        case Symbol(name, offset, generic):
            return (f"generic({spell_name(name)})" if generic else spell_name(name)) + _format_offset(offset)
        case Sink():
            return "_"
        case Modified():
            return _format_modified(operand)
        case Vector(items):
            return f"{{{format_operands(items)}}}"
        case Pair(first, second):
            return f"{_format_part(first)}|{_format_part(second)}"
        case Address(terms, offset, extra):
            total = "+".join(map(_format_part, terms)) + _format_offset(offset) if terms else _format_number(offset)
            return f"[{total}, {format_operands(extra)}]" if extra else f"[{total}]"
    raise TypeError(f"{operand!r} is not an operand")


def format_operands(operands: tuple[Operand, ...]) -> str:
    return ", ".join(map(format_operand, operands))


def _format_number(value: int | float) -> str:
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else f"{value:+}".replace("inf", ".inf").replace("nan", ".nan")
    if value == _MOST_NEGATIVE:
        return f"(.s64){-value:#x}"  # its magnitude is an unsigned literal
    return f"{value:d}" if abs(value) < _SMALLEST_IN_HEXADECIMAL else f"{value:#x}"


def _format_offset(offset: int) -> str:
    text = _format_number(offset)
    return "" if not offset else text if text[0] == "-" else "+" + text


def _format_part(operand: Operand) -> str:
    """An operand inside another. `value(...)` keeps together one that would blend into its surroundings."""
    match operand:
        case Immediate() | FloatBits() | Pair() | Address() | Modified(absolute=True):
            return f"value({format_operand(operand)})"
        case Symbol(offset=offset) if offset:
            return f"value({format_operand(operand)})"
    return format_operand(operand)


def _format_modified(modified: Modified) -> str:
    operand = modified.operand
    text = _format_part(operand)
    is_predicate = isinstance(operand, Register) and operand.bits == 1
    match operand:
        case Immediate(int(0)) if not modified.select:
            text = "RZ"
        case Immediate(int(1)) if modified == Modified(operand, invert=True):
            text, is_predicate = "PT", True
        case Modified():
            text = f"value({format_operand(operand)})"
        case Special() | Sink() if modified.select:
            text = f"value({text})"
    if modified.select:
        text += f".{modified.select}"
    if modified.absolute:
        text = f"|{text}|"
    if modified.negate:
        text = f"-{text}"
    return ("!" if is_predicate else "~") + text if modified.invert else text
