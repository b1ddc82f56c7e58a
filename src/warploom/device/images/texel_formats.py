"""The formats of texels, and how a sampler reads each."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from warploom.device.status import Status, require
from warploom.errors import UnsupportedError
from warploom.isa.state.textures import Encoding


class ChannelKind(IntEnum):
    """As cudaChannelFormatKind. Between SIGNED_FRACTIONS and PACKED are the block-compressed formats."""

    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2
    NONE = 3
    NV12 = 4
    UNSIGNED_FRACTIONS = 5  # six kinds each, as in `FRACTION_BITS`
    SIGNED_FRACTIONS = 11
    PACKED = 31


FRACTION_BITS = [(bits,) * count for bits in (8, 16) for count in (1, 2, 4)]
PACKED_BITS = (10, 10, 10, 2)
_PLAIN_BITS = [*FRACTION_BITS, (32,), (32, 32), (32,) * 4]


class TexelFormat(NamedTuple):
    bits: tuple[int, ...]  # of each channel that it has
    kind: int

    @property
    def size(self) -> int:
        return sum(self.bits) // 8

    def check(self) -> None:
        is_compressed = ChannelKind.SIGNED_FRACTIONS + len(FRACTION_BITS) <= self.kind < ChannelKind.PACKED
        if is_compressed or self.kind == ChannelKind.NV12:
            raise UnsupportedError("block-compressed and planar texture formats are not simulated")
        allowed: dict[int, Sequence[tuple[int, ...]]] = {
            ChannelKind.SIGNED: _PLAIN_BITS,
            ChannelKind.UNSIGNED: _PLAIN_BITS,
            ChannelKind.FLOAT: [bits for bits in _PLAIN_BITS if bits[0] > 8],
            ChannelKind.PACKED: [PACKED_BITS],
            **{ChannelKind.UNSIGNED_FRACTIONS + index: [bits] for index, bits in enumerate(FRACTION_BITS * 2)},
        }
        exists = self.bits in allowed.get(self.kind, ())
        require(exists, f"no texel has channels of {self.bits} bits", Status.INVALID_CHANNEL_DESCRIPTOR)

    @property
    def is_integer(self) -> bool:
        return self.kind in (ChannelKind.SIGNED, ChannelKind.UNSIGNED)

    @property
    def can_be_normalized(self) -> bool:
        return self.kind not in (ChannelKind.FLOAT, ChannelKind.PACKED) and self.bits[0] < 32

    def encodings(self, normalized: bool, srgb: bool) -> list[Encoding]:
        """Of each channel. The last of two or four is alpha, which is never sRGB."""
        is_signed = self.kind == ChannelKind.SIGNED or ChannelKind.SIGNED_FRACTIONS <= self.kind < ChannelKind.PACKED
        if self.kind == ChannelKind.FLOAT:
            encoding = Encoding.FLOAT
        elif self.is_integer and not normalized:
            encoding = Encoding.SIGNED if is_signed else Encoding.UNSIGNED
        else:
            encoding = Encoding.SIGNED_FRACTION if is_signed else Encoding.UNSIGNED_FRACTION
        is_srgb = srgb and encoding is Encoding.UNSIGNED_FRACTION and self.bits[0] == 8
        colours = max(len(self.bits) - 1, 1) if is_srgb else 0
        return [Encoding.SRGB] * colours + [encoding] * (len(self.bits) - colours)


def encode_border(word: int, encoding: Encoding, bits: int) -> int:
    """A border colour, given as the bits of an f32, as a texel would hold it. An integer format takes those bits."""
    (value,) = struct.unpack("<f", struct.pack("<I", word))
    if encoding in (Encoding.UNSIGNED, Encoding.SIGNED) or bits == 32:
        return word
    if encoding is Encoding.FLOAT:
        return _truncated_half(word, value)
    is_signed = encoding is Encoding.SIGNED_FRACTION
    value = 0 if value != value else min(max(value, -is_signed), 1)
    if encoding is Encoding.SRGB:
        return round(255 * (value * 12.92 if value < 0.0031308 else 1.055 * value ** (1 / 2.4) - 0.055))
    # The unit keeps four bits more than it needs, and then rounds halves toward zero.
    kept = (8 if bits == 8 else 16) - is_signed
    steps = 1 << kept + 4
    magnitude = math.ceil(int(abs(value) * steps) / steps * ((1 << kept) - 1) - 0.5)
    return -magnitude if value < 0 else magnitude * (0x101 if kept == 8 else 1)


def _truncated_half(word: int, value: float) -> int:
    magnitude = word & 0x7FFF_FFFF
    if magnitude >= 0x7F80_0000:
        half = 0x7FFF if value != value else 0x7C00
    else:
        half = int(abs(value) * 2**24) if abs(value) < 2**-14 else min(magnitude - (112 << 23) >> 13, 0x7BFF)
    return word >> 31 << 15 | half
