"""Literal operands, which must be encoded for the operand's type, and for which ptxas picks other instructions."""

from collections.abc import Iterator

from conformance.instructions.forms import Form, expand
from conformance.instructions.integer import INTEGERS
from conformance.instructions.kernels import suite_of

CASES = 2048
NUMBERS = "<1,-1,2,7,-7,256,0x7FFF>"
COUNTS = "<0,1,15,16,31,32,33,63,64,255>"
LITERALS = {
    "f32": "<0.1,-2.5,1e39,1e-40,0f00000001,0f80000000,0f7F800000,0d3FB999999999999A>",
    "f64": "<0.1,-2.5,1e-310,0d8000000000000000,0d7FF0000000000000>",
}


def forms() -> Iterator[Form]:
    for t in INTEGERS:
        yield from expand(f"<add,sub,mul.lo,mul.hi,div,rem,min>.{t} %d:{t}, %a:{t}, {NUMBERS}", CASES)
        yield from expand(f"<sub,div,rem>.{t} %d:{t}, <100,-100>, %a:{t}", CASES)
        yield from expand(f"setp<.lt,.ge>.{t} %d:pred, %a:{t}, <0,-1,256>", CASES)
        yield from expand(f"shr.{t} %d:{t}, %a:{t}, {COUNTS}", CASES)
        yield from expand(f"bfe.{t} %d:{t}, %a:{t}, <0,8,29,60>, <0,1,8,40>", CASES)
    for t in ("b16", "b32", "b64"):
        yield from expand(f"shl.{t} %d:{t}, %a:{t}, {COUNTS}", CASES)
        yield from expand(f"<and,xor>.{t} %d:{t}, %a:{t}, <-2,0xFF>", CASES)
        yield from expand(f"bfi.{t} %d:{t}, %a:{t}, %b:{t}, <0,8,29,60>, <0,1,8,40>", CASES)
    yield from expand(f"shf<.l,.r><.clamp,.wrap>.b32 %d:b32, %a:b32, %b:b32, {COUNTS}", CASES)
    yield from expand("prmt.b32 %d:b32, %a:b32, %b:b32, <0x5410,0x7632,0x0123,0x8880,0xFFF7,0x12345>", CASES)
    yield from expand("mul.wide<.u32,.s32> %d:b64, %a:b32, <4,-4,0x80000000>", CASES)
    for t, literal in LITERALS.items():
        yield from expand(f"<add.rn,mul.rn,div.rn,min,copysign>.{t} %d:{t}, %a:{t}, {literal}", CASES)
        yield from expand(f"<sub.rn,div.rn>.{t} %d:{t}, {literal}, %a:{t}", CASES)
        yield from expand(f"setp<.lt,.neu>.{t} %d:pred, %a:{t}, {literal}", CASES)
        yield from expand(f"selp.{t} %d:{t}, {literal}, %a:{t}, %b:pred", CASES)


SUITE = suite_of(forms)
