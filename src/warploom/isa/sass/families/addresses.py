"""Memory operands, such as `desc[UR4][R2.64+0x10]` and `[R0.X4+UR5]`."""

import re

from warploom.isa.program.operands import Address, Modified, Operand, Register, physical_register
from warploom.isa.sass.decoding import Decoding
from warploom.isa.sass.operands import UnknownForm, is_number, read_integer, read_marked
from warploom.isa.state.addresses import BANK_BYTES

# The descriptor holds a cache policy, which cannot change a result.
_ADDRESS = re.compile(r"(?:desc\[UR\w+\]|c\[(0x\w+)\]\s*)?\[([^]]+)\]")
_SCALES = ("X4", "X8", "X16")


def address(op: Decoding, bits: int) -> Address:
    """`bits` is the width of the registers in it, unless they say otherwise."""
    brackets = _ADDRESS.fullmatch(text := op.text())
    if not brackets:
        raise UnknownForm(f"address {text}")
    terms: list[Operand] = []
    offset = 0
    for part in brackets[2].split("+"):
        if is_number(part):
            offset = read_integer(part)
            continue
        marked = read_marked(part)
        if marked.sign or marked.suffix not in ("", "64", "U32", *_SCALES):
            raise UnknownForm(f"address {text}")
        if marked.number is not None:
            term = marked.read({"64": 64, "U32": 32}.get(marked.suffix, bits))
            terms.append(Modified(term, marked.suffix.lower()) if marked.suffix in _SCALES else term)
    return Address(tuple(terms), offset)


def constant_address(op: Decoding) -> tuple[int, Address]:
    """The bank and the place in it, of `c[bank][R2+0x10]`."""
    brackets = _ADDRESS.fullmatch(op.peek())
    if not brackets or not brackets[1]:
        raise UnknownForm(f"address {op.peek()}")
    place = address(op, 32)
    return read_integer(brackets[1]), place if place.terms else Address((), place.offset % BANK_BYTES)


def adjacent_addresses(op: Decoding) -> tuple[Address, Address]:
    """A shared address and that of its mbarrier, from a pair of registers. An offset applies to both."""
    match address(op, 64):
        case Address((Register(_, 64, file, int(number)),), offset):
            data, barrier = (Address((physical_register(file, row),), offset) for row in (number, number + 1))
            return data, barrier
    raise UnknownForm("address that is not one pair of registers")
