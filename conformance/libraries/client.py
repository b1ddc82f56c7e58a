"""What the libraries' cases share: their types, and arrays on the device."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conformance.driver import call, created, must

Array: TypeAlias = NDArray[Any]
DEFAULT_DIRECTION = 4
# A type's cudaDataType and its NumPy type. NumPy's lack of a type shows as an unsigned one.
TYPES = {
    "S": (0, "f4"),
    "D": (1, "f8"),
    "H": (2, "f2"),
    "B": (3, "i1"),
    "C": (4, "c8"),
    "Z": (5, "c16"),
    "I": (10, "i4"),
    "T": (14, "u2"),
    "E4M3": (28, "u1"),
    "E5M2": (29, "u1"),
}


class Case(NamedTuple):
    name: str
    run: Callable[[], list[Any]]  # gives statuses, texts and arrays
    tolerance: float = 0  # relative to an array's norm


Cases: TypeAlias = Iterator[Case]


def answer_to(name: str, *arguments: Any) -> list[Any]:
    return [call(name, *arguments)]


@cache
def side_stream() -> int:
    return created("cudaStreamCreate")


def captured(work: Callable[[], Any], look: Callable[[], list[Any]]) -> list[Any]:
    """Captures what `work` puts on the side stream. It looks before the graph runs, and after each of two runs."""
    must("cudaStreamBeginCapture", side_stream(), 0)
    outcome = work()
    if status := call("cudaStreamEndCapture", side_stream(), graph := np.zeros(1, "u8")):
        return [outcome, status]
    answers, runnable = [outcome, status, *look()], created("cudaGraphInstantiate", graph[0], 0)
    for _ in range(2):
        must("cudaGraphLaunch", runnable, side_stream())
        answers += look()
    return answers


class OnDevice:
    def __init__(self, content: Array) -> None:
        self.content = np.ascontiguousarray(content)
        self.address = created("cudaMalloc", content.nbytes)
        must("cudaMemcpy", self.address, self.content, content.nbytes, DEFAULT_DIRECTION)

    def __int__(self) -> int:
        return self.address

    def read(self) -> Array:
        must("cudaMemcpy", result := np.empty_like(self.content), self.address, result.nbytes, DEFAULT_DIRECTION)
        return (result.astype("u4") << 16).view("f4") if result.dtype == "u2" else result


def contents(*arrays: Array | OnDevice) -> list[Any]:
    return [each.read() if isinstance(each, OnDevice) else each.copy() for each in arrays]


def small_numbers(random: np.random.RandomState, letter: str, count: int) -> Array:
    """Sums of their products are exact, in whatever order."""
    real, imaginary = random.choice([-2, -1, 1, 2], (2, count))
    return stored(real + 1j * imaginary if letter in "CZ" else real, letter)


def stored(values: Any, letter: str) -> Array:
    values = np.atleast_1d(values)
    if letter == "T":
        return np.asarray(values.real.astype("f4").view("u4") >> 16, "u2")
    if letter.startswith("E"):
        half = (values / (256 if letter == "E4M3" else 1)).astype("f2").view("u2")
        return np.asarray(half >> 8 if letter == "E5M2" else half >> 8 & 0x80 | half >> 7 & 0x7F, "u1")
    return np.asarray(values if letter in "CZ" else values.real, TYPES[letter][1])
