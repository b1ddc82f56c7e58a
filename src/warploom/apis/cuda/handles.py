"""The numbers by which the program names the simulator's objects."""

from itertools import count
from typing import TypeVar

from warploom.device.status import DeviceError, Status

T = TypeVar("T")

# Handles look like aligned pointers, lie where nothing is mapped, and are never reused.
FIRST_HANDLE = 0x1F00_0000_0000


class Handles:
    def __init__(self) -> None:
        self._numbers = count(FIRST_HANDLE, 16)
        self._objects: dict[int, object] = {}
        self._handles: dict[int, int] = {}

    def of(self, thing: object) -> int:
        """The object's handle, made on first use. None is the null handle."""
        if thing is None:
            return 0
        if id(thing) not in self._handles:
            handle = next(self._numbers)
            self._objects[handle] = thing
            self._handles[id(thing)] = handle
        return self._handles[id(thing)]

    def get(self, handle: int, kind: type[T], status: Status = Status.INVALID_HANDLE) -> T:
        thing = self._objects.get(handle)
        if not isinstance(thing, kind):
            raise DeviceError(status, f"{handle:#x} is not the handle of a {kind.__name__}")
        return thing

    def every(self, kind: type[T]) -> list[T]:
        return [thing for thing in list(self._objects.values()) if isinstance(thing, kind)]

    def drop(self, thing: object) -> None:
        self._objects.pop(self._handles.pop(id(thing), 0), None)
