"""Each API call is declared once, as an annotated function. The shim's entry points are made from this table."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar

from warploom.apis.cuda.arguments import Argument

# It gets the calling thread, then the arguments. It returns None for success, or else the call's own result.
Handler: TypeAlias = Callable[..., int | None]
F = TypeVar("F", bound=Callable[..., Any])


class Declaration(NamedTuple):
    handler: Handler
    arguments: Sequence[Argument]
    # The shim answers at once with a fresh number, and sends the call only ahead of the next ordinary one.
    # The handler gets that number before the arguments.
    deferred: bool = False
    before_init: bool = False  # a driver call that needs no cuInit


DECLARATIONS: dict[str, Declaration] = {}


def api(*names: str, deferred: bool = False, before_init: bool = False, **fixed: object) -> Callable[[F], F]:
    """Declares the runtime's and the driver's calls of these names, and their per-thread-stream forms.

    These calls lack the function's parameters that are named in `fixed`, which gives their values.
    """

    def register(function: F) -> F:
        required = function.__code__.co_argcount - len(function.__defaults__ or ())
        declaration = Declaration(*bind(function, fixed), deferred, before_init)
        given = 1 + deferred + len(declaration.arguments) + len(fixed)
        assert required <= given, f"give {names[0]}'s parameters types from cuda/arguments.py"
        declare(names, declaration)
        return function

    return register


def bind(function: Callable[..., Any], fixed: Mapping[str, object]) -> tuple[Callable[..., Any], list[Argument]]:
    """The function with some parameters fixed, and the C arguments that it still takes."""
    hints = {name: hint for name, hint in function.__annotations__.items() if hasattr(hint, "__metadata__")}
    names = [name for name in hints if name not in fixed]

    @wraps(function)
    def bound(first: object, *values: object) -> Any:
        return function(first, **dict(zip(names, values, strict=True)), **fixed)

    return bound if fixed else function, [argument_in(hints[name]) for name in names]


def declare(names: Sequence[str], declaration: Declaration) -> None:
    for name in names:
        assert name not in DECLARATIONS, f"{name} is declared twice"
        DECLARATIONS[name] = declaration


def arguments_of(function: Callable[..., Any]) -> list[Argument]:
    """Parameters with other annotations, such as the thread, do not come from C."""
    return bind(function, {})[1]


def argument_in(hint: Any) -> Argument:
    argument: Argument = hint.__metadata__[0]
    return argument


def without_stream_suffix(name: str) -> str:
    return re.sub("_pt(ds|sz)$", "", name)


def is_driver_call(name: str) -> bool:
    return not name.lstrip("_").startswith("cuda")
