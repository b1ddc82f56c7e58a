"""Structures in raw memory that Python, Numba code and instruction handlers all share.

    class Queue(Record):
        length: i32
        head: Entry                        # stored in place
        entries: Annotated[Array[Entry], 8]  # eight, stored in place
        overflow: Array[Entry]             # a pointer to any number
        owner: Ref[Sm]                     # a pointer to one

Every integer field reads as a signed 64-bit value, whatever its stored width.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from warploom.support.sizes import round_up
from warploom.support.ulimits import DATA, is_limited

T = TypeVar("T")

i8 = Annotated[int, ctypes.c_int8]
u8 = Annotated[int, ctypes.c_uint8]
i16 = Annotated[int, ctypes.c_int16]
u16 = Annotated[int, ctypes.c_uint16]
i32 = Annotated[int, ctypes.c_int32]
u32 = Annotated[int, ctypes.c_uint32]
i64 = Annotated[int, ctypes.c_int64]
f64 = Annotated[float, ctypes.c_double]
Ref = Annotated[T, "pointer"]

CACHE_LINE_BYTES = 64
_MAP_FROM_BYTES = 1 << 16
MAP_NORESERVE = 0x4000  # Python 3.11 lacks it
# `ulimit -d` counts a mapping in full however little of it is touched, unless it is marked as a stack.
_MAP_GROWSDOWN = 0x100 if is_limited(DATA) else 0
LAZY_MAPPING = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE | _MAP_GROWSDOWN


@dataclass(frozen=True)
class Scalar:
    ctype: Any


@dataclass(frozen=True)
class RecordShape:
    record: type[Record]
    in_place: bool


@dataclass(frozen=True)
class ArrayShape:
    element: Shape
    length: int | None  # None for a pointer


Shape = Scalar | RecordShape | ArrayShape


class Field(NamedTuple):
    offset: int
    shape: Shape


class RecordLayout(NamedTuple):
    fields: dict[str, Field]
    size: int
    alignment: int


@cache
def shape_of(annotation: Any) -> Shape:
    detail = None
    if get_origin(annotation) is Annotated:
        annotation, detail = get_args(annotation)
    if get_origin(annotation) is Array:
        return ArrayShape(shape_of(get_args(annotation)[0]), detail)
    if issubclass(annotation, Record):
        return RecordShape(annotation, in_place=detail is None)
    return Scalar(detail or (ctypes.c_double if annotation is float else ctypes.c_int64))


def in_place(shape: Shape) -> bool:
    """Whether a record or an array is stored where its field is, not behind a pointer."""
    return shape.in_place if isinstance(shape, RecordShape) else isinstance(shape, ArrayShape) and bool(shape.length)


def size_and_alignment(shape: Shape) -> tuple[int, int]:
    match shape:
        case Scalar(ctype):
            return ctypes.sizeof(ctype), ctypes.sizeof(ctype)
        case RecordShape(record, True):
            return layout(record)[1:]
        case ArrayShape(element, int(length)):
            size, alignment = size_and_alignment(element)
            return size * length, alignment
    return 8, 8


def _lay_out(record: type[Record]) -> RecordLayout:
    """It also gives the class a property for each field."""
    fields, end, widest = {}, 0, record.ALIGNMENT
    for name, annotation in get_type_hints(record, include_extras=True).items():
        shape = shape_of(annotation)
        size, alignment = size_and_alignment(shape)
        fields[name] = field = Field(round_up(end, alignment), shape)
        end, widest = field.offset + size, max(widest, alignment)
        setattr(record, name, _accessor(field))
    return RecordLayout(fields, round_up(end, widest), widest)


layout = cast(Callable[["type[Record]"], RecordLayout], cache(_lay_out))  # mypy doubts that a class is hashable


def size_of(record: type[Record]) -> int:
    return layout(record).size


class _View:
    """An address, and whatever must stay alive for it and for the pointers stored behind it."""

    def __init__(self, address: int, kept: dict[int, object] | None = None) -> None:
        self._address = address
        self._kept = {} if kept is None else kept

    def _read(self, offset: int, shape: Shape) -> Any:
        address = self._address + offset
        if isinstance(shape, Scalar):
            return shape.ctype.from_address(address).value
        if not in_place(shape):
            address = ctypes.c_int64.from_address(address).value
        if isinstance(shape, RecordShape):
            return shape.record(address, self._kept)
        return Array(address, shape.element, self._kept)

    def _write(self, offset: int, shape: Shape, value: Any) -> None:
        address = self._address + offset
        if isinstance(shape, Scalar):
            shape.ctype.from_address(address).value = value
        elif in_place(shape):
            raise TypeError("a field that is stored in place is set piece by piece")
        else:
            ctypes.c_int64.from_address(address).value = value._address
            if value._kept is not self._kept:
                self._kept[address] = value


def _accessor(field: Field) -> property:
    offset, shape = field
    if isinstance(shape, Scalar):
        at = shape.ctype.from_address

        def write(view: _View, value: Any) -> None:
            at(view._address + offset).value = value

        return property(lambda view: at(view._address + offset).value, write)
    return property(lambda view: view._read(offset, shape), lambda view, value: view._write(offset, shape, value))


def _zeroed(size: int) -> tuple[int, dict[int, object]]:
    """Fresh memory on a cache line. A large piece costs nothing until it is touched."""
    buffer = mmap.mmap(-1, size, LAZY_MAPPING) if size >= _MAP_FROM_BYTES else bytearray(size + CACHE_LINE_BYTES)
    return round_up(ctypes.addressof(ctypes.c_char.from_buffer(buffer)), CACHE_LINE_BYTES), {0: buffer}


class Record(_View):
    """Subclass it, and annotate the fields. An instance is a view: copying it copies no field."""

    ALIGNMENT = 1

    def __init__(self, address: int, kept: dict[int, object] | None = None) -> None:
        layout(type(self))
        super().__init__(address, kept)

    @classmethod
    def new(cls, **fields: Any) -> Self:
        """A zeroed record, which lives as long as any view of it, and keeps alive what Python points it at."""
        record = cls(*_zeroed(size_of(cls)))
        for name, value in fields.items():
            getattr(cls, name).fset(record, value)
        return record


class Array(_View, Generic[T]):
    """Elements in a row. Like a C array, it does not know its length."""

    def __init__(self, address: int, element: Shape, kept: dict[int, object] | None = None) -> None:
        super().__init__(address, kept)
        self._element = element
        self._stride = size_and_alignment(element)[0]

    @staticmethod
    def new(element: Any, length: int) -> Array[Any]:
        shape = shape_of(element)
        address, kept = _zeroed(size_and_alignment(shape)[0] * length)
        return Array(address, shape, kept)

    @staticmethod
    def holding(element: Any, values: np.ndarray[Any, Any]) -> Array[Any]:
        """A view of a contiguous NumPy array."""
        return Array(values.ctypes.data, shape_of(element), {0: values})

    def __getitem__(self, index: int) -> T:
        element: T = self._read(index * self._stride, self._element)
        return element

    def __setitem__(self, index: int, value: T) -> None:
        self._write(index * self._stride, self._element, value)

    def numpy(self, length: int) -> np.ndarray[Any, Any]:
        """The first `length` elements, sharing their memory. Records become a structured type."""
        memory: Any = (ctypes.c_char * (length * self._stride)).from_address(self._address)
        memory.kept = self._kept
        return np.frombuffer(memory, dtype_of(self._element))


@cache
def dtype_of(shape: Shape) -> np.dtype[Any]:
    match shape:
        case Scalar(ctype):
            scalar: np.dtype[Any] = np.dtype(ctype)
            return scalar
        case RecordShape(record, True):
            fields, size, _ = layout(record)
            formats = [dtype_of(field.shape) for field in fields.values()]
            offsets = [field.offset for field in fields.values()]
            return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})
        case ArrayShape(element, int(length)):
            return np.dtype((dtype_of(element), (length,)))
    return np.dtype(np.int64)
