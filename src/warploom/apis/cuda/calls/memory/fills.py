"""Setting memory to a value."""

from typing import Annotated, Any

from warploom.apis.cuda.arguments import ExtentValue, PitchedPointer, Pointer, Size, Unsigned, struct_at
from warploom.apis.cuda.copy_order import transfer
from warploom.apis.cuda.nodes import node_calls
from warploom.apis.cuda.regions import fill
from warploom.apis.cuda.thread import Thread, number
from warploom.device.status import require
from warploom.device.work.transfers import Extent, Fill, Region


def _declare_fills(element_bytes: int, linear: list[str], pitched: list[str]) -> None:
    def in_stream(names: list[str]) -> list[str]:
        return [name.removesuffix("_v2") + "Async" for name in names]

    @transfer(pitched, in_stream(pitched))
    def fill_rows(thread: Thread, target: Pointer, pitch: Size, value: Unsigned, count: Size, height: Size) -> Fill:
        return fill(thread, Region(target, pitch), value, element_bytes, Extent(count * element_bytes, height))

    @transfer(linear, in_stream(linear))
    def fill_elements(thread: Thread, target: Pointer, value: Unsigned, count: Size) -> Fill:
        return fill_rows(thread, target, 0, value, count, 1)


_declare_fills(1, ["cudaMemset", "cuMemsetD8_v2"], ["cudaMemset2D", "cuMemsetD2D8_v2"])
_declare_fills(2, ["cuMemsetD16_v2"], ["cuMemsetD2D16_v2"])
_declare_fills(4, ["cuMemsetD32_v2"], ["cuMemsetD2D32_v2"])


@transfer(["cudaMemset3D"], ["cudaMemset3DAsync"])
def fill_box(thread: Thread, target: PitchedPointer, value: Unsigned, extent: ExtentValue) -> Fill:
    address, pitch, _, rows = target
    require(extent[1] <= rows or 0 in extent, "the box is higher than a slice")
    return fill(thread, Region(address, pitch, pitch * rows), value, 1, Extent(*extent))


@node_calls("Memset")
def fill_node(thread: Thread, asked: Annotated[Any, struct_at("struct cudaMemsetParams")]) -> Fill:
    require(asked.elementSize in (1, 2, 4), "an element has 1, 2 or 4 bytes")
    extent = Extent(asked.width * asked.elementSize, asked.height)
    return fill(thread, Region(number(asked.dst), asked.pitch), asked.value, asked.elementSize, extent)
