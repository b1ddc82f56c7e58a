"""The shorter names that people call a C++ function by."""

import re
from fnmatch import fnmatchcase
from functools import cache

from warploom.isa.binary.demangle import demangle
from warploom.isa.binary.names import printable

COLUMN_WIDTH = 40


@cache
def is_called(mangled: str, pattern: str) -> bool:
    """A function answers to its mangled name, its signature, and its name with or without namespaces."""
    signature = demangle(mangled).removeprefix("void ")
    instance, bare = without_brackets(signature, "()"), bare_name(signature)
    unqualified = bare + "".join(instance.partition("<")[1:])
    names = mangled, signature, instance, without_brackets(instance, "<>"), unqualified, bare
    return pattern in names or any(fnmatchcase(name, pattern) for name in names)


def bare_name(signature: str) -> str:
    """`fill` for `void space::fill<int>(int*)`."""
    return re.split("::| ", without_brackets(signature, "()", "<>").strip())[-1]


def without_brackets(text: str, *pairs: str) -> str:
    for pair in pairs:
        innermost = re.compile(f"[{pair[0]}][^{pair}]*[{pair[1]}]")
        while (shorter := innermost.sub("", text)) != text:
            text = shorter
    return text


def short_name(mangled: str) -> str:
    """As much of a signature as fits in a column."""
    name = printable(demangle(mangled)).removeprefix("void ")
    if len(name) > COLUMN_WIDTH:
        name = bare_name(name) + ("<...>" if without_brackets(name, "()").endswith(">") else "")
    return name if len(name) <= COLUMN_WIDTH else name[: COLUMN_WIDTH - 3] + "..."
