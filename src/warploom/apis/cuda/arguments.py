"""The annotations that say how a call's C arguments become Python's."""

import struct
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

from warploom.apis.cuda.binaries import Binary, Symbol
from warploom.apis.cuda.headers import enum_names
from warploom.apis.cuda.process import Context
from warploom.apis.cuda.thread import Thread
from warploom.device.images.arrays import Array, Mipmap
from warploom.device.modules.code import Kernel
from warploom.device.pools.pools import Pool
from warploom.device.status import DeviceError, Status, require
from warploom.device.streams import Event, Stream
from warploom.device.work.graphs import Graph, Node
from warploom.isa.program.module import Dim3

RETURN_ADDRESS = "return address"  # as an Argument's code, it asks for the caller's address


class Argument(NamedTuple):
    code: str  # for the struct module; with several values, a structure that is passed by value
    convert: Callable[..., Any] | None = None  # gets the thread and the values


class Out:
    """Where a result goes. Setting a null one does nothing."""

    __slots__ = ("_code", "_thread", "address")

    def __init__(self, thread: Thread, address: int, code: str) -> None:
        self._thread = thread
        self.address = address
        self._code = code

    def set(self, value: float) -> None:
        if self.address:
            self._thread.program.write(self.address, struct.pack(self._code, value))

    def set_handle(self, thing: object) -> None:
        self.set(self._thread.handles.of(thing))

    def write(self, content: bytes) -> None:
        self._thread.program.write(self.address, content)


def out(code: str, optional: bool = False) -> Argument:
    def convert(thread: Thread, address: int) -> Out:
        require(address or optional, "the result's address is null")
        return Out(thread, address, code)

    return Argument("Q", convert)


def handle(kind: type, status: Status = Status.INVALID_HANDLE) -> Argument:
    return Argument("Q", lambda thread, value: thread.handles.get(value, kind, status))


def struct_at(type_name: str, size: int | None = None) -> Argument:
    """A pointer to a structure, read as a cffi value."""
    return Argument("Q", lambda thread, address: thread.read_struct(address, type_name, size))


def enumerator(enum: str, value: int, prefix: str = "") -> str:
    """The name that NVIDIA's headers give a value, without the prefix. Any other value is refused."""
    require(name := enum_names(enum).get(value, ""), f"{enum} has no value {value}")
    return name.removeprefix(prefix)


def checked_ordinal(thread: Thread, ordinal: int) -> int:
    require(0 <= ordinal < len(thread.process.visible), f"there is no device {ordinal}", Status.INVALID_DEVICE)
    return ordinal


def function_symbol(thread: Thread, function: int) -> Symbol:
    """A kernel is named by a handle, or by the address of its host stub in the program."""
    require(
        function, "the kernel is null", Status.INVALID_HANDLE if thread.in_driver else Status.INVALID_DEVICE_FUNCTION
    )
    return thread.process.symbols.get(function) or thread.handles.get(function, Symbol)


def current_kernel(thread: Thread, function: int) -> Kernel:
    thread.check_no_fault()
    symbol = function_symbol(thread, function)
    try:
        return thread.context.kernel(symbol)
    except DeviceError as error:
        if error.status != Status.NOT_FOUND:
            raise
        raise DeviceError(Status.INVALID_DEVICE_FUNCTION, str(error)) from error


def check_not_captured(stream: Stream) -> None:
    """For calls that an H100 refuses on a captured stream, but allows on one that would wait for a capture."""
    if stream.capture:
        raise stream.capture.forbid("the stream is being captured")


def _values(thread: Thread, *values: int) -> tuple[int, ...]:
    return values


Int: TypeAlias = Annotated[int, Argument("i")]
Unsigned: TypeAlias = Annotated[int, Argument("I")]
Size: TypeAlias = Annotated[int, Argument("Q")]
Pointer: TypeAlias = Annotated[int, Argument("Q")]
ReturnAddress: TypeAlias = Annotated[int, Argument(RETURN_ADDRESS)]
Text: TypeAlias = Annotated[str, Argument("Q", Thread.read_name)]
Shape: TypeAlias = Annotated[Dim3, Argument("3I", _values)]
ExtentValue: TypeAlias = Annotated[Dim3, Argument("3Q", _values)]
PitchedPointer: TypeAlias = Annotated[tuple[int, int, int, int], Argument("4Q", _values)]
Location: TypeAlias = Annotated[tuple[int, int], Argument("2i", _values)]
Ordinal: TypeAlias = Annotated[int, Argument("i", checked_ordinal)]
# A device's ordinal, as its index among all the machine's.
MachineIndex: TypeAlias = Annotated[
    int, Argument("i", lambda thread, n: thread.process.visible[checked_ordinal(thread, n)])
]

IntOut: TypeAlias = Annotated[Out, out("i")]
FloatOut: TypeAlias = Annotated[Out, out("f")]
WordOut: TypeAlias = Annotated[Out, out("Q")]  # a size, a pointer or a handle
MaybeIntOut: TypeAlias = Annotated[Out, out("i", optional=True)]
MaybeWordOut: TypeAlias = Annotated[Out, out("Q", optional=True)]

StreamHandle: TypeAlias = Annotated[Stream, Argument("Q", Thread.stream)]
EventHandle: TypeAlias = Annotated[Event, handle(Event)]
ContextHandle: TypeAlias = Annotated[Context, handle(Context, Status.INVALID_CONTEXT)]
BinaryHandle: TypeAlias = Annotated[Binary, handle(Binary)]
SymbolHandle: TypeAlias = Annotated[Symbol, Argument("Q", function_symbol)]
KernelHandle: TypeAlias = Annotated[Kernel, Argument("Q", current_kernel)]
PoolHandle: TypeAlias = Annotated[Pool, handle(Pool, Status.INVALID_VALUE)]
ArrayHandle: TypeAlias = Annotated[Array, handle(Array)]
MipmapHandle: TypeAlias = Annotated[Mipmap, handle(Mipmap)]
GraphHandle: TypeAlias = Annotated[Graph, handle(Graph, Status.INVALID_VALUE)]
NodeHandle: TypeAlias = Annotated[Node, handle(Node, Status.INVALID_VALUE)]
