"""Launches that the user names: by index, by kernel, or both."""

import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from warploom.errors import InputError
from warploom.isa.binary.signatures import is_called

_RANGE = re.compile(r"([0-9]{1,18})(-([0-9]{0,18}))?")


class Position(NamedTuple):
    kernel: str  # mangled
    among_all: int  # both count from 0
    among_its_own: int


class LaunchCounter:
    def __init__(self) -> None:
        self._total = 0
        self._by_kernel: Counter[str] = Counter()
        self._lock = threading.Lock()

    def next(self, kernel: str) -> Position:
        with self._lock:
            position = Position(kernel, self._total, self._by_kernel[kernel])
            self._total += 1
            self._by_kernel[kernel] += 1
        return position


class Selector(NamedTuple):
    text: str
    pattern: str | None
    numbers: range

    @classmethod
    def parse(cls, text: str) -> Self:
        """`7`, `7-9`, `7-`, `NAME` or `NAME@7-9`."""
        pattern, at, numbers = (part.strip() for part in text.partition("@"))
        if not at:
            pattern, numbers = ("", pattern) if re.match(r"[-\d]|$", pattern) else (pattern, "0-")
        match = _RANGE.fullmatch(numbers)
        chosen = match and range(int(match[1]), int(match[3] or sys.maxsize - 1 if match[2] else match[1]) + 1)
        if not chosen:
            raise InputError(f"{text!r} names no launches: write 7, 7-9, 7-, a kernel's name, or NAME@7-9")
        return cls(text, pattern or None, chosen)

    def matches(self, position: Position) -> bool:
        if self.pattern is None:
            return position.among_all in self.numbers
        return position.among_its_own in self.numbers and is_called(position.kernel, self.pattern)


def is_chosen(selectors: Sequence[Selector], position: Position) -> bool:
    return any(each.matches(position) for each in selectors)


class Unmatched:
    """The selectors that have chosen no launch so far."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._selectors, self._launches = list(selectors), 0

    def add(self, position: Position) -> None:
        self._launches += 1
        self._selectors = [each for each in self._selectors if not each.matches(position)]

    def complaints(self) -> list[str]:
        return [f"{each.text!r} matches none of the program's {self._launches:,} launches" for each in self._selectors]
