"""Integer arithmetic and carry chains."""

from collections.abc import Iterator

from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.kernels import suite_of

INTEGERS = ("u16", "u32", "u64", "s16", "s32", "s64")


def forms() -> Iterator[Form]:
    for t in (*INTEGERS, "u16x2", "s16x2"):
        yield from expand(f"<add,sub><,.sat>.{t} {operands(t, t, t)}")
        yield from expand(f"<min,max><,.relu>.{t} {operands(t, t, t)}")
        yield from expand(f"<abs,neg>.{t} {operands(t, t)}")
    for t in INTEGERS:
        yield from expand(f"<div,rem>.{t} {operands(t, t, t)}")
        yield from expand(f"<mul,mul24><.hi,.lo>.{t} {operands(t, t, t)}")
        yield from expand(f"<mad,mad24><.hi,.lo><,.sat>.{t} {operands(t, t, t, t)}")
        yield from expand(f"sad.{t} {operands(t, t, t, t)}")
    for t, wide in (("u16", "u32"), ("s16", "s32"), ("u32", "u64"), ("s32", "s64")):
        yield from expand(f"mul.wide.{t} {operands(wide, t, t)}")
        yield from expand(f"mad.wide.{t} {operands(wide, t, t, wide)}")
    yield from expand(f"dp4a<.u32,.s32><.u32,.s32> {operands('u32', 'b8x4', 'b8x4', 'u32')}")
    yield from expand(f"dp2a<.lo,.hi><.u32,.s32><.u32,.s32> {operands('u32', 'u16x2', 'b8x4', 'u32')}")
    yield from carry_chains()


def carry_chains() -> Iterator[Form]:
    """Additions and subtractions share one flag, so each kind sets it and reads it for the other too."""
    set_flag, read_flag = "<add,sub>.cc.u32 %d1:u32, %e:u32, 0x80000000", "<addc,subc>.u32 %d2:u32, 0, 0"
    for t in INTEGERS:
        two, three = operands(t, t, t), operands(t, t, t, t)
        yield from expand(f"<add,sub>.cc.{t} {two}; {read_flag}")
        yield from expand(f"mad<.hi,.lo>.cc.{t} {three}; {read_flag}")
        for link in (f"<addc,subc><,.cc>.{t} {two}", f"madc<.hi,.lo><,.cc>.{t} {three}"):
            yield from expand(f"{set_flag}; {link}; {read_flag}")


SUITE = suite_of(forms)
