"""Saving device code in a folder that the user named."""

import fcntl
import os
from itertools import count
from pathlib import Path

from warploom.errors import InputError
from warploom.isa.binary.names import safe_stem
from warploom.support.files import make_folder, write_file


def save(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    """Writes a new file. One that is there already is never replaced: a different one gets a number."""
    try:
        lock = os.open(make_folder(folder), os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # so that two processes do not choose one name
            return _write_new(folder / safe_stem(stem), suffix, content)
        finally:
            os.close(lock)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _write_new(stem: Path, suffix: str, content: bytes) -> Path:
    for number in count(1):
        path = Path(f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}")
        if not os.path.lexists(path):
            write_file(path, content)
            break
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            break
    return path
