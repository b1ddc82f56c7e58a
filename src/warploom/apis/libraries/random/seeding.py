"""The state in which each of a generator's sequences starts."""

from functools import cache

import numpy as np

from warploom.apis.libraries.formats import Array

XORWOW_SEQUENCES, PHILOX_SEQUENCES = 4096, 65536
PHILOX_GROUP = 4
STATE_BITS = 160
SEQUENCE_SPACING_BITS = 67  # XORWOW's sequences are one sequence, entered 2^67 steps apart
WEYL_STEP = 362437
WORD = (1 << 32) - 1


def philox_states(seed: int, offset: int) -> Array:
    """The seed is the key, and no part of the state."""
    rounds, ahead = divmod(offset // PHILOX_GROUP, PHILOX_SEQUENCES)
    return np.asarray(rounds + (np.arange(PHILOX_SEQUENCES) < ahead), "u8")


def xorwow_states(seed: int, offset: int) -> Array:
    low, high = 1099087573 * (seed & WORD ^ 0xAAD26B49), 2591861531 * (seed >> 32 ^ 0xF7DCEFDD)
    words = [123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low]
    states = _bits(np.array([[word & WORD for word in words]], "u4"))
    steps, ahead = divmod(offset, XORWOW_SEQUENCES)
    for bit in range(steps.bit_length()):
        if steps >> bit & 1:
            states = _apply(_jump(bit), states)
    for doubling in range(XORWOW_SEQUENCES.bit_length() - 1):
        states = np.concatenate([states, _apply(_jump(SEQUENCE_SPACING_BITS + doubling), states)])
    states[:ahead] = _apply(_jump(0), states[:ahead])
    weyl = (6615241 + low + high + steps * WEYL_STEP & WORD) + WEYL_STEP * (np.arange(XORWOW_SEQUENCES) < ahead)
    return np.column_stack([_words(states), weyl.astype("u4")])


@cache
def _jump(bits: int) -> Array:
    """A step is linear over GF(2). This is the matrix of 2^bits of them."""
    if bits:
        return _apply(_jump(bits - 1), _jump(bits - 1))
    first, *middle, last = _words(np.identity(STATE_BITS, "u1")).T
    mixed = first ^ first >> 2
    return _bits(np.column_stack([*middle, last, last ^ last << 4 ^ mixed ^ mixed << 1]))


def _apply(matrix: Array, states: Array) -> Array:
    return np.asarray((states.astype("f4") @ matrix.astype("f4")).astype("u1") & 1)


def _bits(words: Array) -> Array:
    return np.unpackbits(words.view("u1"), axis=1, bitorder="little")


def _words(bits: Array) -> Array:
    return np.packbits(bits, axis=1, bitorder="little").view("u4")
