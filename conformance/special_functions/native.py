"""probe.cu's `digest` as native code for the host, made from warploom's definition of an instruction."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import warploom.isa.semantics  # noqa: F401  (registers the definitions)
from warploom.isa.definitions import find_definition
from warploom.isa.lanes.control import Variable, counted, give
from warploom.isa.lanes.function import emit_function
from warploom.isa.lanes.functions import lane_numbers, reduce
from warploom.isa.lanes.types import U32, U64
from warploom.isa.lanes.values import Lanes, constant, join
from warploom.isa.state.records import WARP_SIZE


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
