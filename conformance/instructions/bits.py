"""Logic, shifts and bit fields."""

from collections.abc import Iterator

from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.kernels import suite_of

TABLES = "<0x00,0x01,0x1B,0x3C,0x69,0x80,0x96,0xAA,0xB8,0xC0,0xCA,0xCC,0xE8,0xF0,0xFE,0xFF>"


def forms() -> Iterator[Form]:
    for t in ("pred", "b16", "b32", "b64"):
        yield from expand(f"<and,or,xor>.{t} {operands(t, t, t)}")
        yield from expand(f"<not,cnot,brev>.{t} {operands(t, t)}")
    for t in (f"{letter}{bits}" for letter in "bus" for bits in (16, 32, 64)):
        yield from expand(f"<shl,shr>.{t} {operands(t, t, 'position')}")
        yield from expand(f"<popc,clz,bfind,bfind.shiftamt>.{t} {operands('u32', t)}")
        yield from expand(f"bfe.{t} {operands(t, t, 'position', 'position')}")
        yield from expand(f"bfi.{t} {operands(t, t, t, 'position', 'position')}")
        yield from expand(f"szext<.clamp,.wrap>.{t} {operands(t, t, 'position')}")
    yield from expand(f"lop3.b32 {operands('b32', 'b32', 'b32', 'b32')}, {TABLES}")
    yield from expand("lop3<.or,.and>.b32 %d:b32|%d2:pred, %a:b32, %b:b32, %c:b32, <0x80,0x96,0x1B>, <,!>%e:pred")
    yield from expand("lop3<.or,.and>.b32 _|%d:pred, %a:b32, %b:b32, %c:b32, 0x80, %e:pred")
    yield from expand(f"shf<.l,.r><.clamp,.wrap>.b32 {operands('b32', 'b32', 'b32', 'position')}")
    yield from expand(f"prmt.b32<,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16> {operands('b32', 'b32', 'b32', 'b32')}")
    yield from expand(f"bmsk<.clamp,.wrap>.b32 {operands('b32', 'position', 'position')}")
    yield from expand(f"fns.b32 {operands('b32', 'b32', 'lane', 'offset')}")
    yield from expand(f"fns.b32 {operands('b32', 'b32', 'lane', 's32')}")


SUITE = suite_of(forms)
