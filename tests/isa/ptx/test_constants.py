"""ptxas is the oracle: it evaluates the same initialisers into a cubin."""

import random

from tests.support.ptx_text import HEADER, parse_all
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.targets import Target

LITERALS = ["0", "1", "7", "63", "017", "0b101", "3U", "0x7fffffffffffffff", "0x8000000000000000", "0xFFFFFFFFFFFFFFFF"]
OPERATORS = ["+", "-", "*", "<<", ">>", "<", ">", "<=", ">=", "==", "!=", "&", "^", "|", "&&", "||"]


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice([*LITERALS, "WARP_SZ"])
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            f"{a} {rng.choice(OPERATORS)} {b}",
            f"({a} {rng.choice(OPERATORS)} {b})",
            f"{rng.choice(['-', '+', '!', '~', '(.s64)', '(.u64)'])} {a}",
            f"({a} ? {b} : {c})",
            f"(({a}) {rng.choice('/%')} {rng.choice(['3', '-5', '7U'])})",
        ]
    )


def values_by_ptxas_and_parser(declarations):
    text = HEADER + "".join(f".visible .global {line.replace('$', f'v{n}')};\n" for n, line in enumerate(declarations))
    cubin = Cubin(assemble(text.encode(), Target.parse("sm_90"), "test.ptx"))
    symbols = {symbol.name: symbol for symbol in cubin.symbols}
    theirs, ours = {}, {}
    for line, variable in zip(declarations, parse_all(text).variables.values(), strict=True):
        symbol = symbols[variable.name]
        content = bytes(cubin.sections[symbol.section].content[symbol.value : symbol.value + symbol.size])
        theirs[line] = content.ljust(symbol.size, b"\0").hex()
        ours[line] = variable.initial.ljust(variable.size, b"\0").hex()
    return theirs, ours


def test_random_integer_expressions_have_the_values_that_ptxas_gives():
    rng = random.Random(1)
    theirs, ours = values_by_ptxas_and_parser([f".u64 $ = {random_expression(rng, 4)}" for _ in range(2000)])
    assert ours == theirs


def test_initialisers_have_the_bytes_that_ptxas_gives():
    theirs, ours = values_by_ptxas_and_parser(
        [
            ".u32 $[3][2] = {{1}, {3, 4}}",
            ".u16 $[][2] = {{1}, {3, 4}}",
            ".v2 .u32 $[2] = {{1, 2}, {3, 4}}",
            ".b8 $[] = {1, 2, 255}",
            ".b8 $[5] = {256, -1, 010, 0x0a}",
            ".u32 $[2] = {0xff00(0x1234), 5}",
            ".u64 $ = 0x12345678123456789",
            ".u64 $ = 1.5 < 2.0",
            ".b128 $ = -5",
            ".f32 $[] = {0.1, 1e40, -1e-50, 1.0 / 3.0, 0d3ff0000010000001, 0f7f800001}",
            ".f64 $[] = {.1, 1.e3, -0.0, 2.0 * (0.1 + 0.2), 0f3f800000, -0d3ff0000000000000}",
            ".b32 $ = 1.5",
        ]
    )
    assert ours == theirs
