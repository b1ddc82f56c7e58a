"""One simulated thread, seen from the host."""

import ctypes
from typing import NamedTuple

from warploom.errors import FaultKind, KernelFault
from warploom.isa.state.addresses import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW
from warploom.isa.state.records import ROW_BYTES, WARP_SIZE, Warp
from warploom.isa.state.watching import Notice, Touch
from warploom.memory.arena import DeviceMemory
from warploom.native.intrinsics import address_of, call

LINEINFO_HINT = "(if this code is yours, build it with -lineinfo to see the source line)"


class Thread(NamedTuple):
    memory: DeviceMemory
    warp: Warp
    lane: int

    @property
    def block_index(self) -> str:
        return ",".join(str(self.warp.block.index[axis]) for axis in range(3))

    @property
    def thread_index(self) -> str:
        return ",".join(str(self.warp.thread_index[axis * WARP_SIZE + self.lane]) for axis in range(3))

    @property
    def position(self) -> str:
        return f"block ({self.block_index}), thread ({self.thread_index})"

    def register(self, place: int, rows: int = 1) -> int:
        """The bits of the data register at `place`, in bytes from the warp."""
        column = address_of(self.warp) + place + 4 * self.lane
        return int.from_bytes(b"".join(ctypes.string_at(column + row * ROW_BYTES, 4) for row in range(rows)), "little")

    def read(self, address: int, size: int) -> bytes:
        """The bytes at a generic address."""
        return b"".join(ctypes.string_at(*piece) for piece in self._pieces(address, size))

    def write(self, address: int, content: bytes) -> None:
        if watcher := self.warp.grid.watcher:
            touch = Touch.new(size=len(content), lanes=1 << self.lane)
            touch.addresses[self.lane] = address
            call(watcher, self.warp, Notice.SUPPLIED, touch)
        for start, size in self._pieces(address, len(content)):
            ctypes.memmove(start, content, size)
            content = content[size:]

    def _pieces(self, address: int, size: int) -> list[tuple[int, int]]:
        """Where the host keeps those bytes: each piece's address and size."""
        warp, grid = self.warp, self.warp.grid
        if 0 <= (local := address - LOCAL_WINDOW) <= grid.local_bytes - size:
            column = warp.local + 4 * self.lane
            return [(column + at // 4 * ROW_BYTES + at % 4, 1) for at in range(local, local + size)]
        rank, offset = divmod(address - SHARED_WINDOW, 1 << RANK_SHIFT)
        if 0 <= rank < grid.blocks_per_cluster and offset + size <= grid.shared_bytes:
            return [(warp.shared + (rank - warp.block.rank) * grid.block_bytes + offset, size)]
        self.memory.view(address, size)  # faults unless it is mapped
        return [(address, size)]

    def read_string(self, address: int) -> bytes:
        start, end = self.memory.extent(address)
        text = bytearray()
        while 0 not in (piece := self.read(address, min(end - address, 256) if start else 1)):
            text += piece
            address += len(piece)
            if start and address == end:
                raise KernelFault(FaultKind.ILLEGAL_ADDRESS, "a string runs off the end of its allocation")
        return bytes(text) + piece[: piece.index(0)]
