"""Reads a channel of one texel for each lane, and converts it."""

import struct
from typing import NamedTuple

from warploom.isa.lanes.control import Variable, routine, when
from warploom.isa.lanes.functions import maximum
from warploom.isa.lanes.memory import View, constant_bytes, gather, load, store
from warploom.isa.lanes.types import F16, F32, U16, U32, U64
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.textures.images import is_among
from warploom.isa.semantics.textures.srgb import LINEAR_FROM_SRGB
from warploom.isa.state.records import WARP_SIZE
from warploom.isa.state.textures import Channel, Encoding


class Texels(NamedTuple):
    """One channel of an image, as the words that a routine takes. Its `size` bytes are known to be mapped."""

    channel_address: Lanes
    address: Lanes
    size: Lanes

    @property
    def channel(self) -> View:
        return View(Channel, self.channel_address)

    def is_any(self, *encodings: Encoding) -> Lanes:
        return is_among(self.channel.encoding, encodings)

    @property
    def is_signed(self) -> Lanes:
        return self.is_any(Encoding.SIGNED, Encoding.SIGNED_FRACTION)

    @property
    def is_fraction(self) -> Lanes:
        return self.is_any(Encoding.UNSIGNED_FRACTION, Encoding.SIGNED_FRACTION)

    @property
    def is_half(self) -> Lanes:
        is_narrow: Lanes = self.channel.bits < 32
        return self.is_any(Encoding.FLOAT, Encoding.SRGB) & is_narrow

    def read(self, offsets: Lanes) -> Lanes:
        """The stored integer, or outside the image the border's. An unsigned fraction repeats to fill 16 bits."""
        channel = self.channel
        offsets += (channel.position // 32 * 4).to(U64)
        inside, place = offsets < self.size, self.address + offsets
        word = gather(place & -4, U32, inside) >> (place.to(U32) % 4 * 8 + channel.position % 32)
        field, unused = where(inside, word, channel.border) << 32 - channel.bits, 32 - channel.bits
        value = where(self.is_signed, field.signed >> unused, field >> unused)
        repeated = where(channel.bits == 2, value * 0x5555, (field | field >> channel.bits) >> 16)
        return where(self.is_any(Encoding.UNSIGNED_FRACTION), where(inside, repeated, channel.border), value)

    def decoded(self, stored: Lanes) -> Lanes:
        """Turns halves and sRGB bytes into the bits of an f32."""
        value, channel = Variable(stored), self.channel
        with when(self.is_any(Encoding.SRGB)):
            table = constant_bytes(struct.pack("<256f", *LINEAR_FROM_SRGB))
            value.value = gather(table + (value.value & 0xFF).to(U64) * 4, U32)
        with when(self.is_any(Encoding.FLOAT) & (channel.bits == 16)):
            half = value.value.unsigned
            # A NaN keeps its payload, and stays signalling.
            special = half >> 15 << 31 | 0x7F80_0000 | half << 13 & 0x7F_FFFF
            value.value = where(half & 0x7C00 == 0x7C00, special, half.to(U16).as_type(F16).to(F32).unsigned)
        return value.value


def as_fraction(value: Lanes, bits: Lanes, is_signed: Lanes) -> Lanes:
    """The f32 encoding of a normalized integer."""
    highest = (constant(1, U32) << bits - is_signed.to(U32)) - 1
    return maximum(value.to(F32) / highest.to(F32), -1).signed


@routine
def fetch_texels(channel: Lanes, address: Lanes, size: Lanes, offsets: Lanes, results: Lanes) -> None:
    texels = Texels(channel, address, size)
    value = texels.decoded(texels.read(load(offsets, U64, WARP_SIZE)))
    store(results, value)
    with when(texels.is_fraction):
        bits = where(texels.channel.bits == 2, 16, texels.channel.bits)
        store(results, as_fraction(where(texels.is_signed, value, value >> 16 - bits), bits, texels.is_signed))
