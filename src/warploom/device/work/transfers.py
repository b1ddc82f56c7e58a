"""Copies and fills, of one to three dimensions."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from warploom.device.work.base import Work
from warploom.gpus import Gpu
from warploom.memory.layout import is_shared
from warploom.memory.pages import expect_writes, fill_bytes

HOST_LINK_BYTES_PER_NS = 63  # the nominal rate of PCIe 5.0 x16


class HostMemory(Protocol):
    """The memory of another process. `local` is an address in this one."""

    def copy_from(self, address: int, local: int, size: int) -> None: ...

    def copy_to(self, address: int, local: int, size: int) -> None: ...


class Extent(NamedTuple):
    width: int  # in bytes
    height: int = 1
    depth: int = 1

    @property
    def size(self) -> int:
        return self.width * self.height * self.depth


class Region(NamedTuple):
    """Where rows lie. The address is one of this process, unless there is a `program`."""

    address: int
    row_pitch: int = 0
    slice_pitch: int = 0
    on_host: bool = False
    pageable: bool = False  # its owner may reuse it as soon as the copy is submitted
    program: HostMemory | None = None

    def span(self, extent: Extent) -> int:
        """From the first byte to the last."""
        width, height, depth = extent
        return width and height and depth and (depth - 1) * self.slice_pitch + (height - 1) * self.row_pitch + width

    def rows(self, extent: Extent) -> Iterable[int]:
        _, height, depth = extent
        if height == depth == 1:
            return (self.address,)
        return (self.address + z * self.slice_pitch + y * self.row_pitch for z in range(depth) for y in range(height))


@dataclass(slots=True)
class Copy(Work):
    target: Region
    source: Region
    extent: Extent
    buffer: object = field(default=None, compare=False)  # whatever must outlive the copy
    within_host: bool = field(default=False, compare=False)  # CUDA's driver makes such a copy itself

    @property
    def involves_host(self) -> bool:
        return self.target.on_host or self.source.on_host

    def is_visible_to_host(self) -> bool:
        return self.target.on_host or is_shared(self.target.address)

    def run(self, gpu: Gpu) -> float:
        if self.target.program and self.source.program:
            return self.staged().run(gpu)
        _move(self.target, self.source, self.extent)
        if self.involves_host:
            return self.extent.size / HOST_LINK_BYTES_PER_NS
        return 2 * self.extent.size / _dram_bytes_per_ns(gpu)

    def staged(self) -> "Copy":
        """The same copy, with its source read now."""
        width, height, _ = self.extent
        buffer = ctypes.create_string_buffer(self.extent.size)
        stage = Region(ctypes.addressof(buffer), width, width * height, on_host=True)
        _move(stage, self.source, self.extent)
        return replace(self, source=stage, buffer=buffer)


@dataclass(slots=True)
class Fill(Work):
    target: Region
    element: bytes
    extent: Extent

    def is_visible_to_host(self) -> bool:
        return self.target.on_host or is_shared(self.target.address)

    def run(self, gpu: Gpu) -> float:
        extent = joined(self.extent, self.target)
        uniform = len(set(self.element)) == 1
        for row in self.target.rows(extent):
            if uniform:
                fill_bytes(row, self.element[0], extent.width)
            else:
                _repeat(row, self.element, extent.width)
        return extent.size / _dram_bytes_per_ns(gpu)


def _move(target: Region, source: Region, extent: Extent) -> None:
    extent = joined(extent, target, source)
    if not target.program:
        expect_writes(target.address, extent.width)
    for to, origin in zip(target.rows(extent), source.rows(extent), strict=True):
        if source.program:
            source.program.copy_from(origin, to, extent.width)
        elif target.program:
            target.program.copy_to(to, origin, extent.width)
        else:
            ctypes.memmove(to, origin, extent.width)


def _repeat(address: int, element: bytes, size: int) -> None:
    expect_writes(address, size)
    filled = min(len(element), size)
    ctypes.memmove(address, element, filled)
    while filled < size:
        ctypes.memmove(address + filled, address, min(filled, size - filled))
        filled *= 2


def joined(extent: Extent, *regions: Region) -> Extent:
    """One long row, where there are no gaps."""
    size = extent.size
    return Extent(size) if size != extent.width and all(region.span(extent) == size for region in regions) else extent


def _dram_bytes_per_ns(gpu: Gpu) -> float:
    return 2 * gpu.dram.clock_mhz * gpu.dram.bus_bits / 8000
