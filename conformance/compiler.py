"""Compiles with the nvcc on the path, once for each source. What it makes is kept in build/conformance."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

BUILDS = Path(__file__).parents[1] / "build" / "conformance"
RECORDED_ARCHITECTURE = "sm_90a"


class CompileError(Exception):
    """Holds what the compiler printed."""


def nvcc() -> Path:
    if not (found := shutil.which("nvcc")):
        raise FileNotFoundError("nvcc is not on the path")
    return Path(found).resolve()


def nvcc_version() -> str:
    return subprocess.check_output([nvcc(), "--version"], text=True).split(", V")[1].split()[0]


def build(files: dict[str, str], *flags: str) -> Path:
    """`files` has each file's text under its name. The first is compiled, and the others are its headers."""
    key = repr((files, flags, nvcc(), nvcc().stat().st_size))
    output = BUILDS / hashlib.sha256(key.encode()).hexdigest()[:24]
    if not output.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=BUILDS) as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            command = [nvcc(), next(iter(files)), *flags, f"-L{nvcc().parents[1] / 'lib'}", "-o", "output"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise CompileError(done.stdout + done.stderr)
            Path(folder, "output").replace(output)
    return output


def both_isas(architecture: str) -> str:
    """The flag that keeps PTX beside the machine code, so that `warploom run --isa` can choose."""
    virtual = architecture.replace("sm", "compute")
    return f"-gencode=arch={virtual},code=[{architecture},{virtual}]"


def printed_lines(program: Path, *arguments: str) -> list[str]:
    """Runs what `build` made. If it fails, a last line says so."""
    done = subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines() + ([f"exit status {done.returncode}"] if done.returncode else [])
