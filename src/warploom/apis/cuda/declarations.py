"""Each API call is declared once, as an annotated function. The shim's entry points are made from this table."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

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
    capturable: bool = True  # otherwise it is refused during a capture, whose graph would leave it out


DECLARATIONS: dict[str, Declaration] = {}


def api(
    *names: str, deferred: bool = False, before_init: bool = False, capturable: bool = True, **fixed: object
) -> Callable[[F], F]:
    """Declares the runtime's and the driver's calls of these names, and their per-thread-stream forms.

    These calls lack the function's parameters that are named in `fixed`, which gives their values.
    """

    def register(function: F) -> F:
        code = function.__code__
        assert fixed.keys() <= function.__annotations__.keys(), f"{names[0]} fixes a parameter that it does not have"
        for name in code.co_varnames[2 if deferred else 1 : code.co_argcount - len(function.__defaults__ or ())]:
            is_given = name in fixed or _comes_from_c(function.__annotations__.get(name))
            assert is_given, f"give {names[0]}'s parameters types from cuda/arguments.py"
        declare(names, Declaration(*bind(function, fixed), deferred, before_init, capturable))
        return function

    return register


def bind(function: Callable[..., Any], fixed: Mapping[Any, object]) -> tuple[Callable[..., Any], list[Argument]]:
    """A function of plain C arguments that calls this one, and those arguments.

    A parameter that is a dataclass takes one argument for each field. A key of `fixed` is a parameter's name,
    `parameter.field`, or an annotation.
    """
    arguments = []

    def reader(name: str, hint: Any) -> Callable[[Iterator[object]], object]:
        if name in fixed or hint in fixed:
            return lambda values: fixed[name if name in fixed else hint]
        if is_dataclass(hint):
            parts = [reader(f"{name}.{field.name}", field.type) for field in fields(hint)]
            return lambda values: cast(Any, hint)(*(read(values) for read in parts))
        arguments.append(argument_in(hint))
        return next

    hints = (item for item in function.__annotations__.items() if item[0] != "return")
    readers = {name: reader(name, hint) for name, hint in hints if name in fixed or _comes_from_c(hint)}
    if all(read is next for read in readers.values()):
        return function, arguments

    @wraps(function)
    def bound(first: object, *given: object) -> Any:
        values = iter(given)
        return function(first, **{name: read(values) for name, read in readers.items()})

    return bound, arguments


def _comes_from_c(hint: Any) -> bool:
    if is_dataclass(hint):
        return all(hasattr(field.type, "__metadata__") for field in fields(hint))
    return hasattr(hint, "__metadata__")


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
