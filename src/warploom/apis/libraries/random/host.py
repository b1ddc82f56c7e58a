"""A host generator's values, which need no device. kernels/random.cu makes the same ones for a device's."""

from collections.abc import Callable
from enum import IntEnum
from typing import TypeAlias

import numpy as np

from warploom.apis.libraries.formats import Array
from warploom.apis.libraries.random.seeding import WEYL_STEP, WORD

# It advances the states of some sequences, given their numbers and the seed, and gives so many words of each.
Draw: TypeAlias = Callable[[Array, Array, int, int], list[Array]]
PHILOX_ROUNDS = 10


class Distribution(IntEnum):
    BITS = 0
    UNIFORM = 1
    NORMAL = 2
    LOG_NORMAL = 3


def draw_xorwow(states: Array, sequences: Array, seed: int, count: int) -> list[Array]:
    words = []
    for _ in range(count):
        mixed, last = states[:, 0] ^ states[:, 0] >> 2, states[:, 4]
        states[:, :4] = states[:, 1:5]
        states[:, 4] = last ^ last << 4 ^ mixed ^ mixed << 1
        states[:, 5] += WEYL_STEP
        words.append(states[:, 4] + states[:, 5])
    return words


def draw_philox(counters: Array, sequences: Array, seed: int, count: int) -> list[Array]:
    words: list[Array] = []
    while len(words) < count:
        x, y, z, w = counters & WORD, counters >> 32, sequences.astype("u8"), np.zeros_like(counters)
        for number in range(PHILOX_ROUNDS):
            low_key, high_key = seed + number * 0x9E3779B9 & WORD, (seed >> 32) + number * 0xBB67AE85 & WORD
            first, second = x * 0xD2511F53, z * 0xCD9E8D57
            x, y, z, w = second >> 32 ^ y ^ low_key, second & WORD, first >> 32 ^ w ^ high_key, first & WORD
        words += [each.astype("u4") for each in (x, y, z, w)]
        counters += 1
    return words


def words_of(draw: Draw, states: Array, seed: int, groups: range, whole_end: int, words_a_group: int) -> Array:
    """Each group comes from the next sequence. Those from `whole_end` on are left for a later call to finish."""
    rounds = []
    for start in groups[:: len(states)]:
        numbers = np.arange(start, min(start + len(states), groups.stop))
        sequences, is_whole = numbers % len(states), numbers < whole_end
        advanced = states[sequences]
        rounds.append(np.column_stack(draw(advanced, sequences, seed, words_a_group)).ravel())
        states[sequences[is_whole]] = advanced[is_whole]
    return np.concatenate(rounds)


def values_of(words: Array, dtype: str, distribution: Distribution, mean: float, deviation: float) -> Array:
    if distribution is Distribution.BITS:
        return words
    if dtype == "f4":
        uniform = words.astype("f4") * 2**-32 + 2**-33
    else:
        uniform = (words[::2] ^ words[1::2].astype("u8") << 21).astype("f8") * 2**-53 + 2**-54
    if distribution is Distribution.UNIFORM:
        return np.asarray(uniform)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2], dtype="f8")), (uniform[1::2] * (2 * np.pi)).astype("f8")
    normal = mean + deviation * np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]).ravel()
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(normal) if distribution is Distribution.LOG_NORMAL else normal, dtype)
