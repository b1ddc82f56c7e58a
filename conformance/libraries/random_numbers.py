"""cuRAND's distributions, alone and one after another, with offsets and in each ordering."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from conformance.driver import call, created, must
from conformance.libraries.answers import suite_of
from conformance.libraries.client import Case, Cases, OnDevice, answer_to, captured, contents, side_stream

GENERATORS = {"xorwow": (101, 4096), "philox": (161, 4 * 65536)}  # its curandRngType, and the values in one round
SINGLE = ["", "Uniform", "Normal", "LogNormal"]
DOUBLE = [f"{name}Double" for name in SINGLE[1:]]
WRONG_CALLS: list[tuple[Any, ...]] = [
    ("CreateGenerator", 0, 101),
    ("CreateGeneratorHost", 0, 101),
    ("CreateGenerator", np.zeros(1), 0),
    ("DestroyGenerator", 0),
    ("SetStream", 0, 0),
    ("SetGeneratorOffset", 0, 0),
    ("SetGeneratorOrdering", 0, 101),
    ("GenerateSeeds", 0),
    ("GetVersion", 0),
    ("GetProperty", 0, 0),
    ("GetProperty", 3, np.zeros(1)),
]


def cases() -> Cases:
    for generator, (code, period) in GENERATORS.items():
        for name, offset in product(SINGLE + DOUBLE, [0, 7, period - 2, (1 << 40) + 12346]):
            draws = [(name, 6), (name, 1000), (name, 2)]
            yield Case(f"{_letter(name)} {generator} {name} from {offset}", partial(_run, code, draws, offset))
        for name in SINGLE + DOUBLE:
            draws = [("", 5), (name, 2 * period + 6), ("Uniform", 3), (name, 10), ("", period + 1)]
            yield Case(f"{_letter(name)} {generator} {name} among others", partial(_run, code, draws))
            yield Case(
                f"{_letter(name)} {generator} {name} odd", partial(_run, code, [(name, 5), (name, 0), (name, 4)])
            )
            draws = [(name, 6), (name, 100)]
            tolerance = 1e-5 * ("Normal" in name)  # NVIDIA's host generators use the C library's functions
            yield Case(
                f"{_letter(name)} {generator} {name} on host", partial(_run, code, draws, on_host=True), tolerance
            )
        for ordering, name in product([100, 101, 103], ["", "Normal", "UniformDouble"]):
            run = partial(_run, code, [(name, period + 10)], ordering=ordering)
            yield Case(f"{_letter(name)} {generator} {name} ordered {ordering}", run)
        yield Case(f"S {generator} restarts", partial(_restarts, code))
        yield Case(f"S {generator} wrong calls", partial(_wrong_calls, code))
        for on_host, is_seeded in product([False, True], repeat=2):
            yield Case(f"S {generator} captured {on_host=} {is_seeded=}", partial(_captured, code, on_host, is_seeded))
        yield Case(f"S {generator} seeded anew in a capture", partial(_captured, code, False, True, seed=5))
        for on_host, name, count in product([False, True], ["", "Normal", "UniformDouble"], [0, 4]):
            yield Case(
                f"S {generator} {count} {name} to null {on_host=}", partial(_to_null, code, on_host, name, count)
            )
        for on_host in False, True:
            yield Case(f"S {generator} orderings {on_host=}", partial(_orderings, code, on_host))
        for name in SINGLE + DOUBLE:
            draws = [("", 5), (name, 2 * period + 6), ("Uniform", 3), (name, 10), ("", 9)]
            run = partial(_run, code, draws, period - 2, on_host=True)
            yield Case(f"{_letter(name)} {generator} {name} among others on host", run, 1e-5 * ("Normal" in name))
            yield Case(f"{_letter(name)} {generator} {name} barely aligned", partial(_barely_aligned, code, name))
    for name, *arguments in WRONG_CALLS:
        yield Case(
            f"S curand{name} {[each for each in arguments if isinstance(each, int)]}",
            partial(answer_to, f"curand{name}", *arguments),
        )


def _letter(name: str) -> str:
    return "D" if name in DOUBLE else "S"


def _draw(generator: int, name: str, count: int, on_host: bool = False) -> list[Any]:
    kind = np.float64 if name in DOUBLE else np.float32
    host = np.zeros(count + 2, kind if name else "u4")
    device = None if on_host else OnDevice(host)
    status = call(f"curandGenerate{name}", generator, device or host, count, kind(0.3), kind(1.7))
    return [status, device.read() if device else host]


def _run(
    code: int, draws: list[tuple[str, int]], offset: int = 0, ordering: int = 0, on_host: bool = False
) -> list[Any]:
    generator = _new(code, on_host)
    must("curandSetPseudoRandomGeneratorSeed", generator, 0x1234_5678_9ABC_DEF0)
    must("curandSetGeneratorOffset", generator, offset)
    if ordering:
        must("curandSetGeneratorOrdering", generator, ordering)
    answers = [answer for name, count in draws for answer in _draw(generator, name, count, on_host)]
    return [*answers, call("curandDestroyGenerator", generator)]


def _restarts(code: int) -> list[Any]:
    generator = created("curandCreateGenerator", code)
    answers = _draw(generator, "", 9)
    for name, *arguments in [
        ("SetGeneratorOffset", 3),
        ("SetPseudoRandomGeneratorSeed", 8),
        ("SetPseudoRandomGeneratorSeed", 8),
        ("GenerateSeeds",),
        ("SetGeneratorOrdering", 101),
    ]:
        answers += [call(f"curand{name}", generator, *arguments), *_draw(generator, "", 9)]
    return answers


def _wrong_calls(code: int) -> list[Any]:
    generator = created("curandCreateGenerator", code)
    return [
        call("curandCreateGenerator", np.zeros(1), 55),
        call("curandSetGeneratorOrdering", generator, 201),
        call("curandSetQuasiRandomGeneratorDimensions", generator, 2),
        call("curandGenerateLongLong", generator, OnDevice(np.zeros(4)), 4),
        call("curandGenerate", 0, 0, 4),
        call("curandSetPseudoRandomGeneratorSeed", 0, 4),
    ]


def _new(code: int, on_host: bool) -> int:
    return created("curandCreateGenerator" + "Host" * on_host, code)


def _captured(code: int, on_host: bool, is_seeded: bool, seed: int = 0) -> list[Any]:
    generator, values = _new(code, on_host), np.zeros(8, "u4") if on_host else OnDevice(np.zeros(8, "u4"))
    answers = [call("curandSetStream", generator, side_stream())]
    if is_seeded:
        must("curandGenerateSeeds", generator)
    must("curandSetPseudoRandomGeneratorSeed", generator, seed)
    return answers + captured(lambda: call("curandGenerate", generator, values, 8), lambda: contents(values))


def _to_null(code: int, on_host: bool, name: str, count: int) -> list[Any]:
    return answer_to(f"curandGenerate{name}", _new(code, on_host), 0, count, np.float32(0), np.float32(1))


def _orderings(code: int, on_host: bool) -> list[Any]:
    return [call("curandSetGeneratorOrdering", _new(code, on_host), ordering) for ordering in (0, 99, 105, 200, 201)]


def _barely_aligned(code: int, name: str) -> list[Any]:
    kind = np.float64 if name in DOUBLE else np.float32
    values = OnDevice(np.zeros(12, kind if name else "u4"))
    start = values.address + values.content.itemsize
    return [call(f"curandGenerate{name}", _new(code, False), start, 10, kind(0.3), kind(-1.7)), values.read()]


SUITE = suite_of(cases)
