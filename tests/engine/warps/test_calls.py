from math import factorial

import numpy as np
import pytest

from tests.support.kernels import kernel_text, run_body, run_module
from warploom.errors import FaultKind, KernelFault, UnsupportedError

FIBONACCI = """.func (.param .b32 result) fib(.param .b32 argument) {
    .reg .b32 n, a, b; .reg .pred small; .param .b32 given; .param .b32 got;
    ld.param.b32 n, [argument]; setp.lt.u32 small, n, 2; st.param.b32 [result], n; @small ret;
    sub.u32 a, n, 1; st.param.b32 [given], a; call (got), fib, (given); ld.param.b32 a, [got];
    sub.u32 b, n, 2; st.param.b32 [given], b; call (got), fib, (given); ld.param.b32 b, [got];
    add.u32 a, a, b; st.param.b32 [result], a; ret;
}"""
FACTORIAL = """.func (.reg .b32 product) fact(.reg .b32 n) {
    .reg .b32 less; .reg .pred more;
    mov.u32 product, 1; setp.gt.u32 more, n, 1; sub.u32 less, n, 1;
    @more call (product), fact, (less); @more mul.lo.u32 product, product, n;
}"""
CHOICES = """.func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; }
.func (.reg .b32 y) square(.reg .b32 x) { mul.lo.u32 y, x, x; }
.global .u64 table[2] = {twice, square};"""
CALL_POINTER = "P: .callprototype (.reg .b32 _) _ (.reg .b32 _); call (r2), d1, (tid), P;"


def test_recursion_to_a_different_depth_in_each_lane():
    body = """{ .param .b32 a; .param .b32 b; rem.u32 r1, tid, 12; st.param.b32 [a], r1; call (b), fib, (a);
        ld.param.b32 r2, [b]; } st.global.u32 [at], r2;"""
    assert run_body(body, FIBONACCI) == [(0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89)[lane % 12] for lane in range(32)]


def test_a_guarded_call_with_register_arguments_keeps_the_callers_values():
    values = run_body("call (r2), fact, (tid); st.global.u32 [at], r2;", FACTORIAL)
    assert values == [factorial(lane) % 2**32 for lane in range(32)]


def test_each_lane_calls_through_its_own_pointer_and_all_meet_again():
    body = f"""and.b32 r1, tid, 1; mov.u64 d0, table; mad.wide.u32 d0, r1, 8, d0; ld.global.u64 d1, [d0]; {CALL_POINTER}
        activemask.b32 r3; sub.u32 r2, r2, r3; st.global.u32 [at], r2;"""
    assert run_body(body, CHOICES) == [1 + (lane * lane if lane % 2 else 2 * lane) for lane in range(32)]


@pytest.mark.parametrize("pointer", ["mov.u64 d1, 0;", "mov.u64 d1, out;", "mov.u64 d1, twice; add.u64 d1, d1, 4096;"])
def test_a_call_to_something_that_is_not_code_faults(pointer):
    with pytest.raises(KernelFault) as raised:
        run_body(pointer + CALL_POINTER, CHOICES)
    assert raised.value.kind is FaultKind.INVALID_PC


def test_endless_recursion_overflows_the_stack():
    with pytest.raises(KernelFault, match="stack overflow"):
        run_body("call (r2), fact, (1000000);", FACTORIAL)


def test_a_callee_reaches_its_callers_array_and_its_own_dynamic_one():
    fill = """.func fill(.reg .b64 target) { .reg .b64 own; .reg .b32 x;
        alloca.u64 own, 40, 8; st.local.u32 [own+36], 5; ld.local.u32 x, [own+36]; st.u32 [target+4], x; }"""
    body = """.local .align 4 .b32 array[2]; st.local.u32 [array], tid; cvta.local.u64 d0, array; call fill, (d0);
        ld.local.u32 r1, [array]; ld.local.u32 r2, [array+4]; add.u32 r1, r1, r2; st.global.u32 [at], r1;"""
    assert run_body(body, fill) == list(range(5, 37))


def test_a_function_with_no_body_is_named():
    with pytest.raises(UnsupportedError, match=r"(?s)elsewhere.* in k at line"):
        run_body("call elsewhere;", ".extern .func elsewhere();")


def test_printf_formats_as_the_c_library_does():
    template = b"%d|%5.2f|%-4s|%llx|%%|%*d\n\0"
    declarations = f""".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 a);
        .global .b8 template[] = {{{", ".join(map(str, template))}}}; .global .b8 word[] = {{104, 105, 0}};"""
    body = """.local .align 8 .b8 list[40]; .param .b32 n; .param .b64 f; .param .b64 a;
        st.local.u32 [list], tid; st.local.f64 [list+8], 2.5; cvta.global.u64 d0, word; st.local.u64 [list+16], d0;
        st.local.u64 [list+24], -1; st.local.v2.u32 [list+32], {3, 7};
        cvta.global.u64 d0, template; st.param.b64 [f], d0; cvta.local.u64 d0, list; st.param.b64 [a], d0;
        call (n), vprintf, (f, a); ld.param.b32 r1, [n]; st.global.u32 [at], r1;"""
    out = np.zeros(2, np.uint32)
    _, services = run_module(kernel_text(body, declarations), out, block=2)
    assert services.take_output() == b"".join(b"%d| 2.50|hi  |ffffffffffffffff|%%|  7\n" % lane for lane in range(2))
    assert out.tolist() == [6, 6]
