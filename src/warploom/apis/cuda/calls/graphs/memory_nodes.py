"""Nodes that allocate and free, and the memory that graphs hold."""

from collections.abc import Collection

from warploom.apis.cuda.arguments import GraphHandle, Int, NodeHandle, Ordinal, Pointer, Size, WordOut, enumerator
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.locations import MANAGED_ALLOCATION, PINNED_ALLOCATION, Place, check_location, read_rights
from warploom.apis.cuda.nodes import add_node, read_dependencies, work_of
from warploom.apis.cuda.thread import Thread, number, pointer
from warploom.device.memory.allocations import Access, Kind
from warploom.device.status import Status, require
from warploom.device.work.base import GraphAllocate, GraphFree
from warploom.device.work.graphs import Graph, Node

_PARAMETERS = "struct cudaMemAllocNodeParams"
_ATTRIBUTE = "enum cudaGraphMemAttributeType"
_ACCESS = "struct cudaMemAccessDesc"


@api("cudaGraphAddMemAllocNode", "cuGraphAddMemAllocNode")
def add_allocation(
    thread: Thread, result: WordOut, graph: GraphHandle, after: Pointer, count: Size, asked: Pointer
) -> None:
    dependencies = read_dependencies(thread, graph, after, 0, count)
    result.set_handle(add_node(thread, graph, dependencies, *allocation_node(thread, graph, dependencies, asked)))


@api("cudaGraphAddMemFreeNode", "cuGraphAddMemFreeNode")
def add_free(
    thread: Thread, result: WordOut, graph: GraphHandle, after: Pointer, count: Size, address: Pointer
) -> None:
    dependencies = read_dependencies(thread, graph, after, 0, count)
    result.set_handle(add_node(thread, graph, dependencies, thread.process.graph_memory.new_free(graph, address)))


def allocation_node(thread: Thread, graph: Graph, after: Collection[Node], address: int) -> tuple[GraphAllocate, bytes]:
    """The work, and its access list. The program gets the allocation's address."""
    asked = thread.read_struct(address, _PARAMETERS)
    pool, device = asked.poolProps, asked.poolProps.location.id
    require(asked.bytesize, "the size is zero")
    require(pool.allocType in (PINNED_ALLOCATION, MANAGED_ALLOCATION), "there is no such type of allocation")
    check_location(thread, pool.location.type, device)
    is_supported = pool.location.type == Place.DEVICE and not pool.handleTypes
    require(is_supported, "a graph cannot allocate host memory, or memory to be exported", Status.NOT_SUPPORTED)
    accesses, devices = thread.read_structs(number(asked.accessDescs), _ACCESS, asked.accessDescCount), {device}
    for access in accesses:
        check_location(thread, access.location.type, access.location.id, Status.INVALID_DEVICE)
        is_supported = access.location.type == Place.DEVICE and read_rights(access.flags) is Access.READ_WRITE
        require(is_supported, "a node can only give devices full access", Status.NOT_SUPPORTED)
        devices.add(access.location.id)
    kind = Kind.MANAGED if pool.allocType == MANAGED_ALLOCATION else Kind.DEVICE
    work = thread.process.graph_memory.new_allocation(graph, after, asked.bytesize, kind, device, frozenset(devices))
    if kind is Kind.MANAGED:
        thread.process.expose(work.allocation.address)
    thread.write_array(address + ffi().offsetof(_PARAMETERS, "dptr"), [work.allocation.address])
    return work, bytes(ffi().buffer(accesses))


@api("cudaGraphMemAllocNodeGetParams", "cuGraphMemAllocNodeGetParams")
def allocation_of(thread: Thread, node: NodeHandle, result: Pointer) -> None:
    work = work_of(node, GraphAllocate)
    allocation = work.allocation
    pool = {
        "allocType": MANAGED_ALLOCATION if allocation.kind is Kind.MANAGED else PINNED_ALLOCATION,
        "location": {"type": Place.DEVICE, "id": allocation.device},
    }
    fields = {"poolProps": pool, "bytesize": work.size, "dptr": pointer(allocation.address)}
    if isinstance(accesses := node.parameters, bytes) and accesses:
        fields["accessDescs"] = pointer(thread.process.constant(accesses))
        fields["accessDescCount"] = len(accesses) // ffi().sizeof(_ACCESS)
    thread.write_struct(result, _PARAMETERS, fields)


@api("cudaGraphMemFreeNodeGetParams", "cuGraphMemFreeNodeGetParams")
def freed_address(thread: Thread, node: NodeHandle, result: WordOut) -> None:
    result.set(work_of(node, GraphFree).allocation.address)


@api("cudaDeviceGraphMemTrim", "cuDeviceGraphMemTrim")
def trim(thread: Thread, ordinal: Ordinal) -> None:
    thread.process.graph_memory.trim(ordinal)


@api("cudaDeviceGetGraphMemAttribute", "cuDeviceGetGraphMemAttribute")
def attribute(thread: Thread, ordinal: Ordinal, which: Int, result: WordOut) -> None:
    """As on an H100, all that is reserved counts as used."""
    name, memory = enumerator(_ATTRIBUTE, which), thread.process.graph_memory
    result.set(_peaks(thread, name).get(ordinal, 0) if name.endswith("High") else memory.reserved_bytes[ordinal])


@api("cudaDeviceSetGraphMemAttribute", "cuDeviceSetGraphMemAttribute")
def reset_peak(thread: Thread, ordinal: Ordinal, which: Int, value: Pointer) -> None:
    name = enumerator(_ATTRIBUTE, which)
    require(name.endswith("High") and thread.read_array(value, 1) == [0], "only a peak can be set, and only to zero")
    _peaks(thread, name)[ordinal] = thread.process.graph_memory.reserved_bytes[ordinal]


def _peaks(thread: Thread, name: str) -> dict[int, int]:
    memory = thread.process.graph_memory
    return memory.peak_used_bytes if "Used" in name else memory.peak_reserved_bytes
