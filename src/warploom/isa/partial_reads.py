"""Finds the sources of which an instruction takes only some bytes."""

from warploom.isa.forms import Form, Slot
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.operands import RegisterFile

_WHOLE_WORD = 0b1111
_SELECTED_BYTES = {"b0": 1, "b1": 2, "b2": 4, "b3": 8, "h0": 3, "h1": 12, "h0_h0": 3, "h1_h1": 12}


def partly_read(instruction: Instruction, form: Form, slots: list[Slot]) -> dict[int, int]:
    """By the position of its slot, a bit for each byte that is read of such a source."""
    sources = [slot for slot in slots if slot.read]
    constant = sources[-1].content if sources else None
    if instruction.name == "prmt.b32" and isinstance(constant, int):
        picked = sum({1 << (constant >> 4 * place & 7) for place in range(4)})
        return {sources[0].position: picked & _WHOLE_WORD, sources[1].position: picked >> 4}
    if instruction.name == "and.b32" and isinstance(constant, int):
        return {sources[0].position: sum(1 << place for place in range(4) if constant >> 8 * place & 0xFF)}
    parts = {}
    for shape in filter(None, form.shapes):
        if shape.kind == "modified" and shape.detail[0] in _SELECTED_BYTES:
            parts[shape.parts[0].slot] = _SELECTED_BYTES[shape.detail[0]]
        for item in shape.parts if shape.kind == "list" else [shape]:
            if item.kind is RegisterFile.DATA and item.type.bits in (8, 16):
                parts[item.slot] = (1 << item.type.size) - 1
    return parts
