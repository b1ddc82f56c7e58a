"""What NVIDIA's headers say: the layout of structures, the values of enumerations, and the names of calls."""

import ctypes
import io
import marshal
import os
import re
import sys
from bisect import bisect_right
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from warploom.support.cache import cached, digest
from warploom.support.toolchain import run_c_compiler, tool_path

TOOLKIT_VERSION = 13000
RUNTIME_LIBRARY = "libcudart.so.13"


class Names(NamedTuple):
    runtime: list[str]
    driver: list[str]
    # For each driver call without its _vN, the CUDA versions that brought its forms, oldest first.
    driver_versions: dict[str, list[int]]


@cache
def toolkit_folder() -> Path:
    return tool_path("nvcc").parents[1]


@cache
def toolkit_key() -> str:
    sizes = (str((toolkit_folder() / "include" / name).stat().st_size) for name in ("cuda.h", "driver_types.h"))
    return digest(Path(__file__).read_bytes(), sys.version, *sizes)


@cache
def ffi() -> Any:
    """A cffi interface that knows every type of both APIs."""
    namespace: dict[str, Any] = {}
    exec(marshal.loads(cached("cuda-types", toolkit_key(), _compile_types)), namespace)
    return namespace["ffi"]


@cache
def enum_names(enum: str) -> dict[int, str]:
    return dict(ffi().typeof(enum).elements)


def error_name(error: int) -> bytes:
    return enum_names("enum cudaError").get(error, "unrecognized error code").encode()


@cache
def error_text(error: int) -> bytes:
    """NVIDIA's runtime gives its texts without a driver."""
    describe = ctypes.CDLL(str(toolkit_folder() / "lib" / RUNTIME_LIBRARY)).cudaGetErrorString
    describe.restype = ctypes.c_char_p
    return bytes(describe(error))


@cache
def exported_names() -> Names:
    return Names(*marshal.loads(cached("cuda-names", toolkit_key(), _list_names)))


def _preprocess(source: str) -> str:
    """Only the lines that come from the toolkit's own headers."""
    folder = toolkit_folder() / "include"
    options = ["-E", "-D__attribute__(x)=", "-D_Alignas(x)=", "-I.", "-xc", "-"]
    parts = re.split(r'(?m)^# \d+ "(.*)".*$', os.fsdecode(run_c_compiler(options, source, folder)))
    text = "".join(body for path, body in zip(parts[1::2], parts[2::2], strict=True) if not path.startswith("/"))
    return re.sub("#pragma.*", "", text)


def _compile_types() -> bytes:
    from cffi import FFI

    text = _preprocess("#include <cuda.h>\n#include <cuda_runtime_api.h>\n")
    text = re.sub(r"(?m)^(extern|CUresult) [^;]*;", "", text)
    # cffi cannot evaluate sizeof. The headers apply it to pointers and enumerations only.
    text = re.sub(r"sizeof\(\w+( \*)?\)", lambda match: "8" if match[1] else "4", text)
    builder, source = FFI(), io.StringIO()
    builder.cdef(text)
    builder.set_source("cuda_types", None)
    with redirect_stdout(io.StringIO()):  # cffi announces what it generates, and stdout is the program's
        builder.emit_python_code(source)  # type: ignore[arg-type]
    return marshal.dumps(compile(source.getvalue(), "cuda_types", "exec"))


def _list_names() -> bytes:
    from elftools.elf.elffile import ELFFile

    with open(toolkit_folder() / "lib" / RUNTIME_LIBRARY, "rb") as file:
        symbols: Any = ELFFile(file).get_section_by_name(".dynsym")
        runtime = {symbol.name for symbol in symbols.iter_symbols() if re.match("_*cuda", symbol.name)}
    settings = "", "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n", "#define __CUDA_API_VERSION_INTERNAL\n"
    prototypes = "".join(_preprocess(f"{setting}#include <cuda.h>\n") for setting in settings)
    driver = set(re.findall(r"CUresult\s+(cu[A-Z]\w+)\(", prototypes))
    versions: dict[str, list[int]] = {}
    typedefs = "".join(path.read_text() for path in sorted((toolkit_folder() / "include").glob("cuda*Typedefs.h")))
    forms = re.findall(r"\*PFN_(cu\w+?)_v(\d+)(_pt\w\w)?\)", typedefs)
    for name, version in ((name, version) for name, version, stream in forms if not stream):
        versions[name] = sorted({*versions.get(name, ()), int(version)})
    # The headers for graphics need other packages' headers, so the names of their calls come from these types.
    for name, version, stream in [form for form in forms if form[0] not in driver]:
        form = bisect_right(versions[name], int(version))
        driver.add(name + f"_v{form}" * (form > 1) + stream)
    return marshal.dumps((sorted(runtime), sorted(driver), versions))
