"""Recover the interpolator's coefficients from recorded sweeps.

    python -m conformance.special_functions.derive sweeps.zip

Within a segment, a result is the truncation of c0 + c1 * x + c2 * square(x). Least squares gives c1 and c2 to well
within one unit. Each result then bounds c0 from both sides, and the fit fails unless some c0 reproduces them all.
"""

import sys
import zipfile
from collections.abc import Iterator

import numpy as np

from conformance.special_functions.sweeps import ONE, unpack
from warploom.isa.semantics.approximate.interpolator import (
    COEFFICIENTS,
    OFFSET_BITS,
    SQUARE_SHIFT,
    TABLES,
    TANH_SEGMENT_BITS,
)

OFFSETS = np.arange(1 << OFFSET_BITS)
# For each table: the recorded form, and for each binade its exponent, its number of segments, and extra fraction bits.
SWEEPS = {
    "rcp": ("rcp.approx.ftz.f32", [(0, 128, 0)]),
    "rsqrt": ("rsqrt.approx.ftz.f32", [(0, 64, 0), (1, 64, 0)]),
    "sqrt": ("sqrt.approx.ftz.f32", [(0, 64, 0), (1, 64, 0)]),
    "ex2": ("ex2.approx.ftz.f32", [(0, 64, -1)]),
    "lg2": ("lg2.approx.ftz.f32", [(0, 64, 0)]),
    "sin": ("sin.approx.turns.f32", [(-2, 64, 0)]),
    "tanh": (
        "tanh.approx.f32",
        [(power, 1 << bits, bits + max(0, -1 - power)) for power, bits in TANH_SEGMENT_BITS.items()],
    ),
}


def squares() -> np.ndarray:
    """The squarer by its definition: the sum of those partial products that are heavy enough to be wired."""
    weights = {(i, j): i + j + (i != j) for j in range(OFFSET_BITS) for i in range(j + 1)}
    return sum(
        (OFFSETS >> i & OFFSETS >> j & 1) << weight - SQUARE_SHIFT
        for (i, j), weight in weights.items()
        if weight >= SQUARE_SHIFT
    )


def fit(results: np.ndarray, square: np.ndarray, scale: float, finest_step: int) -> tuple[range, int, int]:
    """Every c0 that reproduces one segment, with c1 and c2."""
    # A long segment drops its lowest input bits, and a short one has zeros there. Exact powers of two are special.
    results = results[:: max(1, len(results) // len(OFFSETS))]
    x, square = (each[:: len(OFFSETS) // len(results)][1:] for each in (OFFSETS, square))
    low = np.abs(results[1:].view(np.float32))
    step = np.maximum(np.spacing(low).astype(float) * scale, finest_step)
    low = low.astype(float) * scale
    weight = 1 / np.maximum(step, step.max() / 16)
    terms = np.stack([np.ones(len(x)), x, square], axis=1) * weight[:, None]
    c1, c2 = np.round(np.linalg.lstsq(terms, (low + step / 2) * weight)[0][1:]).astype(int)
    rest = low - c1 * x - c2 * square
    return range(int(rest.max()), int((rest + step).min())), c1, c2


def common_tail(choices: list[range]) -> list[int]:
    """One c0 from each range, such that as many low bits as possible are the same in all: those are a rounding bias."""
    for bits in range(20, -1, -1):
        for tail in min(choices, key=len):
            picks = [choice.start + (tail - choice.start) % (1 << bits) for choice in choices]
            if all(pick in choice for pick, choice in zip(picks, choices, strict=True)):
                return picks
    raise ValueError("the interpolator does not explain these results")


def derive(sweeps: zipfile.ZipFile) -> Iterator[str]:
    square = squares()
    for name, (form, binades) in SWEEPS.items():
        fits = []
        for power, segments, extra_bits in binades:
            results = unpack(sweeps.read(f"{form}/{ONE + power}"))[:: -1 if name == "sin" else 1]  # a falling quadrant
            scale, finest_step = 2.0 ** (TABLES[name] + extra_bits), 4 if name == "lg2" else 1
            fits += [fit(segment, square, scale, finest_step) for segment in results.reshape(segments, -1)]
        for c0, (_, c1, c2) in zip(common_tail([each[0] for each in fits]), fits, strict=True):
            yield f"{name} {c0:#x} {c1} {c2}\n"


if __name__ == "__main__":
    rows = "".join(derive(zipfile.ZipFile(sys.argv[1])))
    COEFFICIENTS.write_text("# table, c0, c1, c2; written by conformance/special_functions/derive.py\n" + rows)
