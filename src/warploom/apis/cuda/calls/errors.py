"""The last error, the names and texts of errors, and the log."""

from collections.abc import Callable

from warploom.apis.cuda.arguments import Int, IntOut, MaybeWordOut, Pointer, WordOut, enumerator
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import error_name, error_text
from warploom.apis.cuda.thread import Thread
from warploom.device.status import Status, require


@api("cudaGetLastError")
def take_last_error(thread: Thread) -> int:
    error, thread.last_error = thread.last_error, 0
    return error


@api("cudaPeekAtLastError")
def last_error(thread: Thread) -> int:
    return thread.last_error


@api("cudaGetErrorName", describe=error_name)
@api("cudaGetErrorString", describe=error_text)
def runtime_error(thread: Thread, error: Int, describe: Callable[[int], bytes]) -> int:
    return thread.process.constant(describe(error))


@api("cuGetErrorName", before_init=True)
@api("cuGetErrorString", before_init=True, in_words=True)
def driver_error(thread: Thread, error: Int, result: WordOut, in_words: bool = False) -> None:
    result.set(0)  # also when it fails
    name = enumerator("CUresult", error)
    result.set(thread.process.constant(error_text(error) if in_words else name.encode()))


class LogListener:
    """warploom explains errors on stderr and puts nothing in the driver's log, so a listener is never called."""


@api("cudaLogsRegisterCallback", "cuLogsRegisterCallback", before_init=True)
def add_log_listener(thread: Thread, function: Pointer, argument: Pointer, result: MaybeWordOut) -> None:
    require(function, "the function is null")
    result.set_handle(LogListener())


@api("cudaLogsUnregisterCallback", "cuLogsUnregisterCallback", before_init=True)
def remove_log_listener(thread: Thread, listener: Pointer) -> None:
    thread.handles.drop(thread.handles.get(listener, LogListener, Status.INVALID_VALUE))


@api("cudaLogsCurrent", "cuLogsCurrent", before_init=True)
def log_position(thread: Thread, result: IntOut) -> None:
    result.set(0)


@api("cudaLogsDumpToMemory", "cuLogsDumpToMemory", before_init=True)
def read_log(thread: Thread, position: Pointer, buffer: Pointer, size: WordOut) -> None:
    if buffer and thread.read_array(size.address, 1) != [0]:
        thread.program.write(buffer, b"\0")
    size.set(0)
