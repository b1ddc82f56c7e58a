"""The functions that the driver links into machine code, bound to the machine calling convention."""

import re

from warploom.isa.program.device_runtime import ARGUMENT_WORDS, CALLS, call_named
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.module import Function
from warploom.isa.program.operands import Address, Immediate, Operand, Register, RegisterFile, Vector, physical_register
from warploom.isa.state.addresses import INSTRUCTION_BYTES


def _register(number: int, bits: int) -> Register:
    return physical_register(RegisterFile.DATA, number, bits)


# Arguments start at R4, with pairs aligned, and a result comes back in R4.
RETURN_ADDRESS = _register(20, 64)
SERVICE_OPERANDS = {
    "vprintf": (_register(4, 32), _register(4, 64), _register(6, 64)),
    "malloc": (_register(4, 64), _register(4, 64)),
    "free": (_register(4, 64),),
    "__assertfail": (_register(4, 64), _register(6, 64), _register(8, 32), _register(10, 64)),
}


# Gradients in three dimensions do not fit TXD, so on sm_90 ptxas leaves them to the driver.
_GRADIENT_FETCH = re.compile(r"__cuda_syscall_tex_grad_(?:pred_)?(3d|a?cube)_v4_(f16|[fsu]32)_f32(_offset)?")


def _words(*numbers: int) -> Vector:
    return Vector(tuple(_register(number, 32) for number in numbers))


def _fetch_with_gradients(geometry: str, type: str, has_offsets: str | None) -> list[Instruction]:
    """The second gradient and the offsets are on the stack. R4 answers whether the texels were resident."""
    spare = [(0, 3, 5), (6, 7, 15)][: 1 + bool(has_offsets)]
    loads = [
        Instruction(
            "ld",
            ("frame", "b32"),
            (_register(number, 32), Address((_register(1, 32),), 16 * row + 4 * column)),
            implicit=True,
        )
        for row, numbers in enumerate(spare)
        for column, number in enumerate(numbers)
    ]
    results, shape = (_words(5, 6), ("v2", "f16x2")) if type == "f16" else (_words(5, 6, 7, 8), ("v4", type))
    place = Address((_register(4, 32),), 0, (_words(8, 9, 10, 11),))
    operands: tuple[Operand, ...] = results, place, _words(12, 13, 14), *(_words(*numbers) for numbers in spare)
    fetch = Instruction("tex", ("grad", geometry, *shape, "f32"), operands, implicit=True)
    return [*loads, fetch, Instruction("mov", ("b32",), (_register(4, 32), Immediate(1)), implicit=True)]


def service_function(name: str) -> Function:
    """For a name that is no service, the instruction is unknown, and is reported as any other would be."""
    if call := _GRADIENT_FETCH.fullmatch(name):
        body = _fetch_with_gradients(*call.groups())
    elif runtime_call := call_named(name):
        operands = _register(4, 64), Immediate(CALLS.index(runtime_call)), _words(*range(4, 4 + ARGUMENT_WORDS))
        body = [Instruction("service", ("runtime",), operands, implicit=True)]
    else:
        body = [Instruction("service", (name.lstrip("_"),), SERVICE_OPERANDS.get(name, ()), implicit=True)]
    body.append(Instruction("jump", (), (RETURN_ADDRESS,), implicit=True))
    for index, instruction in enumerate(body):
        instruction.line = INSTRUCTION_BYTES * index
    return Function(name, is_kernel=False, instructions=body)
