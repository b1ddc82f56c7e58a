"""The members of a static library."""

import struct
from collections.abc import Iterator

from warploom.errors import InputError

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"
_HEADER = struct.Struct("16s32x10s2s")  # name, size in decimal, end mark
_LONG_NAMES = b"//"


def archive_members(data: memoryview, origin: str) -> Iterator[tuple[str, memoryview]]:
    rest, long_names = data[len(MAGIC) :], b""
    while rest:
        if len(rest) < _HEADER.size:
            raise InputError(f"{origin}: truncated inside the header of an archive member")
        name, digits, end_mark = (field.rstrip(b" ") for field in _HEADER.unpack_from(rest))
        if end_mark != b"`\n" or not digits.isdigit():
            raise InputError(f"{origin}: corrupt header of an archive member")
        size = int(digits)
        content = rest[_HEADER.size : _HEADER.size + size]
        if len(content) < size:
            raise InputError(f"{origin}: truncated: a member claims {size:,} bytes and {len(content):,} are there")
        if name == _LONG_NAMES:
            long_names = bytes(content)
        elif name[:1] == b"/" and name[1:].isdigit():
            name = long_names[int(name[1:]) :].partition(b"\n")[0]
        yield name.removesuffix(b"/").decode(errors="replace"), content
        rest = rest[_HEADER.size + size + size % 2 :]
