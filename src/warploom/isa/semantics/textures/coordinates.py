"""From a float coordinate to texel indices, along one axis."""

from typing import NamedTuple

from warploom.isa.lanes.functions import clamp, intrinsic, is_nan
from warploom.isa.lanes.memory import View
from warploom.isa.lanes.types import F32, F64, S32
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.arithmetic.formats import flushed
from warploom.isa.state.textures import FRACTION_BITS, AddressMode

ONE = 1 << FRACTION_BITS
_NORMALIZED_BITS = 21


class Axis(NamedTuple):
    size: Lanes
    mode: Lanes
    long_sizes: View

    def position(self, coordinate: Lanes, normalized: Lanes, between: Lanes, offset: Lanes) -> Lanes:
        """In fixed point. To filter `between` texels, it is measured from their centres, and rounded."""
        value = clamp(where(is_nan(coordinate), 0, flushed(coordinate)), -(2.0**30), 2.0**30).to(F64)
        extra_bits = (self.size > self.long_sizes[0]).to(S32) + (self.size > self.long_sizes[1]).to(S32)
        steps = (constant(1 << _NORMALIZED_BITS, S32) << extra_bits).to(F64)
        fraction = floor(value * steps) / steps
        repeats = (self.mode == AddressMode.WRAP) | (self.mode == AddressMode.MIRROR)
        fraction = where(repeats, fraction - floor(fraction * 0.5) * 2, fraction)
        texels = where(normalized, fraction * self.size.to(F64), value)
        fixed = floor(clamp(texels, -(2.0**20), 2.0**20) * ONE + between.to(F64) * 0.5).to(S32)
        return fixed - where(between, ONE // 2, 0) + offset * ONE

    def confined(self, position: Lanes) -> Lanes:
        """Clamping applies to the position, so a texel at the edge gets the whole weight."""
        return where(self.mode == AddressMode.CLAMP, clamp(position, 0, (self.size - 1) * ONE), position)

    def texel(self, unbounded: Lanes) -> Lanes:
        """The texel that stands for an index. In border mode it stays outside."""
        period = where(self.mode == AddressMode.MIRROR, 2 * self.size, self.size)
        wrapped = unbounded - floor(unbounded.to(F32) / period.to(F32)).to(S32) * period
        index = where(wrapped < self.size, wrapped, period - 1 - wrapped)
        index = where(self.mode == AddressMode.CLAMP, clamp(unbounded, 0, self.size - 1), index)
        return where(self.mode == AddressMode.BORDER, unbounded, index)


def floor(value: Lanes) -> Lanes:
    return intrinsic("floor", value)
