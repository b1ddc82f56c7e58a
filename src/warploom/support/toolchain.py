"""Finds the compilers: NVIDIA's tools in the wheels that warploom depends on, and the system's C compiler."""

from importlib.util import find_spec
from pathlib import Path

from warploom.errors import WarploomError
from warploom.support.processes import run_tool
from warploom.support.ulimits import limits_note


def installed_file(*parts: str) -> Path | None:
    namespace = find_spec("nvidia")
    paths = (Path(folder, "cu13", *parts) for folder in (namespace and namespace.submodule_search_locations) or ())
    return next((path for path in paths if path.exists()), None)


def tool_path(name: str) -> Path:
    """Where `nvcc`, `ptxas`, `nvdisasm` or `cuobjdump` is installed."""
    if path := installed_file("bin", name):
        return path
    raise WarploomError(f"NVIDIA's {name} is not installed beside warploom; reinstall warploom with its dependencies")


def run_c_compiler(options: list[str], source: str, folder: Path) -> bytes:
    """What the system's C compiler prints when it is run in `folder` with `source` as its input."""
    import shutil

    if not (compiler := shutil.which("gcc") or shutil.which("cc")):
        raise WarploomError("warploom needs a C compiler once, to build its shim; install gcc")
    done = run_tool([compiler, *options], cwd=folder, input=source)
    if done.returncode:
        # When a limit kills one of its parts, gcc goes on to ask for a bug report.
        complaint = done.stderr.partition("\nPlease submit")[0].strip()
        raise WarploomError(f"{compiler} cannot build the shim{limits_note()}: {complaint}")
    return done.stdout.encode(errors="surrogateescape")
