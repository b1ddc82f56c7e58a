"""The driver's virtual memory management."""

from typing import Annotated, Any

from warploom.apis.cuda.arguments import Int, Pointer, Size, WordOut, enumerator, handle, struct_at
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.locations import PINNED_ALLOCATION, LocationAt, Place, check_location, read_rights
from warploom.apis.cuda.thread import Thread
from warploom.device.memory.allocations import Access
from warploom.device.memory.virtual import Backing
from warploom.device.status import Status, require
from warploom.errors import UnsupportedError
from warploom.memory.layout import PAGE_BYTES

WINDOWS_HANDLES = 0x6
Properties = Annotated[Any, struct_at("CUmemAllocationProp")]
BackingHandle = Annotated[Backing, handle(Backing, Status.INVALID_VALUE)]


@api("cuMemGetAllocationGranularity")
def granularity(thread: Thread, result: WordOut, properties: Properties, option: Int) -> None:
    enumerator("CUmemAllocationGranularity_flags", option)
    result.set(PAGE_BYTES)


@api("cuMemAddressReserve")
def reserve(thread: Thread, result: WordOut, size: Size, alignment: Size, wanted: Pointer, flags: Size) -> None:
    require(not flags, "this call takes no flags")
    result.set(thread.process.virtual.reserve(size, alignment, wanted))


@api("cuMemAddressFree")
def free_reservation(thread: Thread, address: Pointer, size: Size) -> None:
    thread.process.virtual.free(address, size)


@api("cuMemCreate")
def create(thread: Thread, result: WordOut, size: Size, properties: Properties, flags: Size) -> None:
    place, device = properties.location.type, properties.location.id
    require(not flags and properties.type == PINNED_ALLOCATION, "the memory is not pinned, or there are flags")
    require(not properties.requestedHandleTypes & WINDOWS_HANDLES, "those handles are for Windows")
    enumerator("CUmemAllocationCompType", properties.allocFlags.compressionType)
    require(place != Place.NEAREST_NUMA_NODE, "the NUMA node must be named")
    check_location(thread, place, device, Status.INVALID_DEVICE)
    if place != Place.DEVICE:
        raise UnsupportedError("cuMemCreate can make device memory only")
    backing = thread.process.virtual.create(size, device)
    backing.properties = bytes(ffi().buffer(properties))
    result.set_handle(backing)


@api("cuMemRelease")
def release(thread: Thread, backing: BackingHandle) -> None:
    virtual = thread.process.virtual
    require(backing.references > list(virtual.backings.values()).count(backing), "the memory is released already")
    virtual.release(backing)


@api("cuMemRetainAllocationHandle")
def retain(thread: Thread, result: WordOut, address: Pointer) -> None:
    backings, start = thread.process.virtual.backings, thread.space.holding(address, 1).address
    require(start in backings, "cuMemMap did not map this address")
    backings[start].references += 1
    result.set_handle(backings[start])


@api("cuMemGetAllocationPropertiesFromHandle")
def properties_of(thread: Thread, result: WordOut, backing: BackingHandle) -> None:
    result.write(backing.properties)


@api("cuMemMap")
def map_memory(thread: Thread, address: Pointer, size: Size, offset: Size, backing: BackingHandle, flags: Size) -> None:
    require(not flags, "this call takes no flags")
    require(not offset, "CUDA takes no offset here", Status.NOT_SUPPORTED)
    require(backing.references, "the memory is released")
    thread.process.virtual.map(address, size, backing)


@api("cuMemUnmap")
def unmap_memory(thread: Thread, address: Pointer, size: Size) -> None:
    thread.process.wait_for()
    thread.process.virtual.unmap(address, size)


@api("cuMemSetAccess")
def set_access(thread: Thread, address: Pointer, size: Size, descriptions: Pointer, count: Size) -> None:
    require(count, "no access is described")
    for device, rights in _read_descriptions(thread, descriptions, count).items():
        if rights is not Access.READ_WRITE:
            thread.process.wait_for([device])
        thread.process.virtual.set_access(address, size, device, rights)


@api("cuMemGetAccess")
def access(thread: Thread, result: WordOut, location: LocationAt, address: Pointer) -> None:
    check_location(thread, location.type, location.id, Status.INVALID_DEVICE)
    result.set(thread.process.virtual.access_of(address, location.id))


def _read_descriptions(thread: Thread, descriptions: int, count: int) -> dict[int, Access]:
    """What each of some devices is to be allowed to do."""
    asked = thread.read_structs(descriptions, "struct cudaMemAccessDesc", count)
    for each in asked:
        check_location(thread, each.location.type, each.location.id)
        require(each.location.type == Place.DEVICE, "the host cannot reach a device's memory", Status.NOT_SUPPORTED)
    return {each.location.id: read_rights(each.flags) for each in asked}
