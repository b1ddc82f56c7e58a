"""Host memory that the device can reach: pinned, or registered by the program."""

from warploom.apis.cuda.arguments import IntOut, Pointer, Size, Unsigned, WordOut
from warploom.apis.cuda.calls.memory.allocation import allocate, free
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.mappings import mappings_within
from warploom.apis.cuda.thread import Thread
from warploom.device.memory.allocations import Access, Allocation, Kind
from warploom.device.status import DeviceError, Status, require

PORTABLE, MAPPED, WRITE_COMBINED, READ_ONLY = 1, 2, 4, 8


@api("cudaMallocHost", "cuMemAllocHost_v2", flags=0)
@api("cudaHostAlloc", "cuMemHostAlloc")
def allocate_pinned(thread: Thread, result: WordOut, size: Size, flags: Unsigned) -> None:
    require(not flags & ~(PORTABLE | MAPPED | WRITE_COMBINED), "there are no such flags")
    result.set(allocate(thread, size, Kind.PINNED, flags & WRITE_COMBINED))


@api("cudaFreeHost", "cuMemFreeHost")
def free_pinned(thread: Thread, address: Pointer) -> None:
    free(thread, address, Kind.PINNED)


@api("cudaHostRegister", "cuMemHostRegister_v2", capturable=False)
def register(thread: Thread, address: Pointer, size: Size, flags: Unsigned) -> None:
    """As on an H100, cudaHostRegisterIoMemory is refused for the program's ordinary memory."""
    require(size and not flags & ~(PORTABLE | MAPPED | READ_ONLY), "the size is zero, or the flags do not suit")
    require(not thread.space.memory.find(address), "CUDA allocated this memory")
    access, end = Access.READ if flags & READ_ONLY else Access.READ_WRITE, address + size
    usable = (each for each in mappings_within(thread.program.pid, address, end) if each.access >= access)
    covered = sum(min(each.end, end) - max(each.start, address) for each in usable)
    require(covered == size, "some of the range is not mapped, or is protected")
    device = thread.device
    registration = Allocation(address, size, Kind.REGISTERED, device.ordinal, flags & PORTABLE, device, access=access)
    thread.space.add_mapping(registration, Status.HOST_MEMORY_ALREADY_REGISTERED)


@api("cudaHostUnregister", "cuMemHostUnregister", capturable=False)
def unregister(thread: Thread, address: Pointer) -> None:
    registration = thread.space.find(address)
    require(address, "the address is null")
    if not registration:
        raise DeviceError(Status.HOST_MEMORY_NOT_REGISTERED, f"{address:#x} is not registered")
    require(registration.kind is Kind.REGISTERED and registration.address == address, "no registration starts here")
    thread.process.wait_for()
    thread.device.synchronize()
    thread.process.unregister(registration)


@api("cudaHostGetDevicePointer", "cuMemHostGetDevicePointer_v2")
def device_pointer(thread: Thread, result: WordOut, address: Pointer, flags: Unsigned) -> None:
    thread.check_no_fault()
    require(not flags, "this call takes no flags")
    allocation = _host_allocation(thread, address)
    require(allocation.kind is not Kind.MANAGED, "managed memory has only one address")
    result.set(thread.process.device_address(allocation, address))


@api("cudaHostGetFlags", "cuMemHostGetFlags")
def host_flags(thread: Thread, result: IntOut, address: Pointer) -> None:
    result.set(_host_allocation(thread, address).flags | MAPPED)


def _host_allocation(thread: Thread, address: int) -> Allocation:
    allocation = thread.space.find(address)
    if not allocation or allocation.kind is Kind.DEVICE:
        raise DeviceError(Status.INVALID_VALUE, f"{address:#x} is not pinned")
    return allocation
