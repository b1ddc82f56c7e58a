"""Arithmetic on pairs of 16-bit floats."""

from warploom.isa.program.operands import Immediate, Pair
from warploom.isa.sass.decoding import Decoding, Lifted, lifts
from warploom.isa.sass.families.comparisons import FLOAT_COMPARISONS, combination, extreme
from warploom.isa.sass.families.floating import OPERATIONS, extreme_modifiers
from warploom.isa.sass.operands import is_number

NEGATIVE_ZEROS = Immediate(0x8000_8000)


def pair_type(op: Decoding) -> str:
    return op.flag("BF16_V2", "bf16x2") or "f16x2"


@lifts("HADD2", "HMUL2", "HFMA2")
def arithmetic(op: Decoding) -> Lifted:
    op.hints("MMA")  # the same operation, on the tensor pipe
    if op.opcode == "HADD2" and op.flag("F32"):
        return widen(op)
    if op.mnemonic == "HADD2" and "-RZ.H0_H0" in op.operands and any(text.endswith(".F32") for text in op.operands):
        return narrow(op)
    if op.mnemonic in ("HFMA2", "HFMA2.MMA") and is_constant_move(op.operands):
        d, _, _, value = op.result(), op.halves(), op.halves(), op.halves()
        return "mov.b32", d, value
    operation, count = OPERATIONS[op.opcode[1:4]]
    name = f"{operation}.rn.{op.flag('OOB')}.{op.flag('FTZ')}.{op.flag('SAT')}.{op.flag('RELU')}.{pair_type(op)}"
    return name, op.result(), *(op.halves() for _ in range(count))


def is_constant_move(operands: list[str]) -> bool:
    """-0 * 0 + c is c, and the compiler loads constants so to spare the integer pipe."""
    return operands[1:3] == ["-RZ", "RZ"] and all(is_number(text) and "NAN" not in text for text in operands[3:])


def widen(op: Decoding) -> Lifted:
    """Adding -0 with a 32-bit result is how a half is converted."""
    d, a, b = op.result(), op.halves(), op.halves()
    if NEGATIVE_ZEROS in (a, b):
        return f"cvt.{op.flag('SAT')}.f32.f16", d, b if a == NEGATIVE_ZEROS else a
    return f"add.{op.flag('SAT')}.f32.f16", d, a, b


def narrow(op: Decoding) -> Lifted:
    """On sm_75 a source may be a float, which is truncated into both halves."""
    op.operands = [text.removesuffix(".F32") for text in op.operands if text != "-RZ.H0_H0"]
    d, a = op.result(), op.floating()
    return "cvt.rz.f16x2.f32", d, a, a


@lifts("HSETP2")
def compare(op: Decoding) -> Lifted:
    results, a, b = Pair(op.result(), op.result()), op.halves(), op.halves()
    operation, rest = combination(op)
    return f"setp.{op.word(*FLOAT_COMPARISONS)}.{operation}.{op.flag('FTZ')}.{pair_type(op)}", results, a, b, *rest


@lifts("HSET2")
def compare_to_halves(op: Decoding) -> Lifted:
    kind = pair_type(op)
    d, a, b = op.result(), op.halves(), op.halves()
    operation, rest = combination(op)
    result_kind = kind if op.flag("BF") else "u32"
    return f"set.{op.word(*FLOAT_COMPARISONS)}.{operation}.{op.flag('FTZ')}.{result_kind}.{kind}", d, a, b, *rest


@lifts("HMNMX2")
def minimum_or_maximum(op: Decoding) -> Lifted:
    return extreme(op, f"{extreme_modifiers(op)}.{pair_type(op)}", op.result(), op.halves(), op.halves())


@lifts("VHMNMX")
def three_way_minimum_or_maximum(op: Decoding) -> Lifted:
    name = f"minmax.three.{op.flag('FTZ')}.{op.flag('NAN', 'NaN')}.{pair_type(op)}"
    return name, op.result(), op.halves(), op.halves(), op.halves(), op.predicate()
