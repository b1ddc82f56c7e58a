"""Formats a kernel's printf. As with NVIDIA's driver, the host's C library does each conversion."""

import ctypes
import re
import struct
from collections.abc import Callable

from warploom.support.sizes import round_up

MAX_ARGUMENTS = 32
_MAX_FIELD_BYTES = 1 << 20
_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:(\.)(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([%cdiouxXpeEfFgGaAs])")
_snprintf = ctypes.CDLL(None).snprintf


def _convert(specification: bytes, value: object) -> bytes:
    length = min(max(_snprintf(None, ctypes.c_size_t(0), specification, value), 0), _MAX_FIELD_BYTES)
    buffer = ctypes.create_string_buffer(length + 1)
    _snprintf(buffer, ctypes.c_size_t(length + 1), specification, value)
    return buffer.raw[:length]


def format_text(
    template: bytes, arguments: int, read: Callable[[int, int], bytes], read_string: Callable[[int], bytes]
) -> tuple[bytes, int]:
    """The text, and how many arguments it took from the packed list at the address `arguments`."""
    offset = taken = 0

    def take(code: str) -> int:
        nonlocal offset, taken
        size = struct.calcsize(code)
        start = round_up(offset, size)
        offset, taken = start + size, taken + 1
        value: int = struct.unpack(code, read(arguments + start, size))[0]
        return value

    def expand(match: re.Match[bytes]) -> bytes:
        flags, width, dot, precision, length, kind = match.groups(b"")
        if kind == b"%":
            return kind
        if taken >= MAX_ARGUMENTS:
            return match[0]
        if width == b"*":
            width = b"%d" % take("i")
        if precision == b"*":
            dot, precision = (dot, b"%d" % digits) if (digits := take("i")) >= 0 else (b"", b"")
        value: object
        if kind in b"eEfFgGaA":
            value, length = ctypes.c_double(take("d")), b""
        elif kind == b"s":
            value, length = read_string(address) if (address := take("Q")) else b"(null)", b""
        elif kind == b"p" or (length and not length.startswith(b"h") and kind != b"c"):
            value = ctypes.c_uint64(take("Q"))
        else:
            value = ctypes.c_int(take("i"))
        return _convert(b"%" + flags + width + dot + precision + length + kind, value)

    return _CONVERSION.sub(expand, template), taken
