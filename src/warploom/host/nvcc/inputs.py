"""Finds all that a build by nvcc depends on, from the steps that `nvcc --dryrun` lists."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warploom.errors import InputError
from warploom.support.cache import digest
from warploom.support.toolchain import tool_path

Run = Callable[[list[str]], str]  # gives a command's output, and raises an error if it fails

FLAG_VARIABLES = "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"
_LINKER_VARIABLES = "LIBRARY_PATH", "LD_RUN_PATH"
_GENERATED_SOURCES = ".cudafe1.cpp", "link.stub"
_MAX_HASHED_BYTES = 16 << 20


class BuildInputs(NamedTuple):
    key: str  # changes with any step, source, header, object, library or compiler
    files: dict[Path, str]  # with the fingerprint of each


def fingerprint(path: Path) -> str:
    """Changes when the file does. A large file would be slow to hash, so it counts by its size and time."""
    try:
        return digest(path.read_bytes()) if path.stat().st_size <= _MAX_HASHED_BYTES else _size_and_time(path)
    except OSError:
        return "unreadable"


def build_inputs(dry_run: str, run: Run, folder: Path, scratch: str) -> BuildInputs:
    """`run` runs commands in `folder`, as the build will. The key does not depend on the name of `scratch`."""
    steps = _steps(dry_run)
    built = {step[-1] for step in steps if step[-2:-1] == ["-o"]}
    texts = [run([*step[:-2], "-E", "-w"]) for step in steps if _compiles_source(step)]
    names = {re.sub(r"\\(.)", r"\1", name) for text in texts for name in set(re.findall(r'\n# 1 "(.*)"', text))}
    names |= {part for step in steps for word in step[1:] for part in (word, *re.split("[=,@]", word))}
    if "-Wl,--end-group" in steps[-1] and any(map(os.environ.get, (*FLAG_VARIABLES, *_LINKER_VARIABLES))):
        # The linker tells which files options such as -lfoo stand for, when it links all but what is yet to be built.
        trial = [*(word for word in steps[-1] if word not in built), f"{scratch}/trial"]
        names.update(run([*trial, "-Wl,--trace,--unresolved-symbols=ignore-all"]).splitlines())
    paths = sorted({folder / name for name in names - built if scratch not in name})
    files = {path: fingerprint(path) for path in paths if os.path.isfile(path)}
    parts = [
        *(re.sub(r"tmpxft_\w{8}", "", shlex.join(step)) for step in steps),  # nvcc names files by its process id
        *texts,
        *files.values(),
        *map(_size_and_time, _programs(steps, folder)),
        *(os.environ.get(name, "") for name in _LINKER_VARIABLES),
    ]
    return BuildInputs(digest(*(os.fsencode(part.replace(scratch, "")) for part in parts)), files)


def _steps(dry_run: str) -> list[list[str]]:
    """The words of each command. The other lines set variables."""
    with suppress(ValueError):
        if steps := [shlex.split(line) for line in re.findall(r"^#\$ (?!\w+=|-- )(.+)", dry_run, re.MULTILINE)]:
            return steps
    raise InputError("nvcc's flags have an unmatched quote, or leave it nothing to build")


def _compiles_source(step: list[str]) -> bool:
    """Whether the host compiler reads one of the user's sources in this step, which ends in `SOURCE -o OUTPUT`."""
    return "-x" in step and not step[-3].endswith(_GENERATED_SOURCES)


def _programs(steps: list[list[str]], folder: Path) -> Iterable[Path]:
    """nvcc, and the compilers that its steps run."""
    yield (nvcc := tool_path("nvcc"))
    search_path = os.pathsep.join([str(nvcc.parent), *os.get_exec_path()])
    for name in sorted({step[0] for step in steps}):
        if found := shutil.which(folder / name if "/" in name else name, path=search_path):
            yield Path(found)


def _size_and_time(path: Path) -> str:
    return f"{(status := path.stat()).st_size} bytes at {status.st_mtime_ns}"
