"""Sends cuda-python's calls of the runtime to the shim. This runs in the program's Python, which has no warploom.

Its wheels hold a static runtime with no symbols. But the Cython module around that lists its functions by name, and
the others call it through that table.
"""

import ctypes
import os
import sys
from importlib import import_module
from importlib.util import find_spec

# The headers of CUDA 12 give these names to later forms.
RENAMED_IN_12 = "cudaGetDeviceProperties", "cudaStreamGetCaptureInfo"


def _exists(module: str) -> bool:
    return bool(find_spec(module.rpartition(".")[0]) and find_spec(module))


def redirect() -> None:
    holders = "cuda.bindings._internal.runtime", "cuda.bindings._bindings.cyruntime"
    if not (holder := next(filter(_exists, holders), None)):
        return
    major = sys.modules["cuda.bindings"].__version__.partition(".")[0]
    per_thread = int(os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", 0))
    streams = ("_ptsz", "_ptds", "") if per_thread else ("",)
    shim = ctypes.CDLL("libcuda.so.1")
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for key, capsule in import_module(holder).__pyx_capi__.items():
        name = key.lstrip("_")
        name += "_v2" if major == "12" and name in RENAMED_IN_12 else ""
        forms = (name + stream + runtime for stream in streams for runtime in (f"_cuda{major}", ""))
        if name.startswith("cuda") and (found := next((form for form in forms if hasattr(shim, form)), None)):
            set_pointer(capsule, shim[found])


if __name__ == "__main__":
    redirect()
