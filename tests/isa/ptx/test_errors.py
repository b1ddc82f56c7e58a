import pytest

from tests.support.ptx_text import HEADER, MACHINE_TOUR, kernel_text, parse_all
from warploom.errors import InputError


def complaint(text):
    with pytest.raises(InputError) as raised:
        parse_all(text)
    return str(raised.value)


def test_an_error_shows_the_line_and_points_at_the_column():
    assert complaint(kernel_text("\t/* sum */ add.s32 %r1, %r2 %r3;")).split("\n") == [
        "test.ptx:7:29: expected ',' or ';', found '%r3'",
        "  /* sum */ add.s32 %r1, %r2 %r3;",
        "                             ^",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("add.s32 %r1, %r2,;", "7:18: expected an operand, found ';'"),
        ("ret", "8:1: expected an operand, found '}'"),
        ("ld.u32 %r1, [%rd1;", "7:18: expected '+', ',' or ']', found ';'"),
        ("mov.b64 %rd1, {%r1, %r2;", "7:24: expected ',' or '}', found ';'"),
        ("mov.b64 %rd1, %r1, %r2};", "7:23: expected ',' or ';', found '}'"),
        ("{ ret;", "8:2: expected '}' to close k, found the end of the file"),
        ("bra nowhere;", "7:5: expected a declared register, variable, label or function, found 'nowhere'"),
        ("{ inner: } bra inner;", "7:16: expected a declared register"),
        ("mov.u32 %r4, 0;", "7:9: expected one of the registers that %r<4> declares, found '%r4'"),
        ("@%r1 ret;", "7:2: expected a predicate register"),
        ("L: L: ret;", "7:4: expected a name that is not yet declared here"),
        (".reg .b32 %r<2>;", "7:11: expected a name that is not yet declared here"),
        (".reg .b33 x;", "7:6: expected a type such as .b32, found '.b33'"),
        (".reg .v2 .b32 v; use v.z;", "7:22: expected a component of a vector of 2"),
        (".local .align 3 .b8 x;", "7:15: expected a power of two"),
        (".local .b8 x = 1;", "7:14: expected no initialiser outside .global and .const"),
        (".local .b8 x[-1];", "7:14: expected an array size"),
        ("use 1.5f;", "7:5: expected a number"),
        ("use 99999999999999999999;", "7:5: expected a number of at most 64 bits"),
        ("use 1 / 0;", "7:9: expected a divisor other than zero"),
        ("use 1.0 << 2;", "7:9: expected an operator that applies to floating-point values"),
        ("/* ret;", "7:1: expected '*/' to close this comment"),
        ('.pragma "nounroll;', "7:9: expected a string in double quotes"),
        ("ret;\0", "7:5: expected an instruction, found '\\x00'"),
        ("{" * 300 + "}" * 300, "7:256: expected blocks nested at most 256 deep"),
        (".local .b8 x<5000>;", "7:14: expected a count below 4,097"),
    ],
)
def test_a_malformed_body_gives_its_place_and_what_was_expected(body, message):
    assert complaint(kernel_text(body)).startswith(f"test.ptx:{message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: expected a .target directive, found the end of the file"),
        ("__global__ void k() {}", "1:1: expected a directive such as .version"),
        (".version 9.0\n.target sm_90\n.address_size 32", "3:15: expected 64"),
        (HEADER + ".entry k(.param .u32 a .param .u32 b) {}", "4:24: expected ',' or ')'"),
        (HEADER + ".entry k() .maxntids 1 {}", "4:12: expected '{', ';' or a directive such as .maxntid"),
        (HEADER + ".entry k() {}\n.entry k() {}", "5:1: expected only one definition of k"),
        (HEADER + ".global .u32 a;\n.global .u32 a;", "5:14: expected a name that is not yet declared"),
        (HEADER + ".global .b8 a[2] = {1, 2, 3};", "4:27: expected at most 2 elements"),
        (HEADER + ".global .b8 a[2] = {1, 2,};", "4:26: expected at most 2 elements"),
        (HEADER + ".global .u64 a = b;", "4:14: expected a declaration of b"),
        (HEADER + ".section .debug_info { .b8 1", "4:29: expected '}' to close the section"),
    ],
)
def test_a_malformed_module_gives_its_place_and_what_was_expected(text, message):
    assert complaint(text).startswith(f"test.ptx:{message}")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stall=13", "stall=16", "expected a number of cycles from 0 to 15"),
        ("write=2", "write=6", "expected a barrier from 0 to 5"),
        (".registers 10", ".regsiters 10", "expected '{', ';' or a directive"),
        (".registers 10", ".registers", "expected a whole number"),
        ("yield", "yeild", "expected stall=, yield, write=, read=, wait=, reuse= or ']'"),
        ("(0x8, vprintf", "(0xd, vprintf", "expected an offset inside the variable"),
    ],
)
def test_a_slip_in_machine_code_is_named(old, new, message):
    assert message in complaint(MACHINE_TOUR.replace(old, new))


@pytest.mark.parametrize("opener", "({-")
def test_endless_nesting_is_an_error_and_not_a_crash(opener):
    assert "expected less deeply nested" in complaint(kernel_text(f"use {opener * 5000}1;"))
