"""Why an instruction could not go on. A fault carries the number of one in place of its address."""

from enum import Enum

MISUSE = -1  # in place of a faulting access's size


class Misuse(Enum):
    MISSING_LANES = "a lane that should give the address of a matrix row is not running"
    WRONG_MAP = "the tensor map is damaged, or its rank or its mode (tiled, im2col) is not the copy's"
    UNALIGNED_START = "a tensor copy must start a multiple of 16 bytes along its first dimension"
    OUTSIDE_WINDOW = "an im2col copy must start inside the box that its map's corners give"
    NEGATIVE_STORE = "a tensor store cannot start at a negative coordinate, nor have im2col padding"
    NOT_REDUCIBLE = "this reduction does not exist for the tensor map's element type"
    STACK_OVERFLOW = "stack overflow: raise cudaLimitStackSize, or recurse less deeply"
    STALE_HANDLE = "the handle is not that of a live texture or surface object of the right kind"
    OUTSIDE_SURFACE = "an access outside a surface, with the boundary mode that traps"
    ANISOTROPIC = "anisotropic filtering is not simulated: set the texture's maxAnisotropy to 1"
    PACKED_SURFACE = "sust.p to a surface with 10-bit channels is not simulated"

    @property
    def number(self) -> int:
        return list(Misuse).index(self)


NOT_SIMULATED = (Misuse.ANISOTROPIC, Misuse.PACKED_SURFACE)
