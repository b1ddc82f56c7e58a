"""The relocation types of a linked cubin, under the names that cuobjdump gives them after `R_CUDA_`."""

from typing import NamedTuple


class RelocationType(NamedTuple):
    """`size` bytes of an address, from bit `shift` up, replace data or the immediate of an instruction."""

    name: str
    size: int
    shift: int = 0
    generic: bool = False


RELOCATION_TYPES = {
    1: RelocationType("32", 4),
    2: RelocationType("64", 8),
    4: RelocationType("G64", 8, generic=True),
    35: RelocationType("FUNC_DESC_64", 8),
    55: RelocationType("ABS32_32", 4),
    56: RelocationType("ABS32_LO_32", 4),
    57: RelocationType("ABS32_HI_32", 4, shift=32),
    58: RelocationType("ABS47_34", 8),
    62: RelocationType("FUNC_DESC32_LO_32", 4),
    63: RelocationType("FUNC_DESC32_HI_32", 4, shift=32),
    # With these the driver may turn a YIELD into a NOP, and go without forward progress. It does not by default.
    68: RelocationType("YIELD_OPCODE9_0", 0),
    69: RelocationType("YIELD_CLEAR_PRED4_87", 0),
    75: RelocationType("ABS55_16_34", 8),
    # An unaligned pointer is patched byte by byte.
    **{
        first + byte: RelocationType(f"{stem}_{8 * byte}", 1, 8 * byte, generic=stem == "G8")
        for first, stem in ((76, "8"), (84, "G8"), (92, "FUNC_DESC_8"))
        for byte in range(8)
    },
}
