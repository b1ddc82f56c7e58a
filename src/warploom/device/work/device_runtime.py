"""Dynamic parallelism: the device runtime, as one running grid sees it.

CUDA does not promise that a child starts before its parent ends. So what a grid queues runs after it, in the order
in which it was queued, which keeps the order of every stream and event. Tail launches come last. Only a grid
that seems to be waiting has its children started sooner.
"""

import struct
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Protocol

from warploom.device.modules.code import Kernel
from warploom.device.status import DeviceError, Status, require
from warploom.device.work.base import Work
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Extent, Fill, Region
from warploom.engine.services import DeviceServices
from warploom.engine.threads import Thread
from warploom.errors import UnsupportedError
from warploom.isa.program.device_runtime import CALLS, RETURNS_POINTER, SIGNATURES
from warploom.isa.state.addresses import code_address
from warploom.memory.layout import Zone

TAIL_LAUNCH_STREAM = 3
_FIRST_HANDLE = 16  # above the named streams
_EVENT_DISABLE_TIMING = 2


class HostRuntime(Protocol):
    """What only the CUDA API knows."""

    def error_name(self, error: int) -> int:
        """The text's address in device memory."""

    def error_text(self, error: int) -> int: ...

    def attribute(self, which: int) -> int: ...

    def limit(self, which: int) -> int: ...


class DeviceRuntime:
    def __init__(self, parent: KernelLaunch, services: DeviceServices, host: HostRuntime | None, ordinal: int) -> None:
        kernel = parent.kernel
        self._parent, self._module, self._services, self._host_or_none = parent, kernel.module, services, host
        numbers = kernel.link()[0].storage.all_function_numbers
        self._kernels = {
            code_address(numbers[name]): name for name in kernel.module.cubin.kernel_names if name in numbers
        }
        self._children: list[Work] = []
        self._tails: list[Work] = []
        self._errors: dict[tuple[str, str], int] = {}  # each thread's last
        self._buffers: dict[int, tuple[int, ...]] = {}  # of parameters, with the kernel and shape that each is for
        self._handles = count(_FIRST_HANDLE)
        self._handlers: dict[str, Callable[..., int | None]] = {
            "GetParameterBuffer": lambda _, alignment, size: self._new_buffer(size, ()),
            "GetParameterBufferV2": lambda _, *asked: self._new_buffer(self._kernel(asked[0]).parameter_bytes, asked),
            "LaunchDevice": lambda _, function, buffer, *rest: self._launch(buffer, rest[-1], (function, *rest[:-1])),
            "LaunchDeviceV2": lambda _, buffer, stream: self._launch(buffer, stream, self._buffers.get(buffer, ())),
            "GetLastError": lambda thread: self._errors.pop(_identity(thread), 0),
            "PeekAtLastError": lambda thread: self._errors.get(_identity(thread), 0),
            "GetErrorString": lambda _, error: self._host.error_text(error),
            "GetErrorName": lambda _, error: self._host.error_name(error),
            "GetDevice": lambda thread, result: _give(thread, result, "i", ordinal),
            "GetDeviceCount": lambda thread, result: _give(thread, result, "i", self._module.settings.devices),
            "DeviceGetAttribute": lambda thread, result, which, _: _give(
                thread, result, "i", self._host.attribute(which)
            ),
            "DeviceGetLimit": lambda thread, result, which: _give(thread, result, "Q", self._host.limit(which)),
            "StreamCreateWithFlags": lambda thread, result, _: _give(thread, result, "Q", next(self._handles)),
            "EventCreateWithFlags": self._create_event,
            **dict.fromkeys(("StreamWaitEvent", "EventRecord", "EventRecordWithFlags"), _already_in_order),
            **dict.fromkeys(("StreamDestroy", "EventDestroy"), _already_in_order),
            "Malloc": self._allocate,
            "Free": services.free,
            "MemcpyAsync": lambda _, target, source, size, *rest: self._copy(
                target, size, source, size, size, 1, *rest
            ),
            "Memcpy2DAsync": lambda _, *arguments: self._copy(*arguments),
            "MemsetAsync": lambda _, target, value, size, stream: self._fill(target, size, value, size, 1, stream),
            "Memset2DAsync": lambda _, *arguments: self._fill(*arguments),
            "OccupancyMaxActiveBlocksPerMultiprocessor": self._occupancy,
            "GraphSetConditional": lambda thread, handle, value: _give(thread, handle, "I", value),
        }

    def answer(self, thread: Thread, number: int, *words: int) -> int:
        call = CALLS[number]
        arguments = struct.unpack_from(SIGNATURES[call], struct.pack(f"{len(words)}I", *words))
        try:
            return self._handlers[call](thread, *arguments) or 0
        except DeviceError as refusal:
            self._errors[_identity(thread)] = refusal.status
            return 0 if call in RETURNS_POINTER else refusal.status

    def take_children(self) -> list[Work]:
        children, self._children = self._children, []
        return children

    def finish(self) -> list[Work]:
        """What the grid queued, in the order in which it is to run."""
        for buffer in self._buffers:
            self._services.memory.free(buffer)
        return self._children + self._tails

    @property
    def _host(self) -> HostRuntime:
        if not self._host_or_none:
            raise UnsupportedError("a kernel can ask for attributes, limits and error texts only under `warploom run`")
        return self._host_or_none

    def _kernel(self, address: int) -> Kernel:
        require(address in self._kernels, "that is not a kernel of this module", Status.INVALID_DEVICE_FUNCTION)
        return self._module.kernel(self._kernels[address])

    def _new_buffer(self, size: int, asked: tuple[int, ...]) -> int:
        address = self._services.memory.allocate(max(size, 1), Zone.INTERNAL)
        self._buffers[address] = asked
        return address

    def _launch(self, buffer: int, stream: int, asked: tuple[int, ...]) -> None:
        require(asked, "that is not a buffer from cudaGetParameterBuffer")
        function, x, y, z, width, height, depth, shared_bytes = asked
        kernel, memory = self._kernel(function), self._services.memory
        parameters = bytes(memory.view(buffer, kernel.parameter_bytes)) if kernel.parameter_bytes else b""
        if self._buffers.pop(buffer, None) is not None:
            memory.free(buffer)
        try:
            launch = KernelLaunch(kernel, (x, y, z), (width, height, depth), parameters, shared_bytes)
        except DeviceError as refusal:
            raise DeviceError(Status.INVALID_CONFIGURATION, str(refusal)) from refusal
        self._queue(launch, stream)

    def _queue(self, work: Work, stream: int) -> None:
        # As on an H100, other children do not count, since there they run while the parent goes on.
        pending, is_tail = self._parent.pending_ancestors, stream == TAIL_LAUNCH_STREAM
        has_room = pending + len(self._tails) < self._services.pending_launches
        require(has_room, "too many launches are pending", Status.PENDING_LAUNCHES_EXCEEDED)
        if isinstance(work, KernelLaunch):
            work.depth, work.pending_ancestors = self._parent.depth + 1, pending + (not is_tail)
        (self._tails if is_tail else self._children).append(work)

    def _create_event(self, thread: Thread, result: int, flags: int) -> None:
        require(flags & _EVENT_DISABLE_TIMING, "a kernel's events cannot be timed")
        _give(thread, result, "Q", next(self._handles))

    def _allocate(self, thread: Thread, result: int, size: int) -> None:
        address = self._services.allocate(thread, size)
        _give(thread, result, "Q", address)
        require(address, "the device's heap is full", Status.OUT_OF_MEMORY)

    def _copy(
        self, target: int, target_pitch: int, source: int, source_pitch: int, width: int, rows: int, _: int, stream: int
    ) -> None:
        region = partial(self._region, extent := Extent(width, rows))
        self._queue(Copy(region(target, target_pitch), region(source, source_pitch), extent), stream)

    def _fill(self, target: int, pitch: int, value: int, width: int, rows: int, stream: int) -> None:
        extent = Extent(width, rows)
        self._queue(Fill(self._region(extent, target, pitch), bytes([value & 0xFF]), extent), stream)

    def _region(self, extent: Extent, address: int, pitch: int) -> Region:
        require(pitch >= extent.width, "the pitch is less than the width", Status.INVALID_PITCH)
        region = Region(address, pitch)
        if extent.size:
            self._services.memory.view(address, region.span(extent))  # faults unless it is mapped
        return region

    def _occupancy(self, thread: Thread, result: int, function: int, threads: int, shared_bytes: int) -> None:
        _give(thread, result, "i", self._kernel(function).blocks_per_sm(threads, shared_bytes))


def _already_in_order(thread: Thread, *arguments: int) -> None:
    """Streams and events need no state, since all work runs in the order in which it was queued."""


def _identity(thread: Thread) -> tuple[str, str]:
    return thread.block_index, thread.thread_index


def _give(thread: Thread, address: int, code: str, value: int) -> None:
    require(address, "the result's address is null")
    thread.write(address, struct.pack(code, value))
