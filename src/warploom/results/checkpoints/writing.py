"""Writes a checkpoint: a ZIP file of two JSON documents and the compressed pieces that they name."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO
from zipfile import ZipFile, ZipInfo

import zstandard

from warploom.errors import InputError
from warploom.isa.binary.demangle import demangle
from warploom.isa.binary.names import safe_stem
from warploom.isa.binary.signatures import bare_name
from warploom.results.checkpoints.manifest import PIECE_BYTES, Content, FinalMemory, Manifest, SavedAllocation
from warploom.results.selection import Position
from warploom.support.files import OutputFile

MANIFEST, OUTCOME = "manifest.json", "outcome.json"
Read = Callable[[int, int], bytes | memoryview]  # gets an address and a size


class CheckpointWriter:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._stored = set(archive.namelist())
        self._compressor = zstandard.ZstdCompressor(level=1)

    def add(self, content: bytes) -> Content:
        return self._add(lambda start, size: content[start : start + size], 0, len(content))

    def add_memory(self, read: Read, allocations: Iterable[tuple[int, int]]) -> list[SavedAllocation]:
        return [SavedAllocation(address, self._add(read, address, size)) for address, size in sorted(allocations)]

    def describe(self, document: Manifest | FinalMemory) -> None:
        name = MANIFEST if isinstance(document, Manifest) else OUTCOME
        self._archive.writestr(ZipInfo(name), json.dumps(asdict(document)))

    def _add(self, read: Read, address: int, size: int) -> Content:
        names = []
        for start in range(0, size, PIECE_BYTES):
            piece = read(address + start, min(PIECE_BYTES, size - start))
            names.append(name := hashlib.sha256(piece).hexdigest())
            if name not in self._stored:
                self._stored.add(name)
                self._archive.writestr(ZipInfo(name), self._compressor.compress(piece))
        return Content(size, names)


def checkpoint_path(folder: Path, process: int, position: Position) -> Path:
    name = safe_stem(bare_name(demangle(position.kernel)))
    return folder / f"{f'process{process}-' if process else ''}{position.among_all}-{name}.checkpoint"


def refuse_checkpoint_names(folder: Path, paths: Iterable[Path]) -> None:
    """Raises an error if a checkpoint that is saved in `folder` might take the place of one of these files."""
    for path in paths:
        is_named_so = re.fullmatch(r"(process\d+-)?\d+-.*\.checkpoint", path.name)
        if is_named_so and os.path.realpath(path.parent) == os.path.realpath(folder):
            raise InputError(f"a checkpoint might overwrite {path}; choose another --checkpoint-dir")


@contextmanager
def writing(path: Path) -> Iterator[CheckpointWriter]:
    """The file appears whole or not at all."""
    try:
        with _writing(path) as file, ZipFile(file, "w") as archive:
            yield CheckpointWriter(archive)
    except ValueError as error:
        raise InputError(f"cannot write {path}: {error}") from error


def add_outcome(path: Path, manifest: Manifest, read: Read) -> None:
    """A checkpoint is usable before this, so a launch that never ends still leaves one."""
    with _writing(path) as file, path.open("rb") as saved:
        shutil.copyfileobj(saved, file)
        with ZipFile(file, "a") as archive:
            writer = CheckpointWriter(archive)
            allocations = ((region.address, region.content.size) for region in manifest.memory)
            writer.describe(FinalMemory(writer.add_memory(read, allocations)))


def _writing(path: Path) -> AbstractContextManager[IO[bytes]]:
    if (output := OutputFile(path)).is_stream:
        raise InputError(f"cannot write to {path}: a checkpoint must be a regular file")
    return output.writing()
