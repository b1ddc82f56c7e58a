"""Function pointers, in a module of which only some kernels can run from their machine code."""

import numpy as np
import pytest

import warploom
from tests.support.programs import compile_cuda
from warploom.isa.sass import families  # noqa: F401 (fills RULES)
from warploom.isa.sass.decoding import RULES

SOURCE = """
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int square(int x) { return x * x; }
__device__ int (*stored)(int);
extern "C" __global__ void choose(int which) { stored = __popc(which) == 3 ? square : twice; }
extern "C" __global__ void call(int *out, int x) { *out = stored(__brev(x)); }
int main() {}
"""
FIVE_REVERSED = 0xA000_0000
ONLY_IN = {"choose": ("POPC", "UPOPC"), "call": ("BREV", "UBREV")}


def square_of_five(monkeypatch, unliftable, *flags, isa="auto"):
    for opcode in ONLY_IN[unliftable]:
        monkeypatch.delitem(RULES, opcode)
    with warploom.Simulator(mode="functional", isa=isa) as gpu:
        program, out = gpu.load(compile_cuda(SOURCE, "-arch=sm_90", *flags)), np.zeros(1, np.int32)
        first = gpu.launch(program.kernel("choose"), 1, 1, 0b111)
        second = gpu.launch(program.kernel("call"), 1, 1, out, FIVE_REVERSED)
    return out[0], {first.isa, second.isa}


@pytest.mark.parametrize("unliftable", ONLY_IN)
def test_pointers_to_linked_functions_pass_between_ptx_and_machine_code(monkeypatch, unliftable):
    assert square_of_five(monkeypatch, unliftable, "-rdc=true") == (25, {"ptx", "sass"})


@pytest.mark.parametrize("unliftable", ONLY_IN)
def test_pointers_to_copied_functions_cannot_and_the_run_says_so(monkeypatch, unliftable):
    with pytest.raises(warploom.WarploomError, match=f"{unliftable} uses function pointers.*--isa ptx"):
        square_of_five(monkeypatch, unliftable)


def test_the_advice_works(monkeypatch):
    assert square_of_five(monkeypatch, "call", isa="ptx") == (25, {"ptx"})
