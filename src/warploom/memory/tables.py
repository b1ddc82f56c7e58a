"""The tables that kernels check their addresses against."""

import ctypes
import mmap
from dataclasses import dataclass

from warploom.memory.layout import ARENA_BASE, PAGE_BITS, PAGE_COUNT
from warploom.native.records import LAZY_MAPPING


@dataclass(eq=False)
class Reach:
    """The devices whose kernels may use some memory. `DeviceMemory.set_reach` changes them."""

    devices: frozenset[int]


class PageTable:
    """A uint64 (start, end) for each page that kernels can reach: the mapped run that holds it, else (0, 0)."""

    def __init__(self) -> None:
        self._bytes = mmap.mmap(-1, PAGE_COUNT * 16, flags=LAZY_MAPPING)
        self._words = memoryview(self._bytes).cast("Q")
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._bytes))

    def extent(self, address: int) -> tuple[int, int]:
        """The start and end of the mapped run that holds an address, else (0, 0)."""
        page = (address - ARENA_BASE >> PAGE_BITS) % PAGE_COUNT
        start, end = self._words[2 * page], self._words[2 * page + 1]
        return (start, end) if start <= address < end else (0, 0)

    def set_accessible(self, start: int, size: int, accessible: bool) -> None:
        entry = (start | (start + size) << 64 if accessible else 0).to_bytes(16, "little")
        first, count = (start - ARENA_BASE >> PAGE_BITS) % PAGE_COUNT, size >> PAGE_BITS
        self._bytes[16 * first : 16 * (first + count)] = entry * count
