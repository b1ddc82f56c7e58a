"""The functions that the manual calls approximate."""

from collections.abc import Iterator

from conformance.instructions.floating import FLOATS
from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.kernels import suite_of


def forms() -> Iterator[Form]:
    for t in FLOATS:
        yield from expand(f"<rcp,sqrt,rsqrt,sin,cos,lg2,ex2,tanh>.approx<,.ftz>.{t} {operands(t, t)}")
        yield from expand(f"div<.approx,.full><,.ftz>.{t} {operands(t, t, t)}")


SUITE = suite_of(forms)
