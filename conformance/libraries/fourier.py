"""cuFFT's transforms in each type, rank and layout, and its answers to wrong calls."""

import math
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from conformance.driver import call, created, must
from conformance.libraries.answers import suite_of
from conformance.libraries.client import TYPES, Array, Case, Cases, OnDevice, answer_to, stored

# A transform's cufftType, and the letters of its input and output.
KINDS = {
    "C2C": (0x29, "CC"),
    "R2C": (0x2A, "SC"),
    "C2R": (0x2C, "CS"),
    "Z2Z": (0x69, "ZZ"),
    "D2Z": (0x6A, "DZ"),
    "Z2D": (0x6C, "ZD"),
}
SHAPES = [(1,), (2,), (64,), (45,), (101,), (286,), (8, 6), (5, 9), (4, 3, 10), (3, 1, 7)]
WRONG_PLANS = [
    ("1d", 0, 0x29, 1),
    ("1d", -4, 0x29, 1),
    ("1d", 8, 0x29, 0),
    ("1d", 8, 0x29, -1),
    ("1d", 8, 0x11, 1),
    ("2d", 8, 0, 0x29),
    ("Many", 0, np.full(4, 2, "i4"), 0, 1, 0, 0, 1, 0, 0x29, 1),
    ("Many", 4, np.full(4, 2, "i4"), 0, 1, 0, 0, 1, 0, 0x29, 1),
]


def cases() -> Cases:
    for kind, shape, layout in product(KINDS, SHAPES, ["basic", "in place", "embedded", "typed", "half embedded"]):
        letter = "Z" if "Z" in kind else "C"
        yield Case(
            f"{letter} {kind} {shape} {layout}", partial(_run, kind, shape, layout), 1e-13 if letter == "Z" else 3e-6
        )
    yield Case("C half precision", _half, 5e-3)
    for number, (suffix, *arguments) in enumerate(WRONG_PLANS):
        yield Case(f"C wrong plan {number}", partial(answer_to, f"cufftPlan{suffix}", np.zeros(1, "i4"), *arguments))
    yield Case("C wrong uses", _wrong_uses)


def _places(shape: tuple[int, ...], room: Any, step: int, batch_step: int, batches: int) -> Array:
    corner = np.arange(math.prod(room)).reshape(room)[tuple(map(slice, shape))]
    return np.asarray(np.add.outer(np.arange(batches) * batch_step, corner * step))


def _run(kind: str, shape: tuple[int, ...], layout: str) -> list[Any]:
    code, letters = KINDS[kind]
    random, is_real = np.random.RandomState(3), letters[0] != letters[1]
    batches = 1 if layout in ("basic", "in place") and len(shape) > 1 else 3
    signal = random.randn(batches, *shape) + 1j * random.randn(batches, *shape)
    if letters[1] in "SD":
        signal = np.fft.rfftn(signal.real, axes=range(1, signal.ndim))
    places: list[Array] = []
    embeddings: list[Any] = []
    for side, letter in enumerate(letters):
        spectrum = shape[-1] // 2 + 1
        held = room = (*shape[:-1], spectrum) if is_real and letter in "CZ" else shape
        if layout == "in place" and letter in "SD":
            room = (*shape[:-1], 2 * spectrum)
        padded = tuple(size + 2 + 2 * side for size in shape)
        embedding = np.array(padded, "i4"), 2 + side, (2 + side) * math.prod(padded) + 4
        embeddings += [0, 5, 7] if layout == "half embedded" and side else embedding
        sizes, step, batch_step = embedding if layout == "embedded" else (room, 1, math.prod(room))
        places.append(_places(held, sizes, step, batch_step, batches))
    content = np.zeros(4 * max(each.max() for each in places) + 8, TYPES[letters[0]][1])
    content[places[0]] = stored(signal, letters[0])
    source = OnDevice(content)
    target = source if layout == "in place" else OnDevice(np.zeros(len(content), TYPES[letters[1]][1]))
    if layout == "typed":
        types, plan = [TYPES[letter][0] for letter in letters], created("cufftCreate")
        sides = 0, 1, 0, types[0], 0, 1, 0, types[1]
        must("cufftXtMakePlanMany", plan, len(shape), np.array(shape, "i8"), *sides, batches, np.zeros(1), max(types))
    elif "embedded" in layout:
        plan = created("cufftPlanMany", len(shape), np.array(shape, "i4"), *embeddings, code, batches)
    else:
        plan = created(f"cufftPlan{len(shape)}d", *shape, code, batches)
    inverse = letters[1] in "SD" or (not is_real and sum(shape) % 2)
    status = call(
        "cufftXtExec" if layout == "typed" else f"cufftExec{kind}", plan, source, target, 1 if inverse else -1
    )
    result = target.read().view(TYPES[letters[1]][1])
    return [status, result[places[1]] if target is source else result, call("cufftDestroy", plan)]


def _half() -> list[Any]:
    plan, data, complex_half = created("cufftCreate"), OnDevice(np.random.RandomState(4).randn(128).astype("f2")), 6
    side = 0, 1, 0, complex_half
    must("cufftXtMakePlanMany", plan, 1, np.array([32]), *side, *side, 2, np.zeros(1), complex_half)
    return [call("cufftXtExec", plan, data, data, -1), data.read()]


def _wrong_uses() -> list[Any]:
    plan, unmade, data = created("cufftPlan1d", 8, 0x29, 1), created("cufftCreate"), OnDevice(np.zeros(64))
    return [
        call("cufftExecC2C", unmade, data, data, -1),
        call("cufftExecC2C", plan, data, data, 0),
        call("cufftMakePlan1d", plan, 8, 0x29, 1, np.zeros(1)),
        call("cufftDestroy", plan),
        call("cufftDestroy", plan),
        call("cufftExecC2C", plan, data, data, -1),
    ]


SUITE = suite_of(cases)
