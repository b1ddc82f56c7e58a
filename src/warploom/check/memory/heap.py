"""The heap behind `malloc` and `free` in a checked kernel."""

from warploom.check.kinds import Byte
from warploom.check.memory.allocator import CheckedMemory
from warploom.check.memory.shadow import shadow
from warploom.engine.services import DeviceServices
from warploom.engine.threads import Thread
from warploom.errors import FaultKind, KernelFault

HEAP_GAP = 16


class BadFree(KernelFault):
    def __init__(self, is_repeated: bool, place: str) -> None:
        cause = "second free of a block from malloc" if is_repeated else f"free of an address {place}"
        super().__init__(FaultKind.ILLEGAL_ADDRESS, cause)
        self.is_repeated = is_repeated


class CheckedServices(DeviceServices):
    """The heap keeps a red zone after each block, and reuses freed blocks only when it is full."""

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
            # The allocator's lock orders the previous owner of these bytes before the new one.
            shadow().forget_accesses(address, size)
        return address

    def free(self, thread: Thread, address: int) -> int:
        memory = self.memory
        if address in memory.heap_blocks:
            memory.note_freed(address, memory.heap_blocks.pop(address))
            self._quarantine.append(address)
        elif address:
            freed = memory.freed_at(address)
            raise BadFree(bool(freed and freed.address == address), memory.describe(address))
        return 0
