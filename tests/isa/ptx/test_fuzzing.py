"""Damaged text gives an error with a place, or a module that prints and reads back.

Set WARPLOOM_FUZZ_ROUNDS for a longer search.
"""

import os
import random
import re

import pytest

from tests.support.ptx_text import HEADER, MACHINE_TOUR, TOUR, kernel_text, parse_all
from warploom.errors import InputError
from warploom.isa.program.printer import format_module

ROUNDS = int(os.environ.get("WARPLOOM_FUZZ_ROUNDS", "600"))
PIECES = re.compile(r"\s+|[%.]?\w+|.")
ODDITIES = ['"', "/*", "*/", "//", "\\", "\0", "é", "²", "٣", "9" * 5000, "1e999", "0x", "::", "#", "value(", "?", "RZ"]


def damaged(rng, pieces):
    pieces = list(pieces)
    for _ in range(rng.choice((1, 1, 2, 4))):
        start = rng.randrange(len(pieces))
        other = rng.randrange(len(pieces))
        replacement = rng.choice(([], [rng.choice(ODDITIES)], [pieces[other]], pieces[other : other + 5]))
        pieces[start : start + rng.choice((0, 1, 1, 3))] = replacement
    return "".join(pieces[: rng.randrange(len(pieces))] if rng.random() < 0.1 else pieces)


def is_accepted(text):
    try:
        module = parse_all(text)
    except InputError as error:
        line, column = map(int, re.match(r"test\.ptx:(\d+):(\d+): expected ", str(error)).groups())
        assert column <= len(text.split("\n")[line - 1]) + 1
        return False
    assert parse_all(format_module(module)) == module
    return True


@pytest.mark.parametrize("text", [TOUR, MACHINE_TOUR], ids=["ptx", "sass"])
def test_damaged_text_is_refused_with_a_place_or_reads_back(text):
    pieces = PIECES.findall(text)
    assert {is_accepted(damaged(random.Random(seed), pieces)) for seed in range(ROUNDS)} == {True, False}


@pytest.mark.parametrize(
    ("text", "accepted"),
    [
        (HEADER + ".global .u32 table[2][] = {{1, 2, 3}, {4, 5}};", False),
        (kernel_text("mov.f64 %rd1, 0d7FF8000000000001 + 4.0;"), True),
        (kernel_text("ld.u32 %r1, [_];", before=".global .u32 _;"), True),
    ],
    ids=["an inner dimension without a size", "an expression that gives NaN", "a variable named like the sink"],
)
def test_what_longer_searches_found_stays_fixed(text, accepted):
    assert is_accepted(text) == accepted
