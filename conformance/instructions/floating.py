"""Correctly rounded arithmetic in every floating-point format."""

from collections.abc import Iterator

from conformance.instructions.forms import Form, expand, operands
from conformance.instructions.kernels import suite_of

FLOATS = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
ROUNDING = "<,.rn,.rz,.rm,.rp>"


def forms() -> Iterator[Form]:
    for t in FLOATS:
        yield from expand(f"<add,sub,mul,div>{ROUNDING}<,.ftz><,.sat>.{t} {operands(t, t, t)}")
        yield from expand(f"<fma,mad>{ROUNDING}<,.oob><,.ftz><,.sat><,.relu>.{t} {operands(t, t, t, t)}")
        yield from expand(f"<rcp,sqrt>{ROUNDING}<,.ftz>.{t} {operands(t, t)}")
        yield from expand(f"<abs,neg><,.ftz>.{t} {operands(t, t)}")
        yield from expand(f"<min,max><,.ftz><,.NaN><,.xorsign.abs,.abs>.{t} {operands(t, t, t)}")
        yield from expand(f"<min,max><,.NaN>.{t} {operands(t, t, t, t)}")
        yield from expand(f"copysign.{t} {operands(t, t, t)}")
        yield from expand(f"testp<.finite,.infinite,.number,.notanumber,.normal,.subnormal>.{t} {operands('pred', t)}")


SUITE = suite_of(forms)
