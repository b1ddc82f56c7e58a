"""A texture or surface case, and how to run many of them with probe.cu."""

import struct
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

ARRAY, MIPMAP, LINEAR_MEMORY, PITCHED = range(4)
SIGNED, UNSIGNED, FLOAT = range(3)
WRAP, CLAMP, MIRROR, BORDER = range(4)
LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
# What an instruction's text calls the words that each thread is given.
INPUTS = ("x", "y", "z", "layer", "lod", "xx", "xy", "xz", "yx", "yy", "yz", "ox", "oy", "oz", "reference", "spare")


class Format(NamedTuple):
    bits: tuple[int, ...]
    kind: int

    @property
    def size(self) -> int:
        return sum(self.bits) // 8


@dataclass
class Case:
    name: str
    text: str  # PTX, in which $d is the result vector, $t the object, and $x and so on are `INPUTS`
    inputs: dict[str, np.ndarray]
    texels: np.ndarray  # every level, densely packed
    format: Format
    extent: tuple[int, int, int]
    resource: int = ARRAY
    flags: int = 0
    levels: int = 1
    address: tuple[int, int, int] = (CLAMP, CLAMP, CLAMP)
    linear: bool = False
    normalized_read: bool = False
    srgb: bool = False
    border: tuple[float, ...] = (0, 0, 0, 0)
    normalized: bool = False
    anisotropy: int = 0
    linear_levels: bool = False
    bias: float = 0
    level_range: tuple[float, float] = (0, 20)
    exact_trilinear: bool = False
    seamless: bool = False

    @property
    def count(self) -> int:
        return len(self.inputs["x"])

    @property
    def is_surface(self) -> bool:
        return bool(self.flags & SURFACE)

    def encode(self, kernel: int) -> bytes:
        words = np.zeros((self.count, len(INPUTS)), np.uint32)
        for name, values in self.inputs.items():
            words[:, INPUTS.index(name)] = values.astype("f4" if values.dtype.kind == "f" else "u4").view(np.uint32)
        header = struct.pack(
            "<22i4f3i3f2i",
            *(kernel, self.count, self.is_surface, self.resource, self.format.size, self.texels.nbytes),
            *(*self.format.bits, 0, 0, 0)[:4],
            *(self.format.kind, *self.extent, self.flags, self.levels),
            *(*self.address, self.linear, self.normalized_read, self.srgb, *self.border),
            *(self.normalized, self.anisotropy, self.linear_levels, self.bias, *self.level_range),
            *(self.exact_trilinear, self.seamless),
        )
        return header + self.texels.tobytes() + words.tobytes()


class Outcome(NamedTuple):
    status: int  # a cudaError_t
    outputs: bytes  # four words a thread
    texels: bytes  # of a surface, afterwards


def forms_of(cases: Iterable[Case]) -> list[str]:
    return sorted({case.text for case in cases})


def source(cases: Iterable[Case]) -> str:
    """probe.cu, with a kernel for each instruction text."""
    operands = {"d": "{%0, %1, %2, %3}", "t": "%4"} | {name: f"%{5 + index}" for index, name in enumerate(INPUTS)}
    lines = []
    for index, text in enumerate(forms_of(cases)):
        for name in sorted(operands, key=len, reverse=True):
            text = text.replace(f"${name}", operands[name])
        lines.append(f'FORM(form{index}, "{{ {text}; }}")')
    return f"#define FORMS {' '.join(lines)}\n{Path(__file__).with_name('probe.cu').read_text()}"


def run(probe: Path, forms: list[str], cases: Sequence[Case]) -> Iterator[Outcome]:
    """The probe stops after a case that kills its context."""
    with TemporaryDirectory() as folder:
        given, results = Path(folder, "cases"), Path(folder, "results")
        given.write_bytes(b"".join(case.encode(forms.index(case.text)) for case in cases))
        subprocess.run([probe, given, results], check=True)
        with results.open("rb") as stream:
            for case in cases:
                if not (status := stream.read(4)):
                    return
                outputs, texels = stream.read(case.count * 16), stream.read(case.texels.nbytes * case.is_surface)
                yield Outcome(int.from_bytes(status, "little"), outputs, texels)
