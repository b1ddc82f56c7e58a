"""Declares once what several instructions have in common."""

from collections.abc import Callable
from typing import Any

from warploom.isa.definitions import F, instruction
from warploom.isa.traits import Trait


class Family:
    """Stands in for `instruction`, with some traits and keywords given. An instruction may add to or override them."""

    def __init__(self, *traits: Trait, **keywords: Any) -> None:
        self._traits, self._keywords = traits, keywords

    def __call__(self, syntax: str, *traits: Trait, **keywords: Any) -> Callable[[F], F]:
        return instruction(syntax, *self._traits, *traits, **self._keywords | keywords)
