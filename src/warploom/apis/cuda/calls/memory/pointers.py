"""Questions about an address."""

import struct

from warploom.apis.cuda.arguments import Int, MaybeWordOut, Pointer, Unsigned, enumerator
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.shared_pages import UnreachablePagesError
from warploom.apis.cuda.thread import Thread, pointer
from warploom.device.memory.allocations import Allocation, Kind
from warploom.device.status import DeviceError, Status, require
from warploom.errors import UnsupportedError

NO_DEVICE = -2
_RUNTIME_TYPES = {Kind.PINNED: 1, Kind.REGISTERED: 1, Kind.DEVICE: 2, Kind.MANAGED: 3}
_DRIVER_TYPES = _RUNTIME_TYPES | {Kind.MANAGED: 2}
_NARROW_ATTRIBUTES = "MEMORY_TYPE", "DEVICE_ORDINAL", "ACCESS_FLAGS", "SYNC_MEMOPS", "MAPPED"  # and those named IS_


@api("cudaPointerGetAttributes")
def pointer_attributes(thread: Thread, result: Pointer, address: Pointer) -> None:
    fields = {"device": NO_DEVICE, "hostPointer": pointer(address)}
    if allocation := thread.space.find(address):
        fields = {
            "type": _RUNTIME_TYPES[allocation.kind],
            "device": allocation.device,
            "devicePointer": pointer(_device_address_or_null(thread, allocation, address)),
            "hostPointer": pointer(0 if allocation.kind is Kind.DEVICE else address),
        }
    thread.write_struct(result, "struct cudaPointerAttributes", fields, until="reserved")


@api("cuPointerGetAttribute")
def pointer_attribute(thread: Thread, result: Pointer, which: Int, address: Pointer) -> None:
    name, allocation = _attribute_name(which), thread.space.holding(address, 1)
    require(result and (name != "HOST_POINTER" or allocation.kind is not Kind.DEVICE), "the host cannot reach it")
    require(name != "DEVICE_POINTER" or allocation.access, "no device can reach it")
    _write_attribute(thread, result, name, _attribute(thread, name, allocation, address))


@api("cuPointerGetAttributes")
def several_attributes(
    thread: Thread, count: Unsigned, attributes: Pointer, results: Pointer, address: Pointer
) -> None:
    require(count, "no attribute is asked for")
    allocation = thread.space.find(address)
    for which, result in zip(thread.read_array(attributes, count, "i"), thread.read_array(results, count), strict=True):
        name = _attribute_name(which)
        unknown = {"DEVICE_ORDINAL": NO_DEVICE, "HOST_POINTER": address}.get(name, 0)
        _write_attribute(thread, result, name, _attribute(thread, name, allocation, address) if allocation else unknown)


@api("cuPointerSetAttribute", capturable=False)
def set_pointer_attribute(thread: Thread, value: Pointer, which: Int, address: Pointer) -> None:
    require(_attribute_name(which) == "SYNC_MEMOPS", "only this attribute can be set")
    allocation = thread.space.holding(address, 1)
    require(allocation.address not in thread.process.virtual.backings, "cuMemMap mapped it", Status.NOT_SUPPORTED)
    allocation.synchronous = thread.program.read(value, 1) != b"\0"


@api("cuMemGetAddressRange_v2")
def address_range(thread: Thread, start: MaybeWordOut, size: MaybeWordOut, address: Pointer) -> None:
    if not (allocation := thread.space.find(address)):
        raise DeviceError(Status.NOT_FOUND, f"{address:#x} is not device memory")
    start.set(allocation.address)
    size.set(allocation.size)


def _device_address_or_null(thread: Thread, allocation: Allocation, address: int) -> int:
    """Most programs want only the kind of memory. Null is CUDA's answer for memory that kernels cannot reach."""
    try:
        return thread.process.device_address(allocation, address) if allocation.access else 0
    except UnreachablePagesError:
        return 0


def _attribute_name(which: int) -> str:
    return enumerator("CUpointer_attribute", which, "CU_POINTER_ATTRIBUTE_")


def _attribute(thread: Thread, name: str, allocation: Allocation, address: int) -> int:
    process = thread.process
    if name == "DEVICE_POINTER":
        return process.device_address(allocation, address)
    if name == "P2P_TOKENS":
        raise UnsupportedError("cuPointerGetAttribute cannot give peer-to-peer tokens")
    is_mapped, is_managed = allocation.address in process.virtual.backings, allocation.kind is Kind.MANAGED
    whole = allocation.address, allocation.size
    range_start, range_size = process.virtual.reservation_of(address) if is_mapped else whole
    pages_start, pages_end = (0, 0) if is_mapped or allocation.pool else thread.space.memory.extent(address)
    owners = (context for context in process.contexts if context.opened and context.opened is allocation.owner)
    has_context = not (is_mapped or allocation.pool or (is_managed and not allocation.owner))
    return {
        "CONTEXT": has_context and process.handles.of(next(owners, process.primary_contexts[allocation.device])),
        "MEMORY_TYPE": _DRIVER_TYPES[allocation.kind],
        "HOST_POINTER": 0 if allocation.kind is Kind.DEVICE else address,
        "BUFFER_ID": allocation.serial_number,
        "MEMORY_BLOCK_ID": allocation.serial_number,
        "IS_MANAGED": is_managed,
        "DEVICE_ORDINAL": allocation.device,
        "RANGE_START_ADDR": range_start,
        "RANGE_SIZE": range_size,
        "MAPPING_BASE_ADDR": pages_start or allocation.address,
        "MAPPING_SIZE": pages_end - pages_start or allocation.size,
        "SYNC_MEMOPS": allocation.synchronous or is_managed,
        "MAPPED": True,
        "IS_LEGACY_CUDA_IPC_CAPABLE": allocation.is_plain,
        "ACCESS_FLAGS": allocation.access,
        "MEMPOOL_HANDLE": process.handles.of(allocation.pool),
    }.get(name, 0)  # the rest name ways of sharing memory that do not exist here


def _write_attribute(thread: Thread, result: int, name: str, value: int) -> None:
    is_narrow = name in _NARROW_ATTRIBUTES or name.startswith("IS_")
    thread.program.write(result, struct.pack("i" if is_narrow else "Q", value))
