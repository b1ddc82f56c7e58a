"""The driver calls that a capture makes inside the program, and the arguments of those that it watches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from warploom.errors import WarploomError
from warploom.host.capture.remote import RemoteThread
from warploom.isa.binary.cubin import Parameter
from warploom.isa.program.module import Dim3
from warploom.results.checkpoints.manifest import PIECE_BYTES
from warploom.results.checkpoints.writing import Read

LIBRARY = "libcuda.so.1"
STACK_LIMIT, HEAP_LIMIT = 0, 2
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4
_ATTRIBUTE_BYTES = 72
_EXTRA_BUFFER, _EXTRA_SIZE = 1, 2


class LaunchCall(NamedTuple):
    function: int  # a CUfunction or a CUkernel
    grid: Dim3
    block: Dim3
    shared_bytes: int
    stream: int
    arguments: int
    extra: int
    cluster: Dim3 | None
    cooperative: bool


class Driver:
    def __init__(self, thread: RemoteThread) -> None:
        self.thread = thread

    def status(self, name: str, *arguments: int | str) -> int:
        return self.thread.call(LIBRARY, name, *arguments) % 2**32

    def require(self, name: str, *arguments: int | str) -> None:
        if status := self.status(name, *arguments):
            raise WarploomError(f"{name} failed with error {status}")

    def ask(self, name: str, *arguments: int) -> int:
        """For a call whose first argument receives a pointer or a size."""
        self.require(name, self.thread.scratch, *arguments)
        return self.thread.word(self.thread.scratch)

    def device_name(self) -> str:
        device = self.ask("cuCtxGetDevice") % 2**32
        self.require("cuDeviceGetName", self.thread.scratch, 256, device)
        return self.thread.text(self.thread.scratch)

    def is_building_graph(self, stream: int, suffix: str) -> bool:
        failed = self.status(f"cuStreamIsCapturing{suffix}", stream, self.thread.scratch)
        return bool(failed or self.thread.unpack("I", self.thread.scratch)[0])

    def module_of(self, function: int) -> int:
        if self.status("cuFuncGetModule", self.thread.scratch, function):
            return self.ask("cuFuncGetModule", self.ask("cuKernelGetFunction", function))
        return self.thread.word(self.thread.scratch)

    def variable(self, module: int, name: str) -> tuple[int, ...] | None:
        """Its address and size. The driver does not list those that the compiler made up, such as string literals."""
        scratch = self.thread.scratch
        failed = self.status("cuModuleGetGlobal_v2", scratch, scratch + 8, module, name)
        return None if failed else self.thread.unpack("2Q", scratch)

    def can_read(self, address: int) -> bool:
        return not self.status("cuMemcpyDtoH_v2", self.thread.scratch, address, 1)

    @contextmanager
    def reading_memory(self) -> Iterator[Read]:
        """Waits until the GPU is idle."""
        self.require("cuCtxSynchronize")
        buffer = self.thread.call("", "malloc", PIECE_BYTES)

        def read(address: int, size: int) -> bytes:
            self.require("cuMemcpyDtoH_v2", buffer, address, size)
            return self.thread.read(buffer, size)

        try:
            yield read
        finally:
            self.thread.call("", "free", buffer)

    def launch_call(self, name: str, given: int) -> LaunchCall:
        """`given` is CUPTI's structure of the call's arguments."""
        thread, cluster, cooperative = self.thread, None, name == "cuLaunchCooperativeKernel"
        if name == "cuLaunchKernelEx":
            configuration, function, arguments, extra = thread.unpack("4Q", given)
            *shape, stream, attributes, count = thread.unpack("7I2QI", configuration)
            for index in range(count):
                which, *value = thread.unpack("I4x3I", attributes + index * _ATTRIBUTE_BYTES)
                cooperative |= which == _COOPERATIVE and bool(value[0])
                cluster = _dim3(value) if which == _CLUSTER_DIMENSION and any(value) else cluster
        else:
            function, *shape, stream, arguments = thread.unpack("Q7I2Q", given)
            extra = 0 if cooperative else thread.word(given + 56)
        grid, block = _dim3(shape[:3]), _dim3(shape[3:6])
        return LaunchCall(function, grid, block, shape[6], stream, arguments, extra, cluster, cooperative)

    def parameters(self, call: LaunchCall, layout: list[Parameter]) -> bytes:
        thread, block = self.thread, bytearray(max((offset + size for offset, size in layout), default=0))
        if call.arguments:
            for (offset, size), pointer in zip(layout, thread.unpack(f"{len(layout)}Q", call.arguments), strict=True):
                block[offset : offset + size] = thread.read(pointer, size)
        elif block:
            options, place = {}, call.extra
            while key := thread.word(place):
                options[key], place = thread.word(place + 8), place + 16
            size = min(thread.word(options[_EXTRA_SIZE]), len(block))
            block[:size] = thread.read(options[_EXTRA_BUFFER], size)
        return bytes(block)


def _dim3(sizes: list[int]) -> Dim3:
    return cast(Dim3, tuple(sizes))
