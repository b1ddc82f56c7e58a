"""One piece of device code, read from its file only when asked for."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum

from warploom.errors import InputError
from warploom.isa.binary.targets import Target
from warploom.support.cache import digest

MAX_IMAGE_BYTES = 1 << 30
_MAX_PTX_HEADER_BYTES = 16 << 20  # only comments and .version come before .target
_LZ4_MAX_RATIO = 255
_ZSTD_PIECE_BYTES = 32 << 20

_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s[^\n]*?\b((?:sm|compute)_\d{2,3}[af]?)\b", re.MULTILINE)


class ImageKind(StrEnum):
    PTX = "ptx"
    CUBIN = "cubin"


class Compression(Enum):
    NONE = "none"
    LZ4 = "lz4"
    ZSTD = "zstd"


@dataclass(frozen=True, eq=False)
class Image:
    kind: ImageKind
    target: Target
    origin: str  # the file it is in, for messages
    stored: memoryview = field(repr=False)
    size: int  # once decompressed
    compression: Compression = Compression.NONE
    source: str = ""  # the source file, where the compiler recorded it; not safe as a path
    assembler_options: str = ""  # what nvcc wants ptxas to be told
    relocatable: bool = False  # from -rdc=true, and not linked yet
    unit: int = 0  # beside a linked cubin, the images that went into it count their source files from 1

    def __str__(self) -> str:
        return f"{self.target} {'PTX' if self.kind is ImageKind.PTX else 'cubin'}"

    def runs_on(self, capability: int) -> bool:
        rule = self.target.ptx_runs_on if self.kind is ImageKind.PTX else self.target.cubin_runs_on
        return rule(capability)

    def content(self) -> bytes:
        """The cubin, or the PTX without its padding."""
        if self.size > MAX_IMAGE_BYTES:
            raise self._fault(f"claims {self.size:,} bytes, past the limit of {MAX_IMAGE_BYTES:,}")
        content = self._decompress()
        if len(content) != self.size:
            raise self._fault(f"holds {len(content):,} bytes where its header claims {self.size:,}")
        return content.rstrip(b"\0") if self.kind is ImageKind.PTX else content

    def text(self) -> str:
        return self.content().decode(errors="replace")

    def _decompress(self) -> bytes:
        if self.compression is Compression.ZSTD:
            import zstandard

            try:
                # A stream, because the one-call form allocates whatever size the frame claims.
                stream, pieces, room = zstandard.ZstdDecompressor().stream_reader(self.stored), [], self.size + 1
                while room and (piece := stream.read(min(room, _ZSTD_PIECE_BYTES))):
                    pieces.append(piece)
                    room -= len(piece)
                return b"".join(pieces)
            except zstandard.ZstdError as error:
                raise self._fault("has corrupt zstd data") from error
        if self.compression is Compression.LZ4:
            import lz4.block

            try:
                room = min(self.size, _LZ4_MAX_RATIO * len(self.stored)) + 1
                return bytes(lz4.block.decompress(self.stored, uncompressed_size=room))
            except lz4.block.LZ4BlockError as error:
                raise self._fault("has corrupt LZ4 data") from error
        return bytes(self.stored)

    def _fault(self, fault: str) -> InputError:
        return InputError(f"{self.origin}: the {self} {fault}")


def module_tag(images: Sequence[Image]) -> str:
    """Tells a module from the others of its program, whichever of its images runs."""
    return digest(bytes(images[0].stored))[:6]


def with_units(linked: Sequence[Image], units: Iterable[Sequence[Image]]) -> list[Image]:
    """The images of a module built with -rdc=true, and those of the files that it was linked from."""
    unlinked = (replace(image, relocatable=True, unit=unit) for unit, images in enumerate(units, 1) for image in images)
    return [*linked, *unlinked]


def ptx_image(text: bytes | memoryview, origin: str) -> Image:
    """PTX that is in no container."""
    text = text[len(BOM_UTF8) :] if text[: len(BOM_UTF8)] == BOM_UTF8 else text
    if not (match := _PTX_TARGET.search(text, 0, _MAX_PTX_HEADER_BYTES)):
        raise InputError(f"{origin}: not an ELF file, an archive or a fat binary, nor PTX with a .target line")
    return Image(ImageKind.PTX, Target.parse(match[1].decode()), origin, memoryview(text), len(text))
