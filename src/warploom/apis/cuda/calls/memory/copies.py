"""Copies, and the device variables that they can name."""

from typing import Annotated, Any

from warploom.apis.cuda.arguments import (
    ContextHandle,
    Int,
    Ordinal,
    Pointer,
    Size,
    StreamHandle,
    WordOut,
    checked_ordinal,
    struct_at,
)
from warploom.apis.cuda.copy_order import BatchAttributes, SourceOrder, check_batch, start_batched, transfer
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.locations import check_location
from warploom.apis.cuda.nodes import node_calls
from warploom.apis.cuda.regions import Direction, Rows, batched_box, box, check_pitch, copy, direction_of, driver_box
from warploom.apis.cuda.thread import Thread
from warploom.device.memory.allocations import Kind
from warploom.device.status import DeviceError, Status, require
from warploom.device.streams import Stream
from warploom.device.work.transfers import Copy, Extent, Region
from warploom.memory.arena import Allocation

OVERLAP_HINT = 1  # the only flag of a batched copy


@node_calls("Memcpy", "1D", ["cuda"])
@transfer(["cudaMemcpy"], ["cudaMemcpyAsync"])
@transfer(["cuMemcpy"], ["cuMemcpyAsync"], direction=Direction.DEFAULT)
@transfer(["cuMemcpyHtoD_v2"], ["cuMemcpyHtoDAsync_v2"], direction=Direction.HOST_TO_DEVICE)
@transfer(["cuMemcpyDtoH_v2"], ["cuMemcpyDtoHAsync_v2"], direction=Direction.DEVICE_TO_HOST)
@transfer(["cuMemcpyDtoD_v2"], ["cuMemcpyDtoDAsync_v2"], direction=Direction.DEVICE_TO_DEVICE)
def copy_bytes(thread: Thread, target: Pointer, source: Pointer, size: Size, direction: Int) -> Copy:
    return copy(thread, Region(target), Region(source), Extent(size), direction_of(direction if size else 0))


@transfer(["cudaMemcpyPeer"], ["cudaMemcpyPeerAsync"], capturable=False)
def copy_to_peer(thread: Thread, target: Pointer, _: Ordinal, source: Pointer, __: Ordinal, size: Size) -> Copy:
    return copy_bytes(thread, target, source, size, Direction.DEVICE_TO_DEVICE)


@transfer(["cuMemcpyPeer"], ["cuMemcpyPeerAsync"], capturable=False)
def copy_to_context(
    thread: Thread, target: Pointer, _: ContextHandle, source: Pointer, __: ContextHandle, size: Size
) -> Copy:
    return copy_bytes(thread, target, source, size, Direction.DEVICE_TO_DEVICE)


@api("cudaMemcpyBatchAsync", "cuMemcpyBatchAsync_v2")
def copy_batch(
    thread: Thread,
    targets: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: Size,
    attributes: BatchAttributes,
    stream: StreamHandle,
) -> None:
    check_batch(stream, count, 0)
    rows = zip(*(thread.read_array(column, count) for column in (targets, sources, sizes)), strict=True)
    asked = attributes.of_members(thread, count, "struct cudaMemcpyAttributes")
    for hint in (hint for each in set(asked) for hint in (each.srcLocHint, each.dstLocHint) if hint.type):
        check_location(thread, hint.type, hint.id)
    _start_batch(thread, [copy_bytes(thread, to, at, size, Direction.DEFAULT) for to, at, size in rows], asked, stream)


@api("cudaMemcpy3DBatchAsync", "cuMemcpy3DBatchAsync_v2")
def copy_boxes(thread: Thread, count: Size, boxes: Pointer, flags: Size, stream: StreamHandle) -> None:
    check_batch(stream, count, flags)
    asked = thread.read_structs(boxes, "struct cudaMemcpy3DBatchOp", count)
    _start_batch(thread, [batched_box(thread, each) for each in asked], asked, stream)


def _start_batch(thread: Thread, copies: list[Copy], attributes: Any, stream: Stream) -> None:
    require(not stream.capture, "a batch cannot be captured", Status.CAPTURE_UNSUPPORTED)
    require(all(each.extent.size for each in copies), "a copy is empty")
    for each in attributes:
        require(each.srcAccessOrder in list(SourceOrder), "a copy does not say when its source may be read")
        require(each.flags <= OVERLAP_HINT, "there are no such flags")
    for work, each in zip(copies, attributes, strict=True):
        start_batched(thread, work, stream, SourceOrder(each.srcAccessOrder))


@transfer(["cudaMemcpy2D"], ["cudaMemcpy2DAsync"])
def copy_rows(thread: Thread, target: Rows, source: Rows, width: Size, height: Size, direction: Int) -> Copy:
    for pitch in target.pitch, source.pitch:
        check_pitch(Extent(width, height), pitch)
    regions = Region(target.address, target.pitch), Region(source.address, source.pitch)
    return copy(thread, *regions, Extent(width, height), direction_of(direction))


@node_calls("Memcpy", apis=["cuda"])
@transfer(["cudaMemcpy3D"], ["cudaMemcpy3DAsync"])
def copy_box(thread: Thread, asked: Annotated[Any, struct_at("struct cudaMemcpy3DParms")]) -> Copy:
    return box(thread, asked, direction_of(asked.kind))


@transfer(["cudaMemcpy3DPeer"], ["cudaMemcpy3DPeerAsync"], capturable=False)
def copy_box_to_peer(thread: Thread, asked: Annotated[Any, struct_at("struct cudaMemcpy3DPeerParms")]) -> Copy:
    for ordinal in asked.srcDevice, asked.dstDevice:
        checked_ordinal(thread, ordinal)
    return box(thread, asked, Direction.DEVICE_TO_DEVICE)


@transfer(["cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2"], ["cuMemcpy2DAsync_v2"])
def driver_copy_rows(thread: Thread, asked: Annotated[Any, struct_at("CUDA_MEMCPY2D")]) -> Copy:
    return driver_box(thread, asked)


@node_calls("Memcpy", apis=["cu"])
@transfer(["cuMemcpy3D_v2"], ["cuMemcpy3DAsync_v2"])
@transfer(["cuMemcpy3DPeer"], ["cuMemcpy3DPeerAsync"], capturable=False)
def driver_copy_box(thread: Thread, asked: Annotated[Any, struct_at("CUDA_MEMCPY3D")]) -> Copy:
    return driver_box(thread, asked)


@node_calls("Memcpy", "ToSymbol", ["cuda"])
@transfer(["cudaMemcpyToSymbol"], ["cudaMemcpyToSymbolAsync"])
def copy_to_symbol(thread: Thread, symbol: Pointer, source: Pointer, size: Size, offset: Size, direction: Int) -> Copy:
    target = _within_variable(thread, symbol, offset, size, direction, Direction.HOST_TO_DEVICE)
    return copy_bytes(thread, target, source, size, direction)


@node_calls("Memcpy", "FromSymbol", ["cuda"])
@transfer(["cudaMemcpyFromSymbol"], ["cudaMemcpyFromSymbolAsync"])
def copy_from_symbol(
    thread: Thread, target: Pointer, symbol: Pointer, size: Size, offset: Size, direction: Int
) -> Copy:
    source = _within_variable(thread, symbol, offset, size, direction, Direction.DEVICE_TO_HOST)
    return copy_bytes(thread, target, source, size, direction)


@api("cudaGetSymbolAddress")
def symbol_address(thread: Thread, result: WordOut, symbol: Pointer) -> None:
    result.set(_variable(thread, symbol).address)


@api("cudaGetSymbolSize")
def symbol_size(thread: Thread, result: WordOut, symbol: Pointer) -> None:
    result.set(_variable(thread, symbol).size)


def _variable(thread: Thread, stub: int) -> Allocation:
    if symbol := thread.process.symbols.get(stub):
        return thread.context.module(symbol.binary).variable(symbol.name)
    found = thread.space.find(stub)  # the program names a __managed__ variable by its real address
    if not (found and found.kind is Kind.MANAGED and found.address == stub and not found.owner):
        raise DeviceError(Status.INVALID_SYMBOL, f"{stub:#x} is not a device variable")
    return Allocation(found.address, found.size)


def _within_variable(thread: Thread, symbol: int, offset: int, size: int, direction: int, expected: Direction) -> int:
    variable = _variable(thread, symbol)
    require(offset + size <= variable.size, "the copy does not fit the variable")
    allowed = expected, Direction.DEVICE_TO_DEVICE, Direction.DEFAULT
    require(direction in allowed, "the copy goes the other way", Status.INVALID_COPY_DIRECTION)
    return variable.address + offset
