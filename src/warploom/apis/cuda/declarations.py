"""Each API call is declared once, as an annotated function. The shim's entry points are made from this table."""

import re
from collections.abc import Callable, Sequence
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


def api(*names: str, deferred: bool = False, before_init: bool = False) -> Callable[[F], F]:
    """Declares the runtime's and the driver's calls of these names, and their per-thread-stream forms."""

    def register(handler: F) -> F:
        arguments, code = arguments_of(handler), handler.__code__
        required = code.co_argcount - len(handler.__defaults__ or ())
        assert required <= 1 + deferred + len(arguments), f"give {names[0]}'s parameters types from cuda/arguments.py"
        declare(names, Declaration(handler, arguments, deferred, before_init))
        return handler

    return register


def declare(names: Sequence[str], declaration: Declaration) -> None:
    for name in names:
        assert name not in DECLARATIONS, f"{name} is declared twice"
        DECLARATIONS[name] = declaration


def arguments_of(function: Callable[..., Any]) -> list[Argument]:
    """Parameters with other annotations, such as the thread, do not come from C."""
    return [argument_in(hint) for hint in function.__annotations__.values() if hasattr(hint, "__metadata__")]


def argument_in(hint: Any) -> Argument:
    argument: Argument = hint.__metadata__[0]
    return argument


def without_stream_suffix(name: str) -> str:
    return re.sub("_pt(ds|sz)$", "", name)


def is_driver_call(name: str) -> bool:
    return not name.lstrip("_").startswith("cuda")
