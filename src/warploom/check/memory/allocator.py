"""Device memory that knows the state of every byte, keeps allocations apart, and is slow to reuse what is freed."""

import ctypes
from collections import deque
from collections.abc import Sequence
from functools import cache
from itertools import count

import numpy as np

from warploom.check.records import CELL_BYTES, SECTOR_SHIFT, TICKS_PER_OWNER, Byte, Numbers
from warploom.engine.services import DeviceServices
from warploom.engine.threads import Thread
from warploom.errors import FaultKind, KernelFault
from warploom.memory.arena import Allocation, DeviceMemory
from warploom.memory.layout import ARENA_BASE, ARENA_BYTES, PAGE_BYTES, Zone
from warploom.memory.pages import discard, reserve
from warploom.memory.tables import Reach
from warploom.native.intrinsics import view
from warploom.native.records import Array, i64
from warploom.sizes import round_up

QUARANTINE_BYTES = 1 << 30
SMALLEST_GAP, LARGEST_GAP, HEAP_GAP = 4096, PAGE_BYTES // 4, 16
REMEMBERED_FREES = 1 << 12
SCAN_BYTES = 1 << 18
CELL_STRIDE = (
    CELL_BYTES * ARENA_BYTES + 5 * 4096 + 1344
)  # so that a granule's cells are in different sets of the host's cache

SHADOW_BASE = ARENA_BASE + 2 * ARENA_BYTES


class Shadow:
    """There is one, as there is one arena."""

    def __init__(self) -> None:
        self.states = reserve(SHADOW_BASE, 3 * ARENA_BYTES + 3 * CELL_STRIDE) - ARENA_BASE
        self.ticks, self.owners = Array.new(i64, 1), view(Numbers, SHADOW_BASE + ARENA_BYTES)
        self.sectors = SHADOW_BASE + 2 * ARENA_BYTES
        self.lines = view(Numbers, self.sectors + (2 * CELL_BYTES * ARENA_BYTES >> SECTOR_SHIFT))
        self.cells = SHADOW_BASE + 3 * ARENA_BYTES
        self.written_ends: dict[int, int] = {}  # by an allocation's address; it is written up to there at least
        self.ticks[0] = TICKS_PER_OWNER
        self.launch_numbers = count(1)

    def of(self, address: int, size: int) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(self.states + address))

    def mark(self, address: int, size: int, state: Byte) -> None:
        """Whole pages that become unwritten are given back to the system."""
        if state is not Byte.WRITTEN:
            self.written_ends.clear()
        start, end = round_up(address, PAGE_BYTES), (address + size) // PAGE_BYTES * PAGE_BYTES
        if state is Byte.UNWRITTEN and start < end:
            discard(self.states + start, end - start)
            ctypes.memset(self.states + end, state, address + size - end)
            size = start - address
        ctypes.memset(self.states + address, state, size)

    def set_states(self, address: int, states: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> None:
        self.written_ends.clear()
        self.of(address, len(states))[:] = states

    def written_start(self, allocation: Allocation) -> Allocation:
        """Its bytes up to the first that nothing has written."""
        start, size = allocation
        end = self.written_ends.get(start, start)
        while end < start + size:
            odd = self.of(end, min(start + size - end, SCAN_BYTES)) != Byte.WRITTEN.value
            first = int(odd.argmax())
            end += first if odd[first] else len(odd)
            if odd[first]:
                break
        self.written_ends[start] = end
        return Allocation(start, end - start)

    def forget_accesses(self, address: int, size: int) -> None:
        offset, size = address - ARENA_BASE, round_up(size, 4)
        for cells in range(self.cells, self.cells + 3 * CELL_STRIDE, CELL_STRIDE):
            for shift in range(3):
                ctypes.memset(cells + CELL_BYTES * (offset >> shift), 0, CELL_BYTES * size >> shift)
        first, last = offset >> SECTOR_SHIFT, offset + size - 1 >> SECTOR_SHIFT
        ctypes.memset(self.sectors + 2 * CELL_BYTES * first, 0, 2 * CELL_BYTES * (last - first + 1))


def distance(allocation: tuple[int, int], address: int) -> int:
    """How far outside it an address lies. It is 0 for the first byte past the end."""
    start, size = allocation
    return max(start - address, address - start - size)


@cache
def shadow() -> Shadow:
    return Shadow()


class CheckedMemory(DeviceMemory):
    """Memory that the host can write unseen, or that a module fills, counts as written from the start."""

    def __init__(self, devices: int = 1) -> None:
        super().__init__(devices)
        self.heap_blocks: dict[int, int] = {}
        self.freed: deque[Allocation] = deque(maxlen=REMEMBERED_FREES)
        self._quarantine: dict[int, int] = {}
        self._quarantined_bytes = 0

    def footprint(self, size: int) -> int:
        return super().footprint(size + min(max(size, SMALLEST_GAP), LARGEST_GAP))

    def _allocate(self, size: int, alignment: int, zone: Zone, reach: Reach | None = None) -> int:
        address = super()._allocate(size, alignment, zone, reach)
        shadow().mark(address, size, Byte.UNWRITTEN if zone is Zone.DEVICE else Byte.WRITTEN)
        shadow().mark(address + size, self.footprint(size) - size, Byte.OUTSIDE)
        return address

    def allocate_at(self, allocations: Sequence[Allocation]) -> None:
        """A checkpoint does not say what had been written, so all of it has."""
        super().allocate_at(allocations)
        for start, end in {self.extent(each.address) for each in allocations}:
            shadow().mark(start, end - start, Byte.OUTSIDE)
        for address, size in allocations:
            shadow().mark(address, size, Byte.WRITTEN)

    def _map_run(self, start: int, size: int) -> None:
        super()._map_run(start, size)
        shadow().mark(start + size - PAGE_BYTES, PAGE_BYTES, Byte.OUTSIDE)

    def set_readable(self, start: int, size: int, allowed: bool) -> None:
        super().set_readable(start, size, allowed)
        shadow().mark(start, size, Byte.WRITTEN if allowed else Byte.UNWRITTEN)

    def revive(self, address: int, size: int) -> None:
        shadow().mark(address, size, Byte.WRITTEN if self.is_shared(address) else Byte.UNWRITTEN)

    def note_freed(self, address: int, size: int) -> None:
        self.freed.append(Allocation(address, size))
        shadow().mark(address, size, Byte.FREED)

    def free(self, address: int) -> None:
        size = self._sizes[address]
        if size > QUARANTINE_BYTES:
            self.freed.append(Allocation(address, size))
            super().free(address)
            return
        self.note_freed(address, size)
        self._quarantine[address] = size
        self._quarantined_bytes += self.footprint(size)
        while self._quarantined_bytes > QUARANTINE_BYTES:
            oldest = next(iter(self._quarantine))
            self._quarantined_bytes -= self.footprint(self._quarantine.pop(oldest))
            super().free(oldest)

    def find(self, address: int) -> Allocation | None:
        found = super().find(address)
        return None if found and found.address in self._quarantine else found

    def freed_at(self, address: int) -> Allocation | None:
        """The freed allocation that held an address, unless the memory is in use again."""
        if self.find(address) and shadow().of(address, 1)[0] != Byte.FREED:
            return None
        return next((each for each in reversed(self.freed.copy()) if 0 <= address - each.address < each.size), None)

    def nearest(self, address: int) -> Allocation | None:
        """The allocation, or block of the device's heap, that an address most likely belongs to."""
        if freed := self.freed_at(address):
            return freed
        near = [each for each in self._neighbours(address) if each]
        if (found := self.find(address)) and (blocks := self.heap_blocks.copy()):
            near = [Allocation(*each) for each in blocks.items() if self.find(each[0]) == found] or near
        return min(near, key=lambda each: distance(each, address), default=None)

    def describe(self, address: int) -> str:
        return self.describe_by(self.nearest(address), address)

    def describe_by(self, near: Allocation | None, address: int) -> str:
        if near is None or abs(address - near.address) > near.size + (1 << 32):
            return super().describe(address)
        return near.place_of(address) + " that has been freed" * bool(self.freed_at(near.address))


class BadFree(KernelFault):
    def __init__(self, address: int, is_repeated: bool, place: str) -> None:
        cause = "second free of a block from malloc" if is_repeated else f"free of an address {place}"
        super().__init__(FaultKind.ILLEGAL_ADDRESS, cause)
        self.address, self.is_repeated = address, is_repeated


class CheckedServices(DeviceServices):
    """Its heap keeps a gap after each block, and reuses freed blocks only when it is full."""

    memory: CheckedMemory

    def __init__(self, memory: CheckedMemory, device: int = 0) -> None:
        super().__init__(memory, device)
        self._quarantine: list[int] = []

    def _make_heap(self, size: int) -> int:
        heap = super()._make_heap(size)
        shadow().mark(heap, size, Byte.OUTSIDE)
        return heap

    def restore_heap(self, address: int, blocks: dict[int, int]) -> None:
        super().restore_heap(address, blocks)
        shadow().mark(address, self.heap_bytes, Byte.OUTSIDE)
        self.memory.heap_blocks.update(blocks)
        for block in blocks.items():
            shadow().mark(*block, Byte.WRITTEN)

    def allocate(self, thread: Thread, size: int) -> int:
        while not (address := super().allocate(thread, size + HEAP_GAP)) and self._quarantine:
            while self._quarantine:
                super().free(thread, self._quarantine.pop())
        if address:
            self.memory.heap_blocks[address] = size
            shadow().mark(address, size, Byte.UNWRITTEN)
            shadow().mark(address + size, HEAP_GAP, Byte.OUTSIDE)
            # Whoever had these bytes before is ordered before the new owner, by the allocator's own lock.
            shadow().forget_accesses(address, size)
        return address

    def free(self, thread: Thread, address: int) -> int:
        memory = self.memory
        if address in memory.heap_blocks:
            memory.note_freed(address, memory.heap_blocks.pop(address))
            self._quarantine.append(address)
        elif address:
            freed = memory.freed_at(address)
            raise BadFree(address, bool(freed and freed.address == address), memory.describe(address))
        return 0
