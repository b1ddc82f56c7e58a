"""Literals and constant expressions, evaluated as ptxas does: much as in C, on 64-bit integers and doubles."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from warploom.isa.program.operands import FloatBits
from warploom.isa.ptx.tokens import Tokens

Number: TypeAlias = int | float | FloatBits

_WORD = 1 << 64
_SIGN = 1 << 63
_NAMED: dict[str, Number] = {"WARP_SZ": 32, ".inf": math.inf, ".nan": math.nan}
_PREFIXES = frozenset("+-!~(")
_CASTS = (".s64", ".u64")
_CLOSERS = frozenset(",;]}")
_SHORT_DECIMAL = re.compile(r"[1-9][0-9]{0,17}|0")  # most constants are one, alone
_LITERAL = re.compile(
    r"""(?:(?P<decimal>[1-9]\d{0,19}|0) | 0x(?P<hex>[\da-f]+) | 0b(?P<binary>[01]+) | 0(?P<octal>[0-7]+))u?
    | 0(?P<encoded>h[\da-f]{4} | f[\da-f]{8} | d[\da-f]{16})
    | (?P<float>(?:\d++\.\d*+|\.\d++)(?:e[+-]?\d+)? | \d++e[+-]?\d+)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_BASES = {"decimal": 10, "hex": 16, "binary": 2, "octal": 8}

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_Operations: TypeAlias = dict[str, Callable[[Any, Any], Any]]
_ARITHMETIC: _Operations = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_COMPARISONS: _Operations = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}
_ON_INTEGERS: _Operations = _ARITHMETIC | {
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


class _Unsigned(int):
    """A value of type .u64. A plain `int` is an .s64."""


def _typed(value: int, unsigned: bool) -> int:
    return _Unsigned(value % _WORD) if unsigned else (value + _SIGN) % _WORD - _SIGN


def literal(token: str) -> Number | None:
    match = _LITERAL.fullmatch(token)
    if match is None:
        return _NAMED.get(token)
    kind = str(match.lastgroup)
    digits = match[kind]
    if kind == "float":
        return float(digits)
    if kind == "encoded":
        return FloatBits(int(digits[1:], 16), 4 * len(digits[1:]))
    value = int(digits, _BASES[kind])
    if value >= _WORD and kind == "decimal":
        return None
    return _Unsigned(value % _WORD) if value >= _SIGN or token[-1] in "uU" else value


def starts_constant(tokens: Tokens) -> bool:
    """Whether a constant expression comes next, and not an operand such as `-a` or `!p`."""
    items, index = tokens.items, tokens.index
    while items[index] in _PREFIXES:
        index += 1
    token = items[index]
    return token.lstrip(".")[:1].isdigit() or token in _NAMED or token in _CASTS


def read_constant(tokens: Tokens) -> Number:
    token = tokens.items[tokens.index]
    if tokens.items[tokens.index + 1] in _CLOSERS and _SHORT_DECIMAL.fullmatch(token):
        tokens.index += 1
        return int(token)
    value = _conditional(tokens)
    if isinstance(value, float) and math.isnan(value):
        return FloatBits.nearest(value, 64)
    return int(value) if isinstance(value, int) else value


def read_integer(tokens: Tokens) -> int:
    start = tokens.index
    value = read_constant(tokens)
    if not isinstance(value, int):
        raise tokens.expected("an integer", start)
    return value


def read_offset(tokens: Tokens) -> int:
    """The `+4`, `+-4` or `-4` that may follow an address."""
    return read_integer(tokens) if tokens.peek() in ("+", "-") else 0


def read_count(tokens: Tokens, what: str = "a whole number", below: int = _WORD) -> int:
    """One literal that is not negative, for the places where an operator would mean something else."""
    value = literal(tokens.peek())
    if not isinstance(value, int) or value >= below:
        raise tokens.expected(what)
    tokens.index += 1
    return int(value)


def _conditional(tokens: Tokens) -> Number:
    condition = _binary(tokens, 0)
    if not tokens.accept("?"):
        return condition
    if_true = _conditional(tokens)
    tokens.expect(":")
    if_false = _conditional(tokens)
    return if_true if float(condition) else if_false


def _binary(tokens: Tokens, lowest_level: int) -> Number:
    left = _unary(tokens)
    while (level := _PRECEDENCE.get(tokens.peek(), -1)) >= lowest_level:
        symbol = tokens.take()
        start = tokens.index
        right = _binary(tokens, level + 1)
        try:
            left = _apply(symbol, left, right)
        except ZeroDivisionError:
            raise tokens.expected("a divisor other than zero", start) from None
        except KeyError:
            raise tokens.expected("an operator that applies to floating-point values", start - 1) from None
    return left


def _converted(left: Number, right: Number) -> tuple[int, int] | tuple[float, float]:
    """C's usual arithmetic conversions."""
    if isinstance(left, int) and isinstance(right, int):
        unsigned = isinstance(left, _Unsigned) or isinstance(right, _Unsigned)
        return _typed(left, unsigned), _typed(right, unsigned)
    return float(left), float(right)


def _apply(symbol: str, left: Number, right: Number) -> Number:
    if symbol in ("<<", ">>", "%") and isinstance(left, int) and isinstance(right, int):
        if symbol == "%":
            return _Unsigned(left % _WORD % (right % _WORD))
        return _typed(left << right % 64 if symbol == "<<" else left >> right % 64, isinstance(left, _Unsigned))
    left, right = _converted(left, right)
    if symbol in _COMPARISONS:
        return int(_COMPARISONS[symbol](left, right))
    if isinstance(left, float):
        return float(_ARITHMETIC[symbol](left, right))
    return _typed(_ON_INTEGERS[symbol](left, right), isinstance(left, _Unsigned))


def _unary(tokens: Tokens) -> Number:
    if tokens.peek() not in _PREFIXES:
        value = literal(tokens.peek())
        if value is None:
            raise tokens.expected("a number of at most 64 bits" if tokens.peek()[:1].isdigit() else "a number")
        tokens.index += 1
        return value
    symbol = tokens.take()
    if symbol == "(":
        if tokens.peek() not in _CASTS:
            value = _conditional(tokens)
            tokens.expect(")")
            return value
        symbol = tokens.take()
        tokens.expect(")")
    start = tokens.index
    value = _unary(tokens)
    if symbol == "+":
        return value
    if symbol == "-":
        return _negated(value)
    if not isinstance(value, int):
        raise tokens.expected("an integer", start)
    if symbol == "!":
        return int(not value)
    return _typed(~value if symbol == "~" else value, unsigned=symbol != ".s64")


def _negated(value: Number) -> Number:
    if isinstance(value, FloatBits):
        return FloatBits(value.encoding ^ 1 << value.bits - 1, value.bits)
    if isinstance(value, float):
        return -value
    return _typed(-value, isinstance(value, _Unsigned))
