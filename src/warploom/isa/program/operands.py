"""What an instruction reads and writes."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


class RegisterFile(Enum):
    DATA = "R"  # 32 bits a lane
    PREDICATE = "P"  # one bit a lane
    UNIFORM = "UR"  # 32 bits a warp
    UNIFORM_PREDICATE = "UP"  # one bit a warp
    BARRIER = "B"  # the lanes that a convergence barrier waits for; reads and writes as a uniform b32

    __hash__ = object.__hash__  # Enum's own is written in Python, and linking hashes every register

    @property
    def row_bits(self) -> int:
        return 1 if self in (RegisterFile.PREDICATE, RegisterFile.UNIFORM_PREDICATE) else 32


@dataclass(frozen=True, slots=True)
class Register:
    """A register of `bits` bits. One wider than 32 bits spans consecutive rows, low half first.

    A virtual register (PTX) has no `number`, and its name is unique in its function. A physical one (SASS)
    starts at row `number` of its file. RZ, PT and their kin are `Immediate` when read and `Sink` when written.
    """

    name: str
    bits: int
    file: RegisterFile = RegisterFile.DATA
    number: int | None = None

    @property
    def rows(self) -> int:
        return -(-self.bits // 32)


def physical_register(file: RegisterFile, number: int, bits: int | None = None) -> Register:
    """`R4`, `UP0` and their kin; with `bits`, a pair or a quad, which has the name of its first row."""
    return Register(f"{file.value}{number}", bits or file.row_bits, file, number)


@dataclass(frozen=True, slots=True)
class Immediate:
    """An integer, or a float that is converted to the operand's type. `0f3F800000` is `FloatBits`."""

    value: int | float


@dataclass(frozen=True, slots=True)
class FloatBits:
    """A float of `bits` bits given by its encoding, so that NaN payloads survive."""

    encoding: int
    bits: int

    @classmethod
    def nearest(cls, value: float, bits: int) -> FloatBits:
        try:
            return cls(int.from_bytes(struct.pack(FLOAT_FORMATS[bits], float(value)), "little"), bits)
        except OverflowError:
            return cls.nearest(math.copysign(math.inf, value), bits)

    def __float__(self) -> float:
        return float(struct.unpack(FLOAT_FORMATS[self.bits], self.encoding.to_bytes(self.bits // 8, "little"))[0])


@dataclass(frozen=True, slots=True)
class Special:
    """A read-only register, named as in PTX: `%tid.x`, `%laneid`, `%clock64`."""

    name: str


@dataclass(frozen=True, slots=True)
class Constant:
    """`c[bank][offset]`: a value in a constant bank. Bank 0 holds the launch's shape and parameters."""

    bank: int
    offset: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of a variable, parameter, label or function, plus `offset` bytes."""

    name: str
    offset: int = 0
    generic: bool = False  # `generic(name)` in an initialiser


@dataclass(frozen=True, slots=True)
class Sink:
    """`_`: a result that is dropped."""


@dataclass(frozen=True, slots=True)
class Modified:
    """An operand with modifiers, which apply in the order of the fields."""

    operand: Operand
    select: str = ""  # a part of the register, without the dot: "b0", "h1", "h1_h1", "b3210"
    absolute: bool = False  # |a|
    negate: bool = False  # -a
    invert: bool = False  # !p or ~a


@dataclass(frozen=True, slots=True)
class Vector:
    """`{a, b, c, d}`, or the `(a, b)` of a call."""

    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Pair:
    """`d|p`: two results in one position."""

    first: Operand
    second: Operand


@dataclass(frozen=True, slots=True)
class Address:
    """`[term + term + offset]`. A 32-bit term is zero-extended. `extra` is what follows a comma in the brackets."""

    terms: tuple[Operand, ...]
    offset: int = 0
    extra: tuple[Operand, ...] = ()  # the sampler and coordinates of a texture, or those of a tensor copy


Operand: TypeAlias = (
    Register | Immediate | FloatBits | Special | Constant | Symbol | Sink | Modified | Vector | Pair | Address
)


def named_in(operands: Iterable[Operand | None]) -> Iterator[Register | Symbol]:
    """The registers and symbols that operands mention, at any depth."""
    for operand in operands:
        match operand:
            case Register() | Symbol():
                yield operand
            case Modified(inner):
                yield from named_in((inner,))
            case Vector(items):
                yield from named_in(items)
            case Pair(first, second):
                yield from named_in((first, second))
            case Address(terms, _, extra):
                yield from named_in(terms + extra)
