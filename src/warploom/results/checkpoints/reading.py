"""Opens a checkpoint. It is data alone, and every part of it is checked before use."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile

import zstandard

from warploom.errors import InputError
from warploom.results.checkpoints.manifest import FORMAT, PIECE_BYTES, Content, FinalMemory, Manifest, from_json
from warploom.results.checkpoints.writing import MANIFEST, OUTCOME
from warploom.support.inputs import open_input, parse_json

MAX_MEMBER_BYTES = 64 << 20
_DAMAGE = (BadZipFile, EOFError, ValueError, RuntimeError, OverflowError, struct.error, zstandard.ZstdError)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_input(path), self._reporting_damage():  # opening it first refuses a pipe or a device
            self._archive = ZipFile(path)
            document = parse_json(self._member(MANIFEST))
            version: Any = isinstance(document, dict) and document.get("format")
            if isinstance(version, int) and version > FORMAT:
                raise InputError(f"{path} has format {version}, which needs a newer warploom")
            self.manifest: Manifest = from_json(Manifest, document, "manifest")
            self.outcome: FinalMemory | None = None
            if OUTCOME in self._archive.namelist():
                self.outcome = from_json(FinalMemory, parse_json(self._member(OUTCOME)), "outcome")
                if _places(self.outcome) != _places(self.manifest):
                    raise ValueError("its outcome is of other memory")

    def pieces(self, content: Content) -> Iterator[tuple[int, bytes]]:
        """Each with its offset."""
        for start, name in zip(range(0, content.size, PIECE_BYTES), content.pieces, strict=True):
            with self._reporting_damage():
                stored, size = self._member(name), min(PIECE_BYTES, content.size - start)
                piece = zstandard.decompress(stored) if zstandard.frame_content_size(stored) == size else b""
                if len(piece) != size or hashlib.sha256(piece).hexdigest() != name:
                    raise ValueError("a piece of it fails its checksum")
            yield start, piece

    def read(self, content: Content) -> bytes:
        return b"".join(piece for _, piece in self.pieces(content))

    def _member(self, name: str) -> bytes:
        try:
            member = self._archive.getinfo(name)
        except KeyError:
            raise ValueError(f"it lacks {name[:64]!r}") from None
        if member.compress_type != ZIP_STORED:
            raise ValueError("it has been packed again by another tool")
        if max(member.file_size, member.compress_size) > MAX_MEMBER_BYTES:
            raise ValueError(f"a part of it is past the limit of {MAX_MEMBER_BYTES:,} bytes")
        return self._archive.read(member)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from error
        except _DAMAGE as error:
            raise InputError(f"{self.path} is damaged, or is not a checkpoint: {error}") from error


def _places(document: Manifest | FinalMemory) -> list[tuple[int, int]]:
    return [(region.address, region.content.size) for region in document.memory]
