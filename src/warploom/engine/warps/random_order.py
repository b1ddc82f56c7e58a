"""The random choices of a seeded run."""

from warploom.native.functions import native
from warploom.native.intrinsics import highest_bit

_BITS = (1 << 62) - 1


@native
def scrambled(value: int) -> int:
    """62 bits that look random."""
    value = (value ^ value >> 31 & _BITS) * 0x2545F4914F6CDD1D & _BITS
    value = (value ^ value >> 29) * 0x369DEA0F31A53F85 & _BITS
    return value ^ value >> 32


@native
def shuffled(number: int, count: int, window: int, seed: int) -> int:
    """Permutes the numbers below `count`, each within its window.

    Programs count on earlier blocks having started, so a window is no more than the GPU holds at once.
    """
    first = number - number % window
    size, key = min(window, count - first), scrambled(seed + first)
    bits = highest_bit(size) + 1
    number -= first
    while True:  # a permutation of more numbers, repeated until it gives one of these
        for turn in range(3):
            number = number * (key >> 8 * turn | 1) + (key >> 30 + 8 * turn) & (1 << bits) - 1
            number ^= number >> (bits + 1 >> 1)
        if number < size:
            return first + number
