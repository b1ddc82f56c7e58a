"""Scalar and SIMD video instructions: every mnemonic, with whole registers and with seeded choices of their parts."""

import hashlib
from collections.abc import Iterator, Sequence

from conformance.instructions.forms import Form, expand
from conformance.instructions.kernels import suite_of

CASES = 2048
SIGN = "<.u32,.s32>"
TEST = "<.eq,.ne,.lt,.le,.gt,.ge>"
PARTS = (".b0", ".b1", ".b2", ".b3", ".h0", ".h1")
HALVES = [f".h{high}{low}" for high in range(4) for low in range(4)]
BYTES = [f".b{number:04o}" for number in range(8**4)]
BYTE_MASKS = [".b" + "".join(str(lane) for lane in (3, 2, 1, 0) if mask >> lane & 1) for mask in range(1, 16)]


def with_parts(pattern: str, *choices: Sequence[str], variants: int = 2) -> Iterator[Form]:
    """Fills each `{}` of the pattern with nothing, and then with seeded picks from its choices."""
    for form in expand(pattern):
        yield Form(form.text.format(*[""] * len(choices)), CASES)
        for variant in range(variants):
            picks = memoryview(hashlib.sha256(f"{form.text}{variant}".encode()).digest()).cast("H")
            parts = (choice[pick % len(choice)] for choice, pick in zip(choices, picks, strict=False))
            yield Form(form.text.format(*parts), CASES)


def forms() -> Iterator[Form]:
    sources = (*PARTS, "")
    for mnemonic, second in (
        (f"<vadd,vsub,vabsdiff,vmin,vmax>{SIGN}{SIGN}{SIGN}<,.sat>", "b32"),
        (f"<vshl,vshr>{SIGN}{SIGN}.u32<,.sat><.clamp,.wrap>", "position"),
        (f"vset{SIGN}{SIGN}{TEST}", "b32"),
    ):
        a_and_b = f"%a:b32{{}}, %b:{second}{{}}"
        yield from with_parts(f"{mnemonic} %d:b32, {a_and_b}", sources, sources)
        yield from with_parts(f"{mnemonic}<.add,.min,.max> %d:b32, {a_and_b}, %c:b32", sources, sources, variants=1)
        yield from with_parts(
            f"{mnemonic} %d:b32<.b0,.b1,.b2,.b3,.h0,.h1>, {a_and_b}, %c:b32", sources, sources, variants=1
        )
    multiply = f"vmad{SIGN}{SIGN}{SIGN}<,.po><,.sat><,.shr7,.shr15>"
    yield from with_parts(
        f"{multiply} %d:b32, <,->%a:b32{{}}, <,->%b:b32{{}}, <,->%c:b32", sources, sources, variants=1
    )
    for count, kind, masks, parts in ((2, "u16x2", (".h0", ".h1", ".h10"), HALVES), (4, "b8x4", BYTE_MASKS, BYTES)):
        registers = f"%d:b32{{}}, %a:{kind}{{}}, %b:{kind}{{}}, %c:b32"
        arithmetic = f"<vadd,vsub,vavrg,vabsdiff,vmin,vmax>{count}{SIGN}{SIGN}{SIGN}<,.sat><,.add>"
        yield from with_parts(f"{arithmetic} {registers}", masks, parts, parts)
        yield from with_parts(f"vset{count}{SIGN}{SIGN}{TEST}<,.add> {registers}", masks, parts, parts)


SUITE = suite_of(forms)
