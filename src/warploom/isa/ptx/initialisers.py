"""Turns a variable's initialiser into bytes and relocations."""

from warploom.isa.program.module import Relocation
from warploom.isa.program.operands import FLOAT_FORMATS, FloatBits, Symbol
from warploom.isa.ptx.constants import Number, literal, read_constant, read_integer, read_offset, starts_constant
from warploom.isa.ptx.tokens import Tokens

_MASK_SHIFTS: dict[Number | None, int] = {0xFF << shift: shift for shift in range(0, 64, 8)}
_BYTES = {spelling: value for value in range(256) for spelling in (str(value), f"0x{value:02x}")}


def read_symbol(tokens: Tokens) -> Symbol:
    """`name+4` or `generic(name)+4`."""
    generic = tokens.peek() == "generic" and tokens.peek(1) == "("
    if generic:
        tokens.index += 2
    name = tokens.name("a number or a name")
    if generic:
        tokens.expect(")")
    return Symbol(name, read_offset(tokens), generic)


class Initialiser:
    def __init__(self, tokens: Tokens, type_name: str, bits: int) -> None:
        self.data = bytearray()
        self.relocations: list[Relocation] = []
        self._tokens = tokens
        self._is_float = type_name in (".f16", ".f32", ".f64")
        self._bits = bits
        self._bytes = bits // 8

    def read(self, shape: list[int]) -> int:
        """Reads an array of this shape, whose first length may be 0 for unknown. Returns the number of rows.

        Whatever the manual says, ptxas does not pad a short row: the next one follows it directly.
        """
        tokens = self._tokens
        if not shape:
            self._read_element()
            return 1
        tokens.expect("{")
        rows = self._read_byte_table(shape[0]) if len(shape) == self._bytes == 1 else 0
        while not tokens.accept("}"):
            if rows and not tokens.accept(","):
                raise tokens.expected("',' or '}'")
            if rows == shape[0] != 0:
                raise tokens.expected(f"at most {rows:,} elements")
            self.read(shape[1:])
            rows += 1
        return rows

    def _read_byte_table(self, length: int) -> int:
        """Takes a whole list of plain bytes at once, if that is what comes: nvcc writes megabytes of them."""
        items, start = self._tokens.items, self._tokens.index
        try:
            end = items.index("}", start)
            table = bytes(map(_BYTES.__getitem__, items[start:end:2]))
        except (KeyError, ValueError):
            return 0
        if items[start + 1 : end : 2] != [","] * (len(table) - 1) or 0 < length < len(table):
            return 0
        self.data += table
        self._tokens.index = end
        return len(table)

    def _read_element(self) -> None:
        tokens = self._tokens
        shift = _MASK_SHIFTS.get(literal(tokens.peek())) if tokens.peek(1) == "(" else None
        if shift is not None:
            tokens.index += 2
            if starts_constant(tokens):
                self._append(read_integer(tokens) >> shift & 0xFF)
            else:
                self._append_address(1, shift)
            tokens.expect(")")
        elif starts_constant(tokens):
            self._append(self._read_encoding())
        else:
            self._append_address(min(self._bytes, 8), 0)

    def _read_encoding(self) -> int:
        start = self._tokens.index
        value = read_constant(self._tokens)
        if isinstance(value, FloatBits) and value.bits <= self._bits:
            return value.encoding
        if isinstance(value, int) and not self._is_float:
            return value
        if self._bits not in FLOAT_FORMATS:
            raise self._tokens.expected("an integer", start)
        return FloatBits.nearest(float(value), self._bits).encoding

    def _append(self, encoding: int) -> None:
        self.data += (encoding % (1 << min(self._bits, 64))).to_bytes(self._bytes, "little")

    def _append_address(self, size: int, shift: int) -> None:
        self.relocations.append(Relocation(len(self.data), read_symbol(self._tokens), size, shift))
        self._append(0)
