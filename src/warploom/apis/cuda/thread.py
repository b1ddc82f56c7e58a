"""What CUDA remembers about one thread of the program, and how a call reaches its arguments."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.process import Context, Process
from warploom.apis.cuda.versions import OlderRuntime
from warploom.device.device import Device
from warploom.device.status import Status, require
from warploom.device.streams import Stream, forbid_all

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED = range(3)
MAX_ARRAY_BYTES = 1 << 28


class Thread:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.program = process.program
        self.handles = process.handles
        self.space = process.space
        self.gpu = process.settings.gpu
        self.last_error = 0
        self.contexts: list[Context] = []  # the current one is last
        self.capture_mode = CAPTURE_GLOBAL
        self.runs_host_functions = False  # such a thread may make hardly any call
        # These describe the call under way.
        self.in_driver = False
        self.null_stream = LEGACY_STREAM
        self.runtime: OlderRuntime | None = None  # known only in the calls that are declared for it
        self._own_streams: WeakKeyDictionary[Device, Stream] = WeakKeyDictionary()

    @property
    def context(self) -> Context:
        """The runtime makes the first device's context current when none is; the driver does not."""
        if not self.contexts:
            require(not self.in_driver, "no context is current", Status.INVALID_CONTEXT)
            self.contexts.append(self.process.primary_contexts[self.process.first_choice])
        context = self.contexts[-1]
        context.used_by_runtime |= not self.in_driver
        return context

    def context_on(self, ordinal: int) -> Context:
        """The current context if it is that device's, else the primary one."""
        current = self.contexts[-1:]
        return current[0] if current and current[0].ordinal == ordinal else self.process.primary_contexts[ordinal]

    @property
    def device(self) -> Device:
        """The current device, unless it has a sticky error to raise."""
        device = self.context.device
        device.check()
        return device

    def check_no_fault(self) -> None:
        """For calls that fail once a kernel has faulted, but have no need to open the device."""
        if self.contexts and (device := self.contexts[-1].opened):
            device.check()

    def stream(self, handle: int = 0) -> Stream:
        if handle > PER_THREAD_STREAM:
            stream = self.handles.get(handle, Stream)
            stream.queue.check()
            return stream
        device = self.device
        if (handle or self.null_stream) == LEGACY_STREAM:
            return device.default_stream
        if device not in self._own_streams:
            self._own_streams[device] = device.create_stream()
        return self._own_streams[device]

    def forbid_during_capture(self) -> None:
        """For calls that a replay of the graph would silently leave out."""
        if self.process.strict_captures and self.capture_mode != CAPTURE_RELAXED:
            captures = [
                capture
                for capture, (beginner, mode) in list(self.process.strict_captures.items())
                if beginner is self or mode == self.capture_mode == CAPTURE_GLOBAL
            ]
            forbid_all(captures, "this call is not allowed while a stream is being captured")

    def read_array(self, address: int, count: int, code: str = "Q") -> list[int]:
        size = count * struct.calcsize(code)
        require(size <= MAX_ARRAY_BYTES, "the array is too long")
        return list(struct.unpack(f"{count}{code}", self.program.read(address, size))) if count else []

    def write_array(self, address: int, values: Iterable[int], code: str = "Q") -> None:
        """Does nothing for a null address."""
        if address:
            self.program.write(address, b"".join(struct.pack(code, value) for value in values))

    def read_structs(self, address: int, type_name: str, count: int) -> Any:
        size = count * ffi().sizeof(type_name)
        require(size <= MAX_ARRAY_BYTES, "the array is too long")
        structs = ffi().new(f"{type_name}[]", count)
        if count:
            ffi().buffer(structs)[:] = self.program.read(address, size)
        return structs

    def read_struct(self, address: int, type_name: str, size: int | None = None) -> Any:
        """Fields past `size` bytes are left zero."""
        value = ffi().new(f"{type_name} *")
        size = size or ffi().sizeof(type_name)
        ffi().buffer(value)[:size] = self.program.read(address, size)
        return value

    def write_struct(self, address: int, type_name: str, fields: dict[str, Any], until: str | None = None) -> None:
        """Fields that are not given are zero. Those from `until` on, which older toolkits lack, are not written."""
        require(address, "the result's address is null")
        content = pack_struct(type_name, fields)
        self.program.write(address, content[: ffi().offsetof(type_name, until)] if until else content)

    def read_name(self, address: int) -> str:
        return self.program.read_text(address).decode(errors="surrogateescape")

    def path(self, name: str) -> Path:
        """A relative name starts from the program's working folder."""
        return Path(f"/proc/{self.program.pid}/cwd", name)


def number(pointer: Any) -> int:
    """A pointer field of a structure, as an address."""
    return int(ffi().cast("uintptr_t", pointer))


def pointer(address: int) -> Any:
    """An address, as a pointer field of a structure."""
    return ffi().cast("void *", address)


def pack_struct(type_name: str, fields: object) -> bytes:
    return bytes(ffi().buffer(ffi().new(f"{type_name} *", fields)))
