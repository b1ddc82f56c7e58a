"""Fat binaries: containers that hold one program's device code for several targets."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from warploom.errors import InputError
from warploom.isa.binary.image import Compression, Image, ImageKind
from warploom.isa.binary.targets import ARCHITECTURE_SPECIFIC, FAMILY_SPECIFIC, Target

MAGIC = (0xBA55ED50).to_bytes(4, "little")
MAX_CONTAINER_BYTES = 4 << 30
CONTAINER_HEADER = struct.Struct("<4sHHQ")  # magic, version, header bytes, bytes of entries
_ENTRY_HEADER = struct.Struct("<H2xIQII4xIIIQ8xQ")
_SPAN = struct.Struct("<II")
_KINDS = {1: ImageKind.PTX, 2: ImageKind.CUBIN}  # other kinds, such as link-time IR, never run
_COMPRESSION_FLAGS = {0x8000: Compression.ZSTD, 0x2000: Compression.LZ4}
_SUFFIX_FLAGS = {0x10_0000: ARCHITECTURE_SPECIFIC, 0x20_0000: FAMILY_SPECIFIC}


class _Entry(NamedTuple):
    kind: int
    header_bytes: int
    padded_bytes: int
    compressed_bytes: int
    options_span_offset: int
    capability: int
    source_offset: int
    source_bytes: int
    flags: int
    decompressed_bytes: int


def container_bytes(header: bytes | memoryview, origin: str) -> int:
    """The whole size of the container that starts with these `CONTAINER_HEADER.size` bytes."""
    if len(header) < CONTAINER_HEADER.size:
        raise InputError(f"{origin}: truncated inside a fat binary header")
    magic, _, header_bytes, entries_bytes = CONTAINER_HEADER.unpack_from(header)
    if magic != MAGIC or header_bytes != CONTAINER_HEADER.size:
        raise InputError(f"{origin}: corrupt fat binary header")
    if entries_bytes > MAX_CONTAINER_BYTES:
        raise InputError(
            f"{origin}: a fat binary claims {entries_bytes:,} bytes, past the limit of {MAX_CONTAINER_BYTES:,}"
        )
    return int(header_bytes + entries_bytes)


def read_container(data: bytes | memoryview, origin: str, relocatable: bool = False) -> list[Image]:
    """The images of the container at the start of `data`. Only their headers are read."""
    view = memoryview(data)
    end = container_bytes(view, origin)
    if end > len(view):
        raise InputError(f"{origin}: truncated: a fat binary claims {end:,} bytes and {len(view):,} are there")
    return list(_images(view[CONTAINER_HEADER.size : end], origin, relocatable))


def _images(rest: memoryview, origin: str, relocatable: bool) -> Iterator[Image]:
    while rest:
        if len(rest) < _ENTRY_HEADER.size:
            raise InputError(f"{origin}: a fat binary ends inside the header of an image")
        entry = _Entry._make(_ENTRY_HEADER.unpack_from(rest))
        end = entry.header_bytes + entry.padded_bytes
        if entry.header_bytes < _ENTRY_HEADER.size or end > len(rest) or entry.compressed_bytes > entry.padded_bytes:
            raise InputError(f"{origin}: corrupt fat binary: the sizes of an image do not fit its container")
        if entry.kind in _KINDS:
            yield _image(entry, rest[: entry.header_bytes], rest[entry.header_bytes : end], origin, relocatable)
        rest = rest[end:]


def _image(entry: _Entry, header: memoryview, payload: memoryview, origin: str, relocatable: bool) -> Image:
    kind = _KINDS[entry.kind]
    compression = next((each for flag, each in _COMPRESSION_FLAGS.items() if entry.flags & flag), Compression.NONE)
    suffix = next((each for flag, each in _SUFFIX_FLAGS.items() if entry.flags & flag), "")
    plain = compression is Compression.NONE
    return Image(
        kind,
        Target(entry.capability, suffix),
        origin,
        stored=payload if plain else payload[: entry.compressed_bytes],
        size=entry.padded_bytes if plain else entry.decompressed_bytes,
        compression=compression,
        source=_text(header, entry.source_offset, entry.source_bytes),
        assembler_options=_assembler_options(entry, header) if kind is ImageKind.PTX else "",
        relocatable=relocatable,
    )


def _assembler_options(entry: _Entry, header: memoryview) -> str:
    if not 0 < entry.options_span_offset <= len(header) - _SPAN.size:
        return ""
    return _text(header, *_SPAN.unpack_from(header, entry.options_span_offset))


def _text(header: memoryview, offset: int, size: int) -> str:
    return str(header[offset : offset + size], errors="replace").strip()
