"""Gives Python values the types of a kernel's parameters, so that `2` reaches a `float` as 2.0."""

import re
from typing import Any, NamedTuple

import numpy as np

from warploom.errors import InputError
from warploom.isa.binary.demangle import demangle
from warploom.isa.binary.signatures import without_brackets

# The NumPy kind and size of C++ types, as the demangler spells them.
_CPP_TYPES = {
    **dict.fromkeys(("bool", "char", "signed char", "unsigned char"), "i1"),
    **dict.fromkeys(("short", "unsigned short"), "i2"),
    **dict.fromkeys(("int", "unsigned int"), "i4"),
    **dict.fromkeys(("long", "unsigned long", "long long", "unsigned long long"), "i8"),
    "__half": "f2",
    "float": "f4",
    "double": "f8",
}
_PTX_PARAMETER = re.compile(r"\.([usfb])(\d+)\b(?!.*\[)", re.DOTALL)


class ParameterType(NamedTuple):
    text: str  # for messages
    size: int
    number: str | None = None  # such as "f4", where it is known to be a number or an address
    element: str | None = None  # likewise, for what it points to


def parameter_types(name: str, sizes: list[int], ptx: str) -> list[ParameterType]:
    """From the C++ signature in a mangled name, else from PTX. Machine code knows only sizes."""
    signature = re.search(r"\((.*)\)$", without_brackets(demangle(name).replace("(anonymous namespace)", ""), "<>"))
    declaration = re.search(rf"\.entry\s+{re.escape(name)}\s*\(([^)]*)\)", re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", ptx))
    if signature and len(words := signature[1].split(", ")) == len(sizes):
        return list(map(_cpp_type, words, sizes))
    if declaration and len(words := declaration[1].split(",")) == len(sizes):
        return list(map(_ptx_type, words, sizes))
    return [ParameterType(f"{size} bytes", size) for size in sizes]


def _cpp_type(text: str, size: int) -> ParameterType:
    plain = re.sub(r" ?\b(const|volatile|restrict)\b", "", text)
    if plain.endswith("*"):
        element = _CPP_TYPES.get(plain[:-1])
        return ParameterType(text, size, "i8", None if element == "i1" else element)  # bytes may be of anything
    return ParameterType(text, size, _CPP_TYPES.get(plain))


def _ptx_type(text: str, size: int) -> ParameterType:
    if not (match := _PTX_PARAMETER.search(text)) or match[1] == "b":
        return ParameterType(f"{size} bytes", size)
    return ParameterType(match[0], size, f"{'f' if match[1] == 'f' else 'i'}{size}")


def check_array(dtype: np.dtype[Any], parameter: ParameterType, place: str) -> None:
    fits = parameter.size == 8 and parameter.number in (None, "i8") and parameter.element in (None, _code(dtype))
    if not fits or dtype.hasobject or not dtype.isnative:
        raise InputError(f"{place} is {parameter.text}, and cannot take an array of {dtype}")


def packed(value: object, parameter: ParameterType, place: str) -> bytes:
    """The bytes of a value that is not an array."""
    number, size = parameter.number, parameter.size
    if number and isinstance(value, np.number | np.bool):
        value = value.item()
    if isinstance(value, np.generic | bytes):
        if len(content := value if isinstance(value, bytes) else value.tobytes()) == size:
            return content
    elif not number and isinstance(value, int | float):
        raise InputError(f"{place} is {parameter.text}, of unknown type: give a NumPy scalar, such as np.float32(2)")
    elif number and number[0] == "f" and isinstance(value, int | float):
        return np.array(value, number).tobytes()
    elif isinstance(value, int) and -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        return value.to_bytes(size, "little", signed=value < 0)
    raise InputError(f"{place} is {parameter.text}, and cannot take {value!r:.60}")


def _code(dtype: np.dtype[Any]) -> str:
    return f"{'i' if dtype.kind == 'u' else dtype.kind}{dtype.itemsize}"
