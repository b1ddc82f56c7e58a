"""What a point's result depends on: the simulator, and the files and environment variables that its program reads.

A program does not declare what it reads. But it has to name those things, in its arguments or in its own text, so
every file or variable that is named there counts.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

import warploom
from warploom.apis.cuda.headers import toolkit_folder
from warploom.host.nvcc.inputs import fingerprint
from warploom.isa.binary.modules import ELF_MAGIC
from warploom.support.cache import digest
from warploom.support.inputs import SOURCE_SUFFIXES, names_in, start_of, words_of
from warploom.support.processes import run_tool

T = TypeVar("T")

_SYSTEM_FOLDER = re.compile(r"/(bin|dev|etc|lib|lib64|proc|sys|usr/bin|usr/include)/|/usr/lib")
_MAX_SEARCHED_BYTES = 64 << 20
# Libraries and tools read these variables, whether or not the program names them.
_ALWAYS_READ = re.compile(r"(CUDA|CUBLAS|NVCC|OMP)_\w+|LD_LIBRARY_PATH|LD_PRELOAD|PYTHONPATH")
# These differ from one shell to the next, so counting them would make every point new.
_PER_SHELL = re.compile(r"_|(OLD)?PWD|SHLVL|TERM|COLUMNS|LINES|DISPLAY|HOSTNAME|TMPDIR|(SSH|SLURM|XDG)_\w+")


def simulator_identity() -> dict[str, str]:
    """warploom's version, and a hash of its source as it is on disk now."""
    root = Path(warploom.__file__).parent
    visible = root.rglob("[!.#]*.*[!~]")  # editors keep files such as .a.py.swp, #a.py# and a.py~
    paths = sorted(path for path in visible if path.is_file() and path.parent.name != "__pycache__")
    parts = (part for path in paths for part in (str(path.relative_to(root)), content_key(path)))
    return {"version": warploom.__version__, "source_hash": digest(*parts)}


def environment_key(files: Iterable[Path]) -> str:
    """Changes with the value of any environment variable that these files name."""
    named = {word for path in files if _is_code(path) for word in _words_in(path)}
    chosen = (name for name in os.environ if _ALWAYS_READ.fullmatch(name) or name in named)
    return digest(
        *(os.fsencode(f"{name}={os.environ[name]}") for name in sorted(chosen) if not _PER_SHELL.fullmatch(name))
    )


def input_files(code: Iterable[Path], arguments: Sequence[str], folder: Path) -> set[Path]:
    """`code`, the files that it or an argument names, and so on through scripts, executables and their libraries."""
    named = [Path(os.path.normpath(folder / name)) for name in names_in(arguments)]
    subfolders = (path for path in named if folder in path.parents and os.path.isdir(path))
    waiting, found = [*code, *named, *(each for path in subfolders for each in path.rglob("*"))], set()
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path in found or not os.path.isfile(path) or is_installed(path, folder):
            continue
        found.add(path)
        if _is_code(path):
            waiting += _named_by(path, folder)
    return found


def is_installed(path: Path, folder: Path) -> bool:
    """Whether a file belongs to the system or the toolkit, and not to the user."""
    is_shipped = bool(_SYSTEM_FOLDER.match(str(path))) or path.is_relative_to(toolkit_folder())
    return is_shipped and not path.is_relative_to(folder)


def _named_by(code: Path, folder: Path) -> Iterable[Path]:
    words = _words_in(code)
    if _is_elf(code):
        yield from (folder / name for name in _shared_libraries(code, folder))
    elif code.suffix == ".py":
        words |= {f"{word.replace('.', '/')}.py" for word in words}  # what it imports
    for base in {folder} if _is_elf(code) else {folder, code.parent}:
        first_parts = {"", ".", "..", *os.listdir(base)}  # this spares most words a system call
        yield from (base / word for word in words if word.partition("/")[0] in first_parts)


def _shared_libraries(executable: Path, folder: Path) -> list[str]:
    return re.findall(r"^\s*(?:\S+ => )?(.+) \(0x\w+\)$", run_tool(["ldd", executable], folder).stdout, re.MULTILINE)


def _is_code(path: Path) -> bool:
    return path.suffix in SOURCE_SUFFIXES or os.access(path, os.X_OK) or _is_elf(path)


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _kept_until_written(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Remembers what was read from a file, since the points of a sweep share theirs."""
    remembered = lru_cache(maxsize=4096)(lambda path, _: read(path))
    return wraps(read)(lambda path: remembered(path, stamp(path)))


content_key = _kept_until_written(fingerprint)


@_kept_until_written
def _words_in(path: Path) -> frozenset[str]:
    return frozenset(words_of(start_of(path, _MAX_SEARCHED_BYTES).decode(errors="replace")))


def _is_elf(path: Path) -> bool:
    return start_of(path, len(ELF_MAGIC)) == ELF_MAGIC
