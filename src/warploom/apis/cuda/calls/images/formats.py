"""How the runtime, the driver and resource views each spell a texel format."""

from typing import Any

from warploom.apis.cuda.headers import enum_names
from warploom.device.images.texel_formats import FRACTION_BITS, PACKED_BITS, ChannelKind, TexelFormat
from warploom.device.status import Status, require
from warploom.errors import UnsupportedError

_COUNTS = (1, 2, 4)
# The driver names a channel's type, and counts the channels apart. These are in the order of the views' formats.
_CHANNEL_TYPES = {
    0x01: (8, ChannelKind.UNSIGNED),
    0x08: (8, ChannelKind.SIGNED),
    0x02: (16, ChannelKind.UNSIGNED),
    0x09: (16, ChannelKind.SIGNED),
    0x03: (32, ChannelKind.UNSIGNED),
    0x0A: (32, ChannelKind.SIGNED),
    0x10: (16, ChannelKind.FLOAT),
    0x20: (32, ChannelKind.FLOAT),
}
_PLAIN = {
    (code, count): TexelFormat((bits,) * count, kind)
    for code, (bits, kind) in _CHANNEL_TYPES.items()
    for count in _COUNTS
}
_DRIVER_FORMATS = {
    **_PLAIN,
    **{
        (0xC0 + index, len(bits)): TexelFormat(bits, ChannelKind.UNSIGNED_FRACTIONS + index)
        for index, bits in enumerate(FRACTION_BITS * 2)
    },
    (0x50, 4): TexelFormat(PACKED_BITS, ChannelKind.PACKED),
}
_DRIVER_SPELLINGS = {format: spelling for spelling, format in _DRIVER_FORMATS.items()}
_VIEW_FORMATS = dict(enumerate(_PLAIN.values(), start=1))


def from_channels(channels: Any) -> TexelFormat:
    """Reads a cudaChannelFormatDesc."""
    bits = [channels.x, channels.y, channels.z, channels.w]
    while bits and not bits[-1]:
        bits.pop()
    return TexelFormat(tuple(bits), channels.f)


def as_channels(format: TexelFormat) -> dict[str, int]:
    return dict(zip("xyzw", format.bits, strict=False), f=format.kind)


def from_driver(code: int, count: int) -> TexelFormat:
    _check_simulated(code, "CUarray_format", {code for code, _ in _DRIVER_FORMATS})
    require((code, count) in _DRIVER_FORMATS, f"no texel has {count} channels of format {code:#x}")
    return _DRIVER_FORMATS[code, count]


def for_driver(format: TexelFormat) -> tuple[int, int]:
    """The format's code, and the number of channels."""
    return _DRIVER_SPELLINGS[format]


def from_view(code: int) -> TexelFormat:
    _check_simulated(code, "CUresourceViewFormat", {0, *_VIEW_FORMATS})
    require(code in _VIEW_FORMATS, "the view has no format", Status.INVALID_VALUE)
    return _VIEW_FORMATS[code]


def _check_simulated(code: int, enum: str, simulated: set[int]) -> None:
    if code not in simulated and (name := enum_names(enum).get(code)):
        raise UnsupportedError(f"the texture format {name} is not simulated")
