"""Instructions that ptxas accepts and then translates against the manual. They do here what they do on a GPU."""

from warploom.isa.program.operands import Immediate, Register
from warploom.isa.program.rewriting import Rewriter

_CONVERTED = Register("$converted", 32)


def mistranslate(rewriter: Rewriter) -> None:
    """Keeps the instruction at hand, unless it is one of those."""
    instruction = rewriter.origin
    match instruction.opcode, instruction.modifiers[-1:], instruction.operands:
        case "bfe", ("s32",), (d, _, Immediate(int(start)), Immediate(int(length))) if start & 0xE0 and length & 0xFF:
            rewriter.replace("mov.b32", d, -1)  # a field past the word is all ones, whatever the word's sign
        case "st", ("f32",), (address, Register(bits=64) as value, *rest):
            rewriter.add("cvt.rn.f32.u64", _CONVERTED, value)  # the register is converted, instead of cut short
            rewriter.replace(instruction.name, address, _CONVERTED, *rest)
        case _:
            rewriter.keep()
