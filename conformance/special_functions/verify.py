"""Compare the approximate instructions with a GPU's hashes of all 2^32 inputs, with no GPU.

python -m conformance.special_functions.verify [FORM...]
"""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import warploom.isa.semantics  # noqa: F401  (registers the definitions)
from conformance.special_functions.record import FORMS, RUNS
from warploom.isa.definitions import find_definition
from warploom.isa.lanes.control import Variable, counted, give
from warploom.isa.lanes.function import emit_function
from warploom.isa.lanes.functions import lane_numbers, reduce
from warploom.isa.lanes.types import U32, U64
from warploom.isa.lanes.values import Lanes, constant, join
from warploom.isa.state.records import WARP_SIZE

DIGESTS = Path(__file__).with_name("digests.npz")


def _apply(form: str, x: Lanes) -> Lanes:
    """As `apply` in probe.cu."""
    opcode, *written = form.split(".")
    definition, modifiers = find_definition(opcode, tuple(written), 3 if opcode == "div" else 2)
    type, other = modifiers["type"], (x ^ x >> 15) * 0x2C1B3C6D
    bits = {"a": other, "b": x} if opcode == "div" else {"a": join([other, x]) if type.bits == 64 else x}
    values = modifiers | {name: value.to(type.unsigned).as_type(type) for name, value in bits.items()}
    return definition.function(**{name: values[name] for name in definition.parameters}).unsigned.to(U64)


def digester(form: str) -> Callable[[int, int, int], int]:
    """A native `digest(first, stride, count)`, as in probe.cu."""

    def emit(words: list) -> None:
        first, stride, count = (Lanes(word, U64).to(U32) for word in words)
        total = Variable(constant(0, U64).spread())
        for warp in counted(count // WARP_SIZE):
            x = (lane_numbers() + first + warp * WARP_SIZE) * stride
            mixed = (_apply(form, x) ^ x.to(U64) << 32) * 0x9E3779B97F4A7C15
            total.value += mixed ^ mixed >> 29
        give(reduce("add", total.value))

    code = emit_function("routine", form + Path(__file__).read_text(), 3, emit)
    return ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 4)(code.address)


def differing_runs(form: str, runs: list[int]) -> list[int]:
    """Those of the indices into `RUNS` whose hash is not the GPU's."""
    digest, recorded = digester(form), np.load(DIGESTS)[form]
    return [run for run in runs if digest(*RUNS[run]) != recorded[run]]


def main(forms: list[str]) -> int:
    failures = 0
    for form in forms:
        differing = differing_runs(form, list(range(len(RUNS))))
        print(f"{form}: {f'differs in binades {differing}' if differing else 'all inputs match'}", flush=True)
        failures += bool(differing)
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or FORMS))
