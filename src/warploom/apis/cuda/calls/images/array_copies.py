"""Copies to and from CUDA arrays. Positions along a row are in bytes."""

from dataclasses import dataclass

from warploom.apis.cuda.arguments import ArrayHandle, Int, Pointer, Size, StreamHandle
from warploom.apis.cuda.copy_order import start_transfer, transfer
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.regions import Direction, Rows, array_direction, copy
from warploom.apis.cuda.thread import Thread
from warploom.device.status import Status, require
from warploom.device.streams import Stream
from warploom.device.work.transfers import Copy, Extent, Region


@dataclass
class Position:
    array: ArrayHandle
    x: Size
    y: Size

    def region(self, extent: Extent) -> Region:
        return self.array.region((self.x, self.y, 0), extent)


def _rows(rows: Rows, extent: Extent) -> Region:
    require(extent.width <= rows.pitch or extent.height <= 1, "a row is wider than its pitch", Status.INVALID_PITCH)
    return Region(rows.address, rows.pitch)


@transfer(["cudaMemcpy2DToArray"], ["cudaMemcpy2DToArrayAsync"])
def copy_rows_to_array(thread: Thread, target: Position, source: Rows, width: Size, height: Size, kind: Int) -> Copy:
    extent, direction = Extent(width, height), array_direction(kind, to_array=True, from_array=False)
    return copy(thread, target.region(extent), _rows(source, extent), extent, direction)


@transfer(["cudaMemcpy2DFromArray"], ["cudaMemcpy2DFromArrayAsync"])
def copy_rows_from_array(thread: Thread, target: Rows, source: Position, width: Size, height: Size, kind: Int) -> Copy:
    extent, direction = Extent(width, height), array_direction(kind, to_array=False, from_array=True)
    return copy(thread, _rows(target, extent), source.region(extent), extent, direction)


@transfer(["cudaMemcpy2DArrayToArray"], [])
def copy_rows_between_arrays(
    thread: Thread, target: Position, source: Position, width: Size, height: Size, kind: Int
) -> Copy:
    extent, direction = Extent(width, height), array_direction(kind, to_array=True, from_array=True)
    return copy(thread, target.region(extent), source.region(extent), extent, direction)


def _next_piece(end: Position | int, done: int, size: int) -> tuple[Region, int]:
    """A run of bytes wraps from row to row. This is where it is after `done` bytes, and how many follow in that row."""
    if isinstance(end, int):
        return Region(end + done), size - done
    row_bytes = end.array.extent.width
    y, x = divmod(end.y * row_bytes + end.x + done, row_bytes)
    length = min(size - done, row_bytes - x)
    return end.array.region((x, y, 0), Extent(length)), length


def _copy_run(
    thread: Thread, target: Position | int, source: Position | int, size: int, kind: int, stream: Stream | None = None
) -> None:
    """Without a stream, it blocks. As on hardware, rows are copied up to the one that does not fit."""
    direction = array_direction(kind, isinstance(target, Position), isinstance(source, Position))
    done = 0
    while done < size:
        (to, room), (origin, available) = (_next_piece(end, done, size) for end in (target, source))
        piece = copy(thread, to, origin, Extent(min(room, available)), direction)
        done += piece.extent.width
        start_transfer(thread, piece, stream or thread.stream(), blocking=stream is None and done == size)


@api("cudaMemcpyToArray", stream=None)
@api("cudaMemcpyToArrayAsync")
def copy_to_array(
    thread: Thread, target: Position, source: Pointer, size: Size, kind: Int, stream: StreamHandle
) -> None:
    _copy_run(thread, target, source, size, kind, stream)


@api("cudaMemcpyFromArray", stream=None)
@api("cudaMemcpyFromArrayAsync")
def copy_from_array(
    thread: Thread, target: Pointer, source: Position, size: Size, kind: Int, stream: StreamHandle
) -> None:
    _copy_run(thread, target, source, size, kind, stream)


@api("cudaMemcpyArrayToArray")
def copy_between_arrays(thread: Thread, target: Position, source: Position, size: Size, kind: Int) -> None:
    _copy_run(thread, target, source, size, kind)


@transfer(["cuMemcpyHtoA_v2", "cuMemcpyDtoA_v2"], ["cuMemcpyHtoAAsync_v2"])
def copy_to_row(thread: Thread, target: ArrayHandle, x: Size, source: Pointer, size: Size) -> Copy:
    return copy_rows_to_array(thread, Position(target, x, 0), Rows(source, size), size, 1, Direction.DEFAULT)


@transfer(["cuMemcpyAtoH_v2", "cuMemcpyAtoD_v2"], ["cuMemcpyAtoHAsync_v2"])
def copy_from_row(thread: Thread, target: Pointer, source: ArrayHandle, x: Size, size: Size) -> Copy:
    return copy_rows_from_array(thread, Rows(target, size), Position(source, x, 0), size, 1, Direction.DEFAULT)


@transfer(["cuMemcpyAtoA_v2"], [])
def copy_between_rows(
    thread: Thread, target: ArrayHandle, to_x: Size, source: ArrayHandle, x: Size, size: Size
) -> Copy:
    ends = Position(target, to_x, 0), Position(source, x, 0)
    return copy_rows_between_arrays(thread, *ends, size, 1, Direction.DEFAULT)
