"""Texture and surface objects. Each is a record in device memory, and its handle says where."""

from enum import IntEnum
from typing import Annotated

from warploom.isa.state.records import WARP_SIZE
from warploom.memory.layout import ARENA_BASE
from warploom.native.records import Array, Record, i32, i64, u32

DESCRIPTOR_BYTES = 512
HANDLE_ORIGIN = ARENA_BASE - DESCRIPTOR_BYTES  # handles count descriptors from here, so that none is zero
ROW_ALIGNMENT = 16  # of an array: its widest surface access
TEXTURE_TAG, SURFACE_TAG = 0x7E87_0B1E, 0x50FA_CE0B
FRACTION_BITS = 8  # of positions, weights and levels of detail


class Layout(IntEnum):
    """An instruction that expects another layout reads zeros."""

    BUFFER = 0
    LINES = 1  # 1D with layers
    FLAT = 2  # 1D, and 2D with or without layers
    VOLUME = 3
    CUBE = 4


class Encoding(IntEnum):
    UNSIGNED = 0
    SIGNED = 1
    UNSIGNED_FRACTION = 2
    SIGNED_FRACTION = 3
    FLOAT = 4
    SRGB = 5


class AddressMode(IntEnum):
    """Numbered as in CUDA."""

    WRAP = 0
    CLAMP = 1
    MIRROR = 2
    BORDER = 3


class Channel(Record):
    position: u32  # in bits, within a texel
    bits: u32
    encoding: u32
    border: u32  # encoded as a texel is; an unsigned fraction is widened to 16 bits


class Descriptor(Record):
    tag: u32
    layout: u32
    start: i64
    size: i64
    extent: Annotated[Array[u32], 3]  # the third counts slices, layers or faces
    reported_extent: Annotated[Array[u32], 3]  # what a query answers
    axes: u32  # how many of those are halved from one level to the next
    texel_bytes: u32
    channel_count: u32
    channels: Annotated[Array[Channel], 4]
    level_count: u32
    # A whole row each, so that every lane can look up its own level at once.
    level_starts: Annotated[Array[u32], WARP_SIZE]  # in units of ROW_ALIGNMENT
    row_pitches: Annotated[Array[u32], WARP_SIZE]
    address_modes: Annotated[Array[u32], 3]
    normalized_coordinates: u32
    # A normalized coordinate keeps one more fraction bit for each of these sizes that its axis exceeds.
    long_axis_sizes: Annotated[Array[Annotated[Array[u32], 2]], 3]
    linear: u32
    linear_levels: u32
    seamless: u32
    anisotropy: u32
    level_bias: i32
    lowest_level: i32
    highest_level: i32
