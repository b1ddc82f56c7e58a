"""Lets kernels reach the program's own pages, by moving them into shared device memory."""

import os
from dataclasses import dataclass
from mmap import PAGESIZE

from warploom.apis.cuda.mappings import MappedRange, mappings_within, open_file
from warploom.apis.cuda.program import Program
from warploom.device.memory.allocations import Access, Allocation
from warploom.errors import UnsupportedError
from warploom.memory.arena import DeviceMemory
from warploom.memory.layout import Zone
from warploom.memory.shared_file import is_shared_file
from warploom.support.sizes import round_up


class UnreachablePagesError(UnsupportedError):
    pass


@dataclass
class _EdgePage:
    home: int  # an allocation of its own, since it may outlive the registration that came first
    users: int = 0


class SharedPages:
    """Registrations do not overlap, but one's last page may be another's first."""

    def __init__(self, program: Program, memory: DeviceMemory) -> None:
        self._program = program
        self._memory = memory
        self._edges: dict[int, _EdgePage] = {}
        self._in_files: set[Allocation] = set()

    def share(self, registration: Allocation) -> None:
        start, end = _pages_of(registration)
        mappings = list(mappings_within(self._program.pid, start, end))
        if any(mapping.is_shared and not is_shared_file(mapping.path) for mapping in mappings):
            window = self._map_file(mappings, start, end, registration.access)
            self._in_files.add(registration)
        else:
            window = self._new_window(end - start, registration.access)
            with self._program.held():
                self._move(start, end - PAGESIZE, window)
        registration.device_address = window + registration.address - start

    def release(self, registration: Allocation) -> None:
        start, end = _pages_of(registration)
        window = registration.device_address - (registration.address - start)
        if registration in self._in_files:
            self._in_files.remove(registration)
        else:
            with self._program.held():
                self._move_back(start, end - PAGESIZE)
        self._memory.pages.map_shared(window, end - start, window)
        self._memory.free(window)

    def _new_window(self, size: int, access: Access) -> int:
        if access is Access.READ:
            return self._memory.allocate_read_only(size)
        return self._memory.allocate(size, Zone.PINNED, PAGESIZE)

    def _move(self, first: int, last: int, window: int) -> None:
        for page in {first, last}:
            if page not in self._edges:
                self._edges[page] = _EdgePage(self._memory.allocate(PAGESIZE, Zone.SHARED, PAGESIZE))
                self._program.share(page, PAGESIZE, self._edges[page].home)
            self._edges[page].users += 1
            self._memory.pages.map_shared(window + page - first, PAGESIZE, self._edges[page].home)
        if (inner_bytes := last - first - PAGESIZE) > 0:
            self._program.share(first + PAGESIZE, inner_bytes, window + PAGESIZE)

    def _move_back(self, first: int, last: int) -> None:
        if (inner_bytes := last - first - PAGESIZE) > 0:
            self._program.unshare(first + PAGESIZE, inner_bytes)
        for page in {first, last}:
            self._edges[page].users -= 1
            if not self._edges[page].users:
                self._program.unshare(page, PAGESIZE)
                self._memory.free(self._edges.pop(page).home)

    def _map_file(self, mappings: list[MappedRange], start: int, end: int, access: Access) -> int:
        """Moving these pages would cut them off from their file, and from other processes."""
        mapping, *others = mappings
        if others or (file := open_file(self._program.pid, mapping)) is None:
            raise UnreachablePagesError(
                "kernels can reach registered MAP_SHARED memory only in one mapping of a writable file that has a name "
                "or is still open"
            )
        try:
            window = self._new_window(end - start, access)
            self._memory.pages.map_file(window, end - start, file, mapping.offset + start - mapping.start)
        finally:
            os.close(file)
        return window


def _pages_of(registration: Allocation) -> tuple[int, int]:
    return registration.address // PAGESIZE * PAGESIZE, round_up(registration.address + registration.size, PAGESIZE)
