"""Setting memory to a value."""

from typing import Annotated, Any

from warploom.apis.cuda.arguments import ExtentValue, PitchedPointer, Pointer, Size, Unsigned, struct_at
from warploom.apis.cuda.copy_order import transfer
from warploom.apis.cuda.nodes import node_calls
from warploom.apis.cuda.regions import fill
from warploom.apis.cuda.thread import Thread, number
from warploom.device.status import require
from warploom.device.work.transfers import Extent, Fill, Region


@transfer(["cudaMemset", "cuMemsetD8_v2"], ["cudaMemsetAsync", "cuMemsetD8Async"], pitch=0, height=1)
@transfer(["cuMemsetD16_v2"], ["cuMemsetD16Async"], pitch=0, height=1, element_bytes=2)
@transfer(["cuMemsetD32_v2"], ["cuMemsetD32Async"], pitch=0, height=1, element_bytes=4)
@transfer(["cudaMemset2D", "cuMemsetD2D8_v2"], ["cudaMemset2DAsync", "cuMemsetD2D8Async"])
@transfer(["cuMemsetD2D16_v2"], ["cuMemsetD2D16Async"], element_bytes=2)
@transfer(["cuMemsetD2D32_v2"], ["cuMemsetD2D32Async"], element_bytes=4)
def fill_rows(
    thread: Thread, target: Pointer, pitch: Size, value: Unsigned, count: Size, height: Size, element_bytes: int = 1
) -> Fill:
    return fill(thread, Region(target, pitch), value, element_bytes, Extent(count * element_bytes, height))


@transfer(["cudaMemset3D"], ["cudaMemset3DAsync"])
def fill_box(thread: Thread, target: PitchedPointer, value: Unsigned, extent: ExtentValue) -> Fill:
    address, pitch, _, rows = target
    require(extent[1] <= rows or 0 in extent, "the box is higher than a slice")
    return fill(thread, Region(address, pitch, pitch * rows), value, 1, Extent(*extent))


@node_calls("Memset")
def fill_node(thread: Thread, asked: Annotated[Any, struct_at("struct cudaMemsetParams")]) -> Fill:
    require(asked.elementSize in (1, 2, 4), "an element has 1, 2 or 4 bytes")
    return fill_rows(thread, number(asked.dst), asked.pitch, asked.value, asked.width, asked.height, asked.elementSize)
