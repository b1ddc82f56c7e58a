"""Reading back what the nodes of a graph do, and drawing the graph."""

from typing import Any

from warploom.apis.cuda.arguments import GraphHandle, NodeHandle, Pointer, Text, WordOut
from warploom.apis.cuda.calls.streams.streams import ProgramFunction
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.nodes import work_of
from warploom.apis.cuda.regions import ARRAY_MEMORY, DEVICE_MEMORY, HOST_MEMORY, UNIFIED_MEMORY, Direction
from warploom.apis.cuda.thread import Thread, number, pointer
from warploom.device.images.arrays import Array
from warploom.device.status import DeviceError, Status
from warploom.device.streams import RecordEvent, WaitForEvent
from warploom.device.work.base import HostCall, Work
from warploom.device.work.graphs import Graph, Node
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Fill
from warploom.isa.binary.demangle import demangle

_SIDES = "src", "dst"
# The CUmemorytype of the source and of the target.
_MEMORY_TYPES = {
    Direction.HOST_TO_HOST: (HOST_MEMORY, HOST_MEMORY),
    Direction.HOST_TO_DEVICE: (HOST_MEMORY, DEVICE_MEMORY),
    Direction.DEVICE_TO_HOST: (DEVICE_MEMORY, HOST_MEMORY),
    Direction.DEVICE_TO_DEVICE: (DEVICE_MEMORY, DEVICE_MEMORY),
    Direction.DEFAULT: (UNIFIED_MEMORY, UNIFIED_MEMORY),
}


@api("cuGraphMemcpyNodeGetParams")
def driver_copy_of(thread: Thread, node: NodeHandle, result: WordOut) -> None:
    result.write(bytes(ffi().buffer(_driver_parameters(thread, node))))


@api("cudaGraphMemcpyNodeGetParams")
def copy_of(thread: Thread, node: NodeHandle, result: Pointer) -> None:
    box = _driver_parameters(thread, node)
    texel_bytes = _texel_bytes(thread, box)
    fields: dict[str, Any] = {"extent": (box.WidthInBytes // texel_bytes, box.Height, box.Depth)}
    for side in _SIDES:
        memory, host, device, array, pitch, rows, x, y, z = (
            getattr(box, side + name)
            for name in ("MemoryType", "Host", "Device", "Array", "Pitch", "Height", "XInBytes", "Y", "Z")
        )
        fields[side + "Pos"] = x // texel_bytes, y, z
        if memory == ARRAY_MEMORY:
            fields[side + "Array"] = pointer(number(array))
        else:
            fields[side + "Ptr"] = pointer(number(host) if memory == HOST_MEMORY else device), pitch, 0, rows
    types = tuple(DEVICE_MEMORY if each == ARRAY_MEMORY else each for each in (box.srcMemoryType, box.dstMemoryType))
    fields["kind"] = next((kind for kind, each in _MEMORY_TYPES.items() if each == types), Direction.DEFAULT)
    thread.write_struct(result, "struct cudaMemcpy3DParms", fields)


@api("cudaGraphMemsetNodeGetParams", "cuGraphMemsetNodeGetParams")
def fill_of(thread: Thread, node: NodeHandle, result: Pointer) -> None:
    fill = work_of(node, Fill)
    fields = {
        "dst": pointer(fill.target.address),
        "pitch": fill.target.row_pitch,
        "value": int.from_bytes(fill.element[:4], "little"),
        "elementSize": len(fill.element),
        "width": fill.extent.width // len(fill.element),
        "height": fill.extent.height,
    }
    thread.write_struct(result, "struct cudaMemsetParams", fields)


@api("cudaGraphHostNodeGetParams", "cuGraphHostNodeGetParams")
def function_of(thread: Thread, node: NodeHandle, result: WordOut) -> None:
    function = work_of(node, HostCall).function
    assert isinstance(function, ProgramFunction)
    thread.write_array(result.address, [function.address, *function.arguments])


@api("cudaGraphChildGraphNodeGetGraph", "cuGraphChildGraphNodeGetGraph")
def child_of(thread: Thread, node: NodeHandle, result: WordOut) -> None:
    result.set_handle(work_of(node, Graph))


@api("cudaGraphEventRecordNodeGetEvent", "cuGraphEventRecordNodeGetEvent", kind=RecordEvent)
@api("cudaGraphEventWaitNodeGetEvent", "cuGraphEventWaitNodeGetEvent", kind=WaitForEvent)
def event_of(thread: Thread, node: NodeHandle, result: WordOut, kind: Any) -> None:
    result.set_handle(work_of(node, kind).event)


@api("cudaGraphDebugDotPrint", "cuGraphDebugDotPrint")
def draw(thread: Thread, graph: GraphHandle, path: Text) -> None:
    numbers = {node: place for place, node in enumerate(graph.nodes)}
    lines = [f'{place} [label="{_label(node.work)}"];' for node, place in numbers.items()]
    lines += [f"{numbers[earlier]} -> {place};" for node, place in numbers.items() for earlier in node.dependencies]
    try:
        thread.path(path).write_text("\n".join(["digraph dot {", *lines, "}\n"]))
    except OSError as error:
        raise DeviceError(Status.OPERATING_SYSTEM, f"cannot write {path}: {error.strerror}") from error


def _label(work: Work) -> str:
    text = demangle(work.kernel.name) if isinstance(work, KernelLaunch) else type(work).__name__
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _driver_parameters(thread: Thread, node: Node) -> Any:
    """A copy node's CUDA_MEMCPY3D. The node has kept that, a cudaMemcpy3DParms, a direction, or nothing."""
    copy, given = work_of(node, Copy), node.parameters
    if hasattr(given, "WidthInBytes"):
        return given
    asked: Any = given if hasattr(given, "kind") else _describe(copy, given)
    texel_bytes, extent = _texel_bytes(thread, asked), asked.extent
    fields = {"WidthInBytes": extent.width * texel_bytes, "Height": extent.height, "Depth": extent.depth}
    for side, memory in zip(_SIDES, _MEMORY_TYPES[Direction(asked.kind)], strict=True):
        array, pitched, place = (getattr(asked, side + name) for name in ("Array", "Ptr", "Pos"))
        values = {"XInBytes": place.x * texel_bytes, "Y": place.y, "Z": place.z}
        if array:
            values |= {"MemoryType": ARRAY_MEMORY, "Array": pointer(number(array))}
        else:
            values |= {"MemoryType": memory, "Pitch": pitched.pitch, "Height": pitched.ysize}
            values |= {"Host": pitched.ptr} if memory == HOST_MEMORY else {"Device": number(pitched.ptr)}
        fields |= {side + name: value for name, value in values.items()}
    return ffi().new("CUDA_MEMCPY3D *", fields)


def _describe(copy: Copy, direction: object) -> Any:
    """The copy as a cudaMemcpy3DParms."""
    if not isinstance(direction, int):
        ends = ("HOST" if side.on_host else "DEVICE" for side in (copy.source, copy.target))
        direction = Direction["_TO_".join(ends)]
    fields = {"extent": tuple(copy.extent), "kind": direction}
    for side, region in zip(_SIDES, (copy.source, copy.target), strict=True):
        rows = region.row_pitch and (region.slice_pitch // region.row_pitch or copy.extent.height)
        fields[side + "Ptr"] = pointer(region.address), region.row_pitch, 0, rows
    return ffi().new("struct cudaMemcpy3DParms *", fields)


def _texel_bytes(thread: Thread, box: Any) -> int:
    """With an array on either side, the runtime counts widths in its texels."""
    for side in _SIDES:
        if getattr(box, side + "MemoryType", ARRAY_MEMORY) == ARRAY_MEMORY and (array := getattr(box, side + "Array")):
            return thread.handles.get(number(array), Array).format.size
    return 1
