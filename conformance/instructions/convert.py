"""Conversions between every pair of types."""

from collections.abc import Iterator
from itertools import product

from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.integer import INTEGERS
from conformance.instructions.kernels import suite_of

WHOLE = ("u8", "s8", *INTEGERS)
FLOATS = ("f16", "bf16", "f32", "f64")
ROUNDING = "<,.rn,.rz,.rm,.rp,.rna,.rni,.rzi,.rmi,.rpi>"
LIMITS = "<,.ftz><,.sat><,.relu><,.satfinite>"


def held_in(type: str) -> str:
    return "b32" if type in ("u8", "s8") else type


def forms() -> Iterator[Form]:
    for result, source in product((*WHOLE, *FLOATS, "tf32"), (*WHOLE, *FLOATS)):
        limits = "<,.ftz><,.sat>" if result in WHOLE or source in WHOLE else LIMITS
        yield from expand(f"cvt{ROUNDING}{limits}.{result}.{source} {operands(held_in(result), held_in(source))}")
    for result in ("f16x2", "bf16x2", "e4m3x2", "e5m2x2"):
        yield from expand(f"cvt{ROUNDING}{LIMITS}.{result}.f32 {operands(result, 'f32', 'f32')}")
        for source in ("f16x2", "bf16x2", "e4m3x2", "e5m2x2"):
            yield from expand(f"cvt<,.rn,.rz>{LIMITS}.{result}.{source} {operands(result, source)}")
    yield from expand(f"cvt.pack.sat<.u16,.s16>.s32 {operands('b32', 's32', 's32')}")
    yield from expand(f"cvt.pack.sat<.u2,.s2,.u4,.s4,.u8,.s8>.s32.b32 {operands('b32', 's32', 's32', 'b32')}")
    # A register may be wider than the type: a source is cut, and a result is extended.
    for result, source, register in product(WHOLE[:-1], ("s8", "u16", "s32"), ("b16", "b32", "b64")):
        yield from expand(f"cvt.{result}.{source} {operands(register, register)}")
    for result, register in product(("u8", "s8", "u16", "s16", "s32"), ("b16", "b32", "b64")):
        yield from expand(f"cvt.rzi.{result}.f32 {operands(register, 'f32')}")


SUITE = suite_of(forms)
