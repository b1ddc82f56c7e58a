"""The shuffling of shared memory that tensor copies and `wgmma` agree on."""

from warploom.isa.lanes.values import Lanes


def swizzled(address: Lanes, swizzle: Lanes, base_offset: Lanes | int = 0) -> Lanes:
    """Permutes the 16-byte pieces in each run of `16 << swizzle` bytes, by the number of their 128-byte row."""
    return address ^ ((address >> 7) - base_offset & (1 << swizzle) - 1) << 4
