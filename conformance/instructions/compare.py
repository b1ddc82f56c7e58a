"""Comparison and selection."""

from collections.abc import Iterator

from conformance.instructions.floating import FLOATS
from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.integer import INTEGERS
from conformance.instructions.kernels import suite_of

SCALARS = ("b16", "b32", "b64", *INTEGERS, "f32", "f64")
INTEGER_TESTS = "<.eq,.ne,.lt,.le,.gt,.ge,.lo,.ls,.hi,.hs>"
FLOAT_TESTS = "<.eq,.ne,.lt,.le,.gt,.ge,.equ,.neu,.ltu,.leu,.gtu,.geu,.num,.nan>"
SET_RESULTS = ("u16", "s16", "u32", "s32", "f32", "f16", "bf16", "f16x2", "bf16x2")


def forms() -> Iterator[Form]:
    for t in dict.fromkeys((*SCALARS, *FLOATS)):
        test = FLOAT_TESTS if t in FLOATS else INTEGER_TESTS
        for combine, third in (("", ""), ("<.and,.xor>", ", %c:pred"), (".or", ", !%c:pred")):
            sources = f"%a:{t}, %b:{t}{third}"
            yield from expand(f"setp{test}{combine}<,.ftz>.{t} %d:pred<,|%d2:pred>, {sources}")
            for result in SET_RESULTS:
                yield from expand(f"set{test}{combine}<,.ftz>.{result}.{t} %d:{result}, {sources}")
    for t in SCALARS:
        yield from expand(f"selp.{t} %d:{t}, %a:{t}, %b:{t}, <,!>%c:pred")
        for chooser in ("s32", "f32"):
            yield from expand(f"slct<,.ftz>.{t}.{chooser} {operands(t, t, t, chooser)}")


SUITE = suite_of(forms)
