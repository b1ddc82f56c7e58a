"""Compiles the stand-ins' kernels when they are first needed, and loads them once on each device."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from warploom.apis.cuda.headers import toolkit_key
from warploom.apis.libraries.formats import F32, Format
from warploom.device.device import Device
from warploom.device.modules.code import Kernel, Module
from warploom.errors import WarploomError
from warploom.native.activity import busy
from warploom.support.cache import cached, digest
from warploom.support.processes import run_tool
from warploom.support.toolchain import tool_path
from warploom.support.ulimits import limits_note

SOURCES = Path(__file__).with_name("kernels")


class KernelFile(NamedTuple):
    stem: str  # of a file in kernels/
    number: Format = F32  # what its kernels compute in


_modules: WeakKeyDictionary[Device, dict[KernelFile, Module]] = WeakKeyDictionary()


def kernel_on(device: Device, source: KernelFile, name: str) -> Kernel:
    modules = _modules.setdefault(device, {})
    if source not in modules:
        modules[source] = device.load(_ptx_of(source))
    return modules[source].kernel(name)


@cache
def _ptx_of(source: KernelFile) -> bytes:
    files = {path.name: path.read_bytes() for path in [SOURCES / f"{source.stem}.cu", *sorted(SOURCES.glob("*.cuh"))]}
    number = f"-DREAL={source.number.cuda_name}", f"-DIS_COMPLEX={source.number.is_complex:d}"
    options = ["-ptx", "-arch=compute_75", *number, f"{source.stem}.cu"]
    return cached("stand-in", digest(toolkit_key(), *options, *files.values()), lambda: _compile(files, options))


def _compile(files: dict[str, bytes], options: list[str]) -> bytes:
    # nvcc hands paths to a shell, so it works on copies with plain names.
    with tempfile.TemporaryDirectory() as folder, busy("compiling a stand-in's kernels"):
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        command = [str(tool_path("nvcc")), *options, "-o", "result.ptx"]
        done = run_tool(command, cwd=folder, scratch=folder)
        if done.returncode:
            raise WarploomError(
                f"nvcc, which needs g++, cannot compile a stand-in's kernels{limits_note()}:\n{done.stderr}"
            )
        return Path(folder, "result.ptx").read_bytes()
