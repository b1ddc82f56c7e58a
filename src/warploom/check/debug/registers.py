"""Finds registers by name. PTX registers share storage, so one can be read only until its row is reused."""

import ctypes

import numpy as np

from warploom.compiler.linking.loader import LinkedKernel
from warploom.errors import InputError
from warploom.isa.program.operands import Register, RegisterFile, physical_register
from warploom.isa.state.records import WARP_SIZE, Warp
from warploom.native.intrinsics import address_of


def named_registers(kernel: LinkedKernel, pc: int) -> dict[str, Register]:
    """The registers that the function at `pc` uses. In machine code, each row of a wide register has its own name."""
    function = kernel.operations[pc].function
    own = (each for each in kernel.operations if kernel.isa == "sass" or each.function == function)
    used = {register for each in own for register in (*each.reads, *each.writes) if register.name[0] != "$"}
    if kernel.isa == "sass":
        used = {physical_register(each.file, (each.number or 0) + row) for each in used for row in range(each.rows)}
    return {each.name: each for each in sorted(used, key=lambda each: (each.file.value, len(each.name), each.name))}


def has_its_value(kernel: LinkedKernel, pc: int, register: Register) -> bool:
    return kernel.isa == "sass" or _was_just_written(kernel, pc, register) or _is_live(kernel, pc, register)


def _was_just_written(kernel: LinkedKernel, pc: int, register: Register) -> bool:
    targets, first = {each.branch_target for each in kernel.operations}, register.number or 0
    while pc > 0 and pc not in targets and kernel.operations[pc - 1].function == kernel.operations[pc].function:
        pc -= 1
        for written in kernel.operations[pc].writes:
            if written.file is register.file and -written.rows < (written.number or 0) - first < register.rows:
                return written == register
    return False


def _is_live(kernel: LinkedKernel, pc: int, register: Register) -> bool:
    reads = [int(register in each.reads) for each in kernel.operations]
    kills = [int(register in each.writes and each.guard is None) for each in kernel.operations]
    return bool(kernel.flow.within_functions.live_before(reads, kills)[pc])


def lane_values(kernel: LinkedKernel, warp: Warp, register: Register, type: np.dtype) -> np.ndarray:
    """A value for each lane. A wide type takes in the following rows."""
    place, rows = kernel.registers.place(register), max(type.itemsize // 4, 1)
    width = WARP_SIZE if register.file is RegisterFile.DATA else 1
    if place + 4 * rows * width > kernel.registers.warp_bytes or (kernel.isa == "ptx" and rows > register.rows):
        raise InputError(f"{register.name} does not hold {type.itemsize} bytes")
    words = np.frombuffer(ctypes.string_at(address_of(warp) + place, 4 * rows * width), np.uint32).reshape(rows, width)
    if register.file.row_bits == 1:
        return np.unpackbits(words[0].view(np.uint8), bitorder="little").astype(bool)
    return np.broadcast_to(words.T.copy().view(type)[:, 0], WARP_SIZE).copy()
