import pytest

import warploom.isa.semantics  # noqa: F401 (registers the definitions)
from warploom.isa.forms import bind
from warploom.isa.program.operands import Immediate, RegisterFile, physical_register
from warploom.isa.program.rewriting import implicit_instruction

R1, R2 = (physical_register(RegisterFile.DATA, number) for number in (1, 2))


def bound(name, *operands):
    return bind(implicit_instruction(name, *operands), pytest.fail)


@pytest.mark.parametrize(("value", "encoding"), [(2.0, 0x4000), (1e5, 0x7C00), (-1e5, 0xFC00)])
def test_a_float_becomes_the_nearest_half_or_an_infinity(value, encoding):
    _, slots = bound("add.f16", R1, R2, Immediate(value))
    assert slots[-1].content == encoding


def test_instructions_that_differ_only_in_their_slots_share_a_form():
    form, _ = bound("add.s32", R1, R2, 1)
    assert bound("add.s32", R2, R1, 7)[0] is form
    assert bound("add.s32", R1, R2, R2)[0] is not form
