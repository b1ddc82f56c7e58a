"""Looks into the functions that are marked `@native`."""

from types import FunctionType
from typing import Any


def is_native(value: object) -> bool:
    return isinstance(value, FunctionType) and hasattr(value, "is_native")


def used_globals(function: FunctionType) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}
