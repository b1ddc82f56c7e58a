"""Compiles a user's policy file."""

from collections.abc import Callable
from runpy import run_path
from typing import Any, get_type_hints

from warploom.errors import InputError
from warploom.native.functions import compiled
from warploom.native.introspection import is_native


def compile_policy(path: str, name: str, *parameters: type) -> tuple[int, dict[str, Any]]:
    """Returns the address of the function's code, and the file's global names."""
    signature = f"{name}({', '.join(each.__name__ for each in parameters)}) -> int"
    try:
        names = run_path(path, run_name="policy")
        function: Callable[..., int] | None = names.get(name)
        if function and is_native(function) and tuple(get_type_hints(function).values()) == (*parameters, int):
            return compiled(function, f"compiling {path}").address, names
    except Exception as error:  # anything can be wrong in a user's Python
        raise InputError(f"the policy {path} cannot be compiled: {type(error).__name__}: {error}") from None
    raise InputError(f"the policy {path} must define {signature}, annotated so and marked @native")
