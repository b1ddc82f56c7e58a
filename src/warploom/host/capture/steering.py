"""Makes a real GPU's addresses fall where a simulated GPU has memory.

The driver takes device addresses from the process's own free addresses, and Linux gives out the highest first. Once all
those above the simulator's range are reserved, every allocation lands inside it. So a replay moves nothing, and need
not guess which bytes are pointers.
"""

import mmap

from warploom.host.capture.remote import RemoteThread
from warploom.memory.layout import PAGE_BYTES, Zone

CEILING = Zone.DEVICE.value[1] - 2 * PAGE_BYTES
_ADDRESS_BITS = 47
_FAILED = 2**64 - 1


def steer(thread: RemoteThread) -> None:
    """The program may unmap things, so this is repeated before each allocation."""
    if _reserve(thread, mmap.PAGESIZE):
        for bits in reversed(range(mmap.PAGESIZE.bit_length() - 1, _ADDRESS_BITS)):
            while _reserve(thread, 1 << bits):
                pass


def _reserve(thread: RemoteThread, size: int) -> bool:
    """Whether there was that much room above the ceiling."""
    address = thread.call("", "mmap", 0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if address < CEILING:
        thread.call("", "munmap", address, size)
    return CEILING <= address < _FAILED
