"""The places that memory can be in, as a cudaMemLocation names them."""

from enum import IntEnum
from typing import Annotated, Any

from warploom.apis.cuda.arguments import struct_at
from warploom.apis.cuda.thread import Thread
from warploom.device.memory.allocations import Access
from warploom.device.status import Status, require

PINNED_ALLOCATION, MANAGED_ALLOCATION = 1, 2  # of cudaMemAllocationType
LocationAt = Annotated[Any, struct_at("struct cudaMemLocation")]


class Place(IntEnum):
    NONE = 0
    DEVICE = 1
    HOST = 2
    NUMA_NODE = 3
    NEAREST_NUMA_NODE = 4


def check_location(thread: Thread, place: int, number: int, no_device: Status = Status.INVALID_VALUE) -> None:
    """The simulated host has one NUMA node."""
    require(Place.DEVICE <= place <= Place.NEAREST_NUMA_NODE, "there is no such kind of location")
    is_device = 0 <= number < len(thread.process.visible)
    require(place != Place.DEVICE or is_device, f"there is no device {number}", no_device)
    require(place != Place.NUMA_NODE or number == 0, f"there is no NUMA node {number}")


def read_rights(flags: int) -> Access:
    """Reads the flags of a cudaMemAccessDesc."""
    require(flags in list(Access), "there is no such kind of access")
    return Access(flags)
