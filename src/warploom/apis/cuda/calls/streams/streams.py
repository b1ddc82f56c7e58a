"""Streams, and the host functions that they can hold."""

import struct
from dataclasses import dataclass

from warploom.apis.cuda import kept_attributes as kept
from warploom.apis.cuda.arguments import (
    Int,
    IntOut,
    MaybeIntOut,
    MaybeWordOut,
    Pointer,
    StreamHandle,
    Unsigned,
    WordOut,
    check_not_captured,
)
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.program import Program
from warploom.apis.cuda.thread import Thread
from warploom.device.status import Status, require
from warploom.device.streams import Stream
from warploom.device.work.base import HostCall
from warploom.device.work.launches import HIGHEST_PRIORITY, LOWEST_PRIORITY, valid_priority

NON_BLOCKING_FLAG = 1


@dataclass(frozen=True)
class ProgramFunction:
    program: Program
    address: int
    arguments: tuple[int, ...]

    def __call__(self) -> None:
        self.program.call(self.address, *self.arguments)


def host_call(thread: Thread, function: int, *arguments: int) -> HostCall:
    require(function, "the function is null")
    return HostCall(ProgramFunction(thread.program, function, arguments))


@api("cudaStreamCreate", flags=0, priority=LOWEST_PRIORITY)
@api("cudaStreamCreateWithFlags", "cuStreamCreate", priority=LOWEST_PRIORITY)
@api("cudaStreamCreateWithPriority", "cuStreamCreateWithPriority")
def create(thread: Thread, result: WordOut, flags: Unsigned, priority: Int) -> None:
    require(flags <= NON_BLOCKING_FLAG, "there are no such flags")
    result.set_handle(thread.device.create_stream(not flags, valid_priority(priority)))


@api("cudaStreamDestroy", "cuStreamDestroy", "cuStreamDestroy_v2")
def destroy(thread: Thread, handle: Pointer) -> None:
    thread.check_no_fault()
    stream = thread.handles.get(handle, Stream)
    if (capture := stream.capture) and capture.origin is stream:
        thread.process.abandon_capture(capture)
    thread.handles.drop(stream)


@api("cudaStreamSynchronize", "cuStreamSynchronize")
def synchronize(thread: Thread, stream: StreamHandle) -> None:
    _check_host_may_ask(thread, stream)
    stream.synchronize()
    thread.process.pools.note_wait(stream)


@api("cudaStreamQuery", "cuStreamQuery")
def query(thread: Thread, stream: StreamHandle) -> int:
    _check_host_may_ask(thread, stream)
    return Status.SUCCESS if stream.query() else Status.NOT_READY


@api("cudaDeviceGetStreamPriorityRange", "cuCtxGetStreamPriorityRange")
def priority_range(thread: Thread, lowest: MaybeIntOut, highest: MaybeIntOut) -> None:
    thread.check_no_fault()
    lowest.set(LOWEST_PRIORITY)
    highest.set(HIGHEST_PRIORITY)


@api("cudaStreamGetPriority", "cuStreamGetPriority")
def priority_of(thread: Thread, stream: StreamHandle, result: IntOut) -> None:
    result.set(stream.priority)


@api("cudaStreamGetFlags", "cuStreamGetFlags")
def flags_of(thread: Thread, stream: StreamHandle, result: IntOut) -> None:
    check_not_captured(stream)
    result.set(0 if stream.blocking else NON_BLOCKING_FLAG)


@api("cudaStreamGetId", "cuStreamGetId")
def number_of(thread: Thread, stream: StreamHandle, result: WordOut) -> None:
    check_not_captured(stream)
    result.set(thread.process.context_of(stream).number << 32 | stream.number)


@api("cudaStreamGetDevice", "cuStreamGetDevice")
def device_of(thread: Thread, stream: StreamHandle, result: IntOut) -> None:
    check_not_captured(stream)
    result.set(thread.process.context_of(stream).ordinal)


@api("cuStreamGetCtx")
def context_of(thread: Thread, stream: StreamHandle, result: MaybeWordOut) -> None:
    result.set_handle(thread.process.context_of(stream))


@api("cuStreamGetCtx_v2")
def contexts_of(thread: Thread, stream: StreamHandle, result: MaybeWordOut, green_context: MaybeWordOut) -> None:
    context_of(thread, stream, result)
    green_context.set(0)


@api("cudaStreamSetAttribute", "cuStreamSetAttribute")
def set_attribute(thread: Thread, stream: StreamHandle, which: Int, address: Pointer) -> None:
    name = kept.name_among(kept.OF_STREAMS, which)
    value, settings = kept.read_value(thread, name, address)
    stream.attributes, stream.priority = {**stream.attributes, name: value}, settings.get("priority", stream.priority)


@api("cudaStreamGetAttribute", "cuStreamGetAttribute")
def attribute(thread: Thread, stream: StreamHandle, which: Int, result: WordOut) -> None:
    values = {**stream.attributes, "Priority": struct.pack("i", stream.priority)}
    kept.write_value(thread, kept.name_among(kept.OF_STREAMS, which), values, result.address)


@api("cudaStreamCopyAttributes", "cuStreamCopyAttributes")
def copy_attributes(thread: Thread, target: StreamHandle, source: StreamHandle) -> None:
    require(target.shares_device(source), "the streams belong to different contexts")
    target.attributes, target.priority = source.attributes, source.priority


@api("cudaLaunchHostFunc", "cuLaunchHostFunc")
def launch_host_function(thread: Thread, stream: StreamHandle, function: Pointer, argument: Pointer) -> None:
    stream.submit(host_call(thread, function, argument))


@api("cudaStreamAddCallback", "cuStreamAddCallback")
def add_callback(thread: Thread, handle: Pointer, function: Pointer, argument: Pointer, flags: Unsigned) -> None:
    stream, program = thread.stream(handle), thread.program
    require(function and not flags, "the function is null, or there are flags")
    stream.forbid_during_capture()
    stream.submit(HostCall(lambda: program.call(function, handle, stream.queue.status, argument), after_failure=True))


def _check_host_may_ask(thread: Thread, stream: Stream) -> None:
    """A capture forbids asking whether the stream's work is done."""
    stream.forbid_during_capture()
    thread.forbid_during_capture()
