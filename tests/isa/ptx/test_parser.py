import re
from pathlib import Path

import pytest

from tests.support.programs import WORKLOADS, compile_cuda
from tests.support.ptx_text import HEADER, MACHINE_TOUR, TOUR, kernel_text, parse_all, parse_kernel
from warploom.errors import InputError
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.targets import Target
from warploom.isa.program.instruction import Schedule, SourceLine
from warploom.isa.program.module import Relocation, Variable
from warploom.isa.program.operands import (
    Address,
    Constant,
    FloatBits,
    Immediate,
    Modified,
    Pair,
    Register,
    RegisterFile,
    Sink,
    Special,
    Symbol,
    Vector,
    physical_register,
)
from warploom.isa.program.printer import format_instruction, format_module
from warploom.isa.ptx.parser import parse_module, parse_modules

R1, R2, RD1 = Register("%r1", 32), Register("%r2", 32), Register("%rd1", 64)
P1 = Register("%p1", 1, RegisterFile.PREDICATE)


def listing(function):
    return [format_instruction(instruction) for instruction in function.instructions]


def test_the_tour_is_ptx_that_ptxas_assembles():
    cubin = Cubin(assemble(TOUR.encode(), Target.parse("sm_90a"), "tour.ptx"))
    module = parse_all(TOUR)
    assert (module.target, module.kernel_names) == (cubin.arch, cubin.kernel_names)
    assert list(module.functions) == ["twice", "stop", "tour"]


@pytest.mark.parametrize(
    ("text", "operand"),
    [
        ("%r1", R1),
        ("%r01", R1),
        ("%tid.x", Special("%tid.x")),
        ("%tid .x", Special("%tid.x")),
        ("%clock64", Special("%clock64")),
        ("_", Sink()),
        ("-1", Immediate(-1)),
        ("0x1e+4", Immediate(34)),
        ("1e+4", Immediate(10000.0)),
        (".5", Immediate(0.5)),
        ("WARP_SZ - 1", Immediate(31)),
        ("0f7FC00001", FloatBits(0x7FC00001, 32)),
        ("0D3FF0000000000000", FloatBits(0x3FF0 << 48, 64)),
        ("!%p1", Modified(P1, invert=True)),
        ("-%r1.h0", Modified(R1, "h0", negate=True)),
        ("%r1|%p1", Pair(R1, P1)),
        ("{%r1, _}|%p1", Pair(Vector((R1, Sink())), P1)),
        ("a", Symbol("a")),
        ("a+4*2", Symbol("a", 8)),
        ("a[3]", Address((Symbol("a"),), 12)),
        ("[a+4]", Address((Symbol("a"),), 4)),
        ("[16]", Address((), 16)),
        ("[%rd1+-4]", Address((RD1,), -4)),
        ("[%rd1, {%r1, %r2}]", Address((RD1,), 0, (Vector((R1, R2)),))),
    ],
)
def test_an_operand_reads_the_same_first_and_last(text, operand):
    (instruction,) = parse_kernel(f"any {text}, {text};", ".global .u32 a[4];").instructions
    assert instruction.operands == (operand, operand)


def test_an_instruction_has_its_guard_modifiers_and_line():
    (instruction,) = parse_kernel("\n@!%p1 ld.global .L1::evict_last.u32\n%r1, [%rd1];").instructions
    assert (instruction.opcode, instruction.modifiers) == ("ld", ("global", "L1::evict_last", "u32"))
    assert (instruction.guard, instruction.line) == (Modified(P1, invert=True), 8)


def test_every_call_has_results_a_target_and_arguments():
    calls = [each.operands for each in parse_all(TOUR).functions["tour"].instructions if each.opcode == "call"]
    r6, rd3 = Register("%r6", 32), Register("%rd3", 64)
    assert calls == [
        (Vector((Symbol("retval0"),)), Symbol("vprintf"), Vector((Symbol("param0"), Symbol("param1")))),
        (Vector((r6,)), rd3, Vector((R1,))),
        (Vector((r6,)), rd3, Vector((r6,))),
        (Vector(()), Symbol("stop"), Vector(())),
    ]


def test_a_kernel_has_its_parameters_directives_and_branch_targets():
    kernel = parse_all(TOUR).functions["tour"]
    assert kernel.parameters == [Variable("output", "param", 8, 8), Variable("options", "param", 24, 8)]
    assert kernel.directives == {
        "maxntid": (128, 1, 1),
        "minnctapersm": (2,),
        "explicitcluster": (),
        "reqnctapercluster": (2, 1, 1),
    }
    assert kernel.branch_targets == {"cases": ("case0", "case1")}
    assert kernel.variables["tile"] == Variable("tile", "shared", 256, 4)
    assert kernel.variables["retval0"] == Variable("retval0", "param", 4, 4)


def test_variables_have_their_bytes_and_relocations():
    variables = parse_all(TOUR).variables
    assert variables["dynamic"] == Variable("dynamic", "shared", 0, 16, external=True)
    assert (variables["table"].size, variables["table"].managed) == (24, True)
    assert variables["weights"].initial.hex(" ", 4) == "0000003f 0100c07f 000016c3"
    assert variables["pointers"].relocations == (
        Relocation(0, Symbol("table")),
        Relocation(8, Symbol("table", 4, generic=True)),
    )
    assert variables["packed"].relocations[1] == Relocation(2, Symbol("table", 8, generic=True), size=1, shift=8)


def test_an_alias_is_its_function():
    module = parse_all(TOUR)
    assert [relocation.symbol for relocation in module.variables["methods"].relocations] == [Symbol("twice")] * 2
    assert "mov.u64 %rd3, twice" in listing(module.functions["tour"])


def test_blocks_that_repeat_names_get_their_own_registers_and_labels():
    block = "{ .reg .pred p; @p bra L; L: }"
    kernel = parse_kernel(f"{block} {block} bra L; L: .reg .b32 p$2; neg.s32 p$2, p$2;")
    assert listing(kernel) == ["@p bra L$2", "@p$2 bra L$3", "bra L", "neg.s32 p$2$2, p$2$2"]
    assert kernel.labels == {"L$2": 1, "L$3": 2, "L": 3}


def test_a_name_means_the_outer_thing_before_its_declaration_and_after_its_block():
    body = "use %r1, g; { use %r1, g; .reg .b64 %r<2>; .local .b8 g; use %r1, g; } use %r1, g;"
    kernel = parse_kernel(body, before=".global .b8 g;")
    outer, inner = (R1, Symbol("g")), (Register("%r1$2", 64), Symbol("g$2"))
    assert [instruction.operands for instruction in kernel.instructions] == [outer, outer, inner, outer]


def test_a_vector_register_is_a_vector_of_scalars():
    kernel = parse_kernel(".reg .v2 .f64 v; mov.v2.f64 v, {v.y, v.r};")
    x, y = Register("v$x", 64), Register("v$y", 64)
    assert kernel.instructions[0].operands == (Vector((x, y)), Vector((y, x)))


def test_arithmetic_inside_an_operand_becomes_implicit_instructions():
    kernel = parse_kernel("ld.global.u32 %r1, a[%r2+1]; mov.u64 %rd1, a[2];", ".global .u32 a[4];")
    assert [line.replace("%temporary", "t") for line in listing(kernel)] == [
        "add.s32 t$, %r2, 1",
        "cvt.u64.u32 t$$2, t$",
        "mov.u64 t$$3, a",
        "mad.lo.s64 t$$4, t$$2, 4, t$$3",
        "ld.global.u32 %r1, [t$$4]",
        "mov.u64 %rd1, a+8",
    ]
    assert [instruction.implicit for instruction in kernel.instructions] == [True] * 4 + [False] * 2


def test_code_inlined_from_a_toolkit_header_has_the_line_of_its_caller():
    sources = {instruction.source for instruction in parse_all(TOUR).functions["tour"].instructions}
    assert sources == {SourceLine("/home/user/tour {1}.cu", 10)}


def test_a_body_is_parsed_only_when_it_is_looked_up():
    module = parse_module(f"{HEADER}.entry good() {{ ret; }}\n.entry bad() {{ ? }}", "test.ptx")
    assert module.kernel_names == ("good", "bad")
    assert "bad" in module.functions
    assert module.functions["good"] is module.functions["good"]
    with pytest.raises(InputError, match=r"test\.ptx:5:16: expected an instruction"):
        module.functions["bad"]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip() + "\0",
        lambda text: text.replace("\n", ' // } ; " /* é\n'),
        lambda text: text.replace(",", ' /* }, " // */ , '),
        lambda text: re.sub(r"([\[\],;()|@!+])(?<!e\+)", "\t\\1 \f", text),
        lambda text: re.sub(r" *([\[\],;()=]) *", r"\1", text),
        lambda text: text.replace("    ", "\u00a0\u00a0"),
    ],
    ids=["crlf", "cr", "bom", "line comments", "block comments", "wide", "tight", "no-break spaces"],
)
def test_line_ends_comments_and_spacing_change_nothing(change):
    assert parse_all(change(TOUR)) == parse_all(TOUR)


def test_machine_code_has_physical_registers_offsets_and_schedules():
    load, fma = parse_all(MACHINE_TOUR).functions["scale"].instructions[2:4]
    r4, uniform = physical_register(RegisterFile.DATA, 4), physical_register(RegisterFile.UNIFORM, 4)
    assert load.operands == (
        Register("R4", 128, RegisterFile.DATA, 4),
        Address((Register("R2", 64, RegisterFile.DATA, 2), uniform), -16),
    )
    assert (load.line, load.source) == (0x20, SourceLine("scale.cu", 5))
    assert fma.operands[1:3] == (Modified(r4, absolute=True, negate=True), Modified(Immediate(0), negate=True))
    assert fma.schedule == Schedule("FFMA", 5, False, None, None, wait_mask=0b101, reuse_mask=0b10)


def test_an_added_machine_instruction_needs_no_offset_or_schedule():
    text = MACHINE_TOUR.replace('".L_x_0":\n', '".L_x_0":\n  mov.b32 R9, c[0][8];\n')
    kernel = parse_all(text).functions["scale"]
    added = kernel.instructions[kernel.labels[".L_x_0"]]
    assert (added.operands[1], added.line, added.schedule) == (Constant(0, 8), 0x11, None)


def test_modules_in_one_file_keep_their_own_names_and_source_files():
    modules = [parse_all(text) for text in (MACHINE_TOUR, TOUR, MACHINE_TOUR.replace("scale.cu", "other.cu"))]
    text = "\n".join(map(format_module, modules))
    assert parse_modules(text, "test.ptx") == modules
    with pytest.raises(InputError, match="expected only one module in this file"):
        parse_module(text, "test.ptx")


def test_ptx_may_name_its_registers_as_the_machine_does():
    assert parse_all(kernel_text(".reg .b64 R4; use R4;")).functions["k"].instructions[0].operands == (
        Register("R4", 64),
    )


@pytest.mark.parametrize("flag", ["-G", "-lineinfo"])
def test_what_nvcc_writes_with_debug_information_parses_and_prints(flag):
    source = WORKLOADS / "device_printf_malloc.cu"
    module = parse_all(compile_cuda(source, "-ptx", "-arch=sm_90", flag).read_text())
    instructions = [each for name in module.kernel_names for each in module.functions[name].instructions]
    lines = {source.read_text().split("\n")[each.source.line - 1] for each in instructions if each.opcode == "call"}
    assert any("malloc(" in line for line in lines)
    assert parse_all(format_module(module)) == module


def test_the_example_in_the_manual_parses():
    example = (Path(__file__).parents[3] / "docs" / "ptxplus.md").read_text().split("```")[1]
    assert listing(parse_all(example).functions["scale"])[2] == "mul.rn.f32 R4, -|R4|, 0f40000000"
