"""Writes the files that users keep. Every command and the Python API write through here, so that none loses data."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from warploom.errors import InputError
from warploom.support.ulimits import shortage

_ANY_WRITE_PERMISSION = 0o222
_MAX_LINKS = 40  # as in Linux
_STDIN, _STDOUT, _STDERR = 0, 1, 2


class OutputFile:
    """A path to write to. It is checked at once, so that a mistake shows before the work and not after it.

    A regular file is replaced atomically, and keeps its mode and owner. A stream (a pipe, a device or an open
    descriptor such as /dev/stdout) is written at its current position, and is never truncated.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _naming_failure(path):
            self._old = _status(path)
            self._descriptor = _own_descriptor(path)
            self._target = Path(os.path.realpath(path))
            is_special = self._old is not None and not stat.S_ISREG(self._old.st_mode)
            self.is_stream = is_special or self._descriptor is not None or _descriptor_entry(path) is not None
            if problem := self._problem():
                raise InputError(f"cannot write to {path}: {problem}")

    @property
    def holds_data(self) -> bool:
        """Whether writing would discard something that was there before."""
        return not self.is_stream and self._old is not None and self._old.st_size > 0

    @property
    def is_replaced_atomically(self) -> bool:
        """A new file cannot take the place of one that has hard links, another owner, or a read-only folder."""
        if self.is_stream:
            return False
        if not self._old:
            return True
        may_give_owner = os.geteuid() in (0, self._old.st_uid)
        return self._old.st_nlink == 1 and may_give_owner and os.access(self._target.parent, os.W_OK)

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A regular file gets the new content only if the body ends well. Until then it has the old."""
        with _naming_failure(self.path):
            if self._descriptor is not None:
                with open(self._descriptor, "wb", closefd=False) as stream:
                    yield stream
            elif self.is_stream:
                with open(self.path, "ab") as stream:
                    yield stream
            elif self.is_replaced_atomically:
                with _replacing(self._target) as file:
                    yield file
            else:
                import tempfile

                with tempfile.TemporaryFile() as file:
                    yield file
                    _copy_in_place(file, self._target)

    def _problem(self) -> str | None:
        if self._descriptor is not None:
            is_read_only = fcntl.fcntl(self._descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            return "it is not open for writing" if is_read_only else None
        if not self._old:
            if not self._target.parent.is_dir():
                return "its folder does not exist"
            return None if _is_writable(self._target.parent) else "its folder is read-only"
        if stat.S_ISDIR(self._old.st_mode):
            return "it is a folder"
        if stat.S_ISSOCK(self._old.st_mode):
            return "it is a socket"
        return None if _is_writable(self.path) else "it is read-only"


def output_path(text: str) -> Path:
    """The path in an option that names a file to write. `Path` alone would turn the folder `new/` into a file `new`."""
    if os.path.basename(text) in ("", "."):
        raise InputError(f"cannot write to {text or '.'}: it is a folder")
    return Path(text)


def write_file(path: Path, content: bytes) -> None:
    OutputFile(path).write(content)


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not _is_writable(folder):
        raise InputError(f"cannot write to {folder}: it is read-only")
    return folder


def refuse_overwriting(outputs: Sequence[OutputFile], inputs: Iterable[Path]) -> None:
    """Raises an error if an output is an input or another output, under any name. Streams may be shared."""
    if not outputs:
        return
    written: dict[object, OutputFile] = {}
    for output in outputs:
        if (identity := _identity(output.path)) is not None:
            other = written.setdefault(identity, output)
            if other is not output and not (other.is_stream and output.is_stream):
                raise InputError(f"{output.path} is named twice as an output, and would be overwritten")
    for path in (*inputs, Path(f"/proc/self/fd/{_STDIN}")):
        if clashing := written.get(_identity(path)):
            raise InputError(f"cannot write to {clashing.path}: it is also an input; name another output")


def _identity(path: Path) -> object:
    """Equal for all names of one regular file, even one that does not exist yet. It is None for anything else."""
    with suppress(OSError, ValueError):  # a program's argument need not be a possible path
        if not (status := _status(path)):
            return os.path.realpath(path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _is_writable(path: Path) -> bool:
    """The mode counts even for root, whom the system would let write anyway."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & _ANY_WRITE_PERMISSION)


def _descriptor_entry(path: Path) -> tuple[int, int] | None:
    """The process and descriptor that a path such as /dev/stdout or /dev/fd/3 leads to."""
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if entry := re.fullmatch(r"/proc/(\d+)(?:/task/\d+)?/fd/(\d+)", str(path)):
            return int(entry[1]), int(entry[2])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _own_descriptor(path: Path) -> int | None:
    """The descriptor of this process that `path` names. In `--stats log >> log`, the log is standard output too."""
    if entry := _descriptor_entry(path):
        return entry[1] if entry[0] == os.getpid() else None
    streams = {_identity(Path(f"/proc/self/fd/{each}")): each for each in (_STDERR, _STDOUT)}
    return streams.get(_identity(path)) if path.is_file() else None


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    partial, old = target.with_name(f".warploom-{os.urandom(6).hex()}"), _status(target)
    try:
        with open(partial, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            if old:
                _copy_permissions(target, old, partial)
            yield file
        try:
            os.replace(partial, target)
        except OSError as error:
            if error.errno != errno.EBUSY:  # which means that the file is a mount point, as in a container
                raise
            with partial.open("rb") as content:
                _copy_in_place(content, target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(source: Path, status: os.stat_result, copy: Path) -> None:
    import shutil

    with suppress(OSError):  # some file systems have no owners or modes
        os.chown(copy, status.st_uid, status.st_gid)
    with suppress(PermissionError):
        shutil.copystat(source, copy)  # access control lists too
        os.utime(copy)


def _copy_in_place(content: IO[bytes], target: Path) -> None:
    import shutil

    size = content.seek(0, os.SEEK_END)
    content.seek(0)
    with target.open("r+b") as file:
        if size > (old_size := os.fstat(file.fileno()).st_size):
            try:
                os.posix_fallocate(file.fileno(), 0, size)  # so that a full disk shows before the old content is gone
            except OSError:
                file.truncate(old_size)
                raise
        shutil.copyfileobj(content, file)
        file.truncate()


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {shortage(error) or error.strerror}") from error
