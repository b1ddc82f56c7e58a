"""The level of detail: which levels of a mipmap a fetch reads."""

from collections.abc import Sequence

from warploom.isa.lanes.functions import clamp, is_nan, maximum, minimum
from warploom.isa.lanes.memory import View
from warploom.isa.lanes.types import F32, S32
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.approximate.unit import logarithm
from warploom.isa.semantics.textures.coordinates import ONE, floor

BASE_LEVEL = -32.0  # what ptxas asks for when an instruction names no level


def _length(vector: Sequence[Lanes]) -> Lanes:
    """The unit's estimate, which needs no root."""
    x, y, z = (*map(abs, vector), *[constant(0, F32)] * 2)[:3]
    longer, shorter = maximum(x, y), minimum(x, y)
    return maximum(longer, z) + minimum(maximum(z, shorter), longer) * (11 / 32) + minimum(shorter, z) * (1 / 4)


def _logarithm(length: Lanes) -> Lanes:
    """From a table on the top eight fraction bits, which holds the middle of each step, but for the two ends."""
    bits = length.signed
    step = bits & 0x7F_8000
    middle = logarithm((step | 0x3F80_4000).unsigned).as_type(F32)
    fraction = where(step == 0, 0, minimum(floor(middle * ONE + 0.5), ONE - 1))
    return ((bits >> 23) - 127).to(F32) + fraction / ONE


def level_of_gradients(descriptor: View, along_x: Sequence[Lanes], along_y: Sequence[Lanes], is_folded: Lanes) -> Lanes:
    """From the longest of the footprint's sides and scaled diagonals; if it folds over a cube's edge, its sides."""
    sizes = [descriptor.extent[axis].to(F32) for axis in range(len(along_x))]
    a, b = ([each * size for each, size in zip(side, sizes, strict=True)] for side in (along_x, along_y))
    diagonals = (_length([p + q * sign for p, q in zip(a, b, strict=True)]) for sign in (1, -1))
    return _logarithm(maximum(maximum(_length(a), _length(b)), where(is_folded, 0, maximum(*diagonals) * (11 / 16))))


def fixed_level(descriptor: View, level: Lanes) -> Lanes:
    """Biased, clamped, and whole unless levels are blended."""
    fixed = (clamp(where(is_nan(level), 0, level), -64, 64) * ONE).to(S32) + descriptor.level_bias
    fixed = maximum(minimum(fixed, descriptor.highest_level), descriptor.lowest_level)
    return where(descriptor.linear_levels != 0, fixed, fixed + ONE // 2 & -ONE)
