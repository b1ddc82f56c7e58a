"""The memory behind the shared zones, which the program and other simulators map too. c/pages.c is the program's end.

It is a file in memory. `ulimit -f` caps those as well, so under that limit it is a System V segment.
"""

import ctypes
import mmap
import os
from contextlib import suppress

from warploom.memory.layout import SHARED_BYTES, bytes_at
from warploom.support.memory_files import memory_file
from warploom.support.ulimits import FILE_SIZE, is_limited

_NAME = "warploom"
_IPC_PRIVATE, _IPC_RMID, _SHM_NORESERVE = 0, 0, 0o10000
_MREMAP_MAYMOVE_FIXED = 3
_FAILED = ctypes.c_size_t(-1).value

_libc = ctypes.CDLL(None, use_errno=True)
_libc.shmget.argtypes = ctypes.c_int, ctypes.c_size_t, ctypes.c_int
_libc.shmat.restype = _libc.mremap.restype = ctypes.c_size_t
_libc.shmdt.argtypes = [ctypes.c_size_t]
_libc.mremap.argtypes = [ctypes.c_size_t] * 5


class SharedFile:
    """In the file behind the shared zones, offset 0 is the address SHARED_BASE."""

    def __init__(self, size: int = SHARED_BYTES) -> None:
        self.descriptor = memory_file(_NAME)
        self.segment: int | None = None
        if not is_limited(FILE_SIZE):
            os.ftruncate(self.descriptor, size)
            return
        with suppress(OSError):  # `ulimit -v` may leave no room for one, and then the file grows as far as it may
            self.segment = _new_segment(size)

    def view(self, size: int) -> memoryview:
        """Maps its first bytes, wherever there is room."""
        if self.segment is not None:
            return bytes_at(_checked(_libc.shmat(self.segment, None, 0)), size)
        self.extend_to(size)
        return memoryview(mmap.mmap(self.descriptor, size))

    def extend_to(self, size: int) -> None:
        """Raises OSError past `ulimit -f`, where touching a mapping beyond the file's end would be fatal."""
        if os.fstat(self.descriptor).st_size < size:
            os.posix_fallocate(self.descriptor, size - 1, 1)


def is_shared_file(path: str) -> bool:
    """Whether a mapping that /proc lists under this path may be of a `SharedFile`."""
    return path.startswith(f"/memfd:{_NAME} ") or (path.startswith("/SYSV00000000 ") and is_limited(FILE_SIZE))


def map_segment(address: int, size: int, segment: int, offset: int) -> None:
    """A segment can only be attached whole, but `mremap` from no bytes makes a second mapping of a part."""
    whole = _checked(_libc.shmat(segment, None, 0))
    try:
        _checked(_libc.mremap(whole + offset, 0, size, _MREMAP_MAYMOVE_FIXED, address))
    finally:
        _libc.shmdt(whole)


def _new_segment(size: int) -> int:
    """It is marked for removal at once, so that it goes when the last process that has it attached does."""
    segment = _checked(_libc.shmget(_IPC_PRIVATE, size, _SHM_NORESERVE | 0o600))
    try:
        _checked(_libc.shmat(segment, None, 0))
    finally:
        _libc.shmctl(segment, _IPC_RMID, None)
    return segment


def _checked(result: int) -> int:
    if result in (-1, _FAILED):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
