"""What the `contraction` recordings cannot show."""

import numpy as np
import pytest

from tests.support.kernels import kernel_text, run_module

# With a = 1 + 2^-12, a * a is 1 + 2^-11 + 2^-24, and rounding it drops the last term.
SQUARE_LESS_ONE = """
    mov.f32 f1, 0f3F800800; mul{rounding}.f32 f2, f1, f1; sub.f32 f3, f2, 1.0; st.global.f32 [at], f3; ret;"""
ROUNDED_ONCE, ROUNDED_TWICE = 2.0**-11 + 2.0**-24, 2.0**-11


def square_less_one(rounding="", target="sm_90a"):
    out = np.zeros(32, np.float32)
    counts, _ = run_module(kernel_text(SQUARE_LESS_ONE.format(rounding=rounding)).replace("sm_90a", target), out)
    return float(out[0]), counts.warp_instructions


@pytest.mark.parametrize(
    ("how", "expected"),
    [({}, ROUNDED_ONCE), ({"rounding": ".rn"}, ROUNDED_TWICE), ({"target": "sm_90a, debug"}, ROUNDED_TWICE)],
)
def test_a_product_is_fused_unless_it_names_a_rounding_or_was_built_for_debugging(how, expected):
    assert square_less_one(**how)[0] == expected


def test_fusing_does_not_change_how_many_instructions_are_counted():
    assert square_less_one()[1] == square_less_one(".rn")[1]
