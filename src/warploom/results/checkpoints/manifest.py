"""What a checkpoint says, and the limits that it is held to."""

from dataclasses import dataclass, fields, is_dataclass
from itertools import pairwise
from types import UnionType
from typing import Any, get_args, get_origin

from warploom.isa.binary.image import MAX_IMAGE_BYTES
from warploom.isa.program.module import ISA_CHOICES, Dim3
from warploom.memory.layout import PAGE_BYTES, Zone

FORMAT = 1
PIECE_BYTES = 16 << 20
MAX_MEMORY_BYTES = 256 << 30
MAX_PARAMETER_BYTES = 32 << 10
MAX_STACK_BYTES = 512 << 10


@dataclass(frozen=True)
class Content:
    size: int
    pieces: list[str]  # the SHA-256 of every PIECE_BYTES, which is also its name in the file

    def __post_init__(self) -> None:
        _require(len(self.pieces) == -(-self.size // PIECE_BYTES), f"{self.size:,} bytes have the wrong pieces")


@dataclass(frozen=True)
class SavedAllocation:
    address: int
    content: Content

    def __post_init__(self) -> None:
        _require(can_hold(self.address, self.content.size), f"{self.address:#x} is not device memory")


@dataclass(frozen=True)
class SavedImage:
    """An image of the kernel's module, as `isa.binary.image.Image` describes one."""

    content: Content
    assembler_options: str = ""
    relocatable: bool = False
    unit: int = 0


@dataclass(frozen=True)
class Heap:
    address: int
    blocks: list[tuple[int, int]]  # the address and size of each that `malloc` has given out


@dataclass(frozen=True)
class Manifest:
    origin: str  # the GPU that ran the program, for people
    kernel: str
    grid: Dim3
    block: Dim3
    cluster: Dim3 | None
    cooperative: bool
    shared_bytes: int  # dynamic
    parameters: Content
    code: list[SavedImage]
    memory: list[SavedAllocation]  # by address
    variables: dict[str, int]  # where in `memory` the module's variables are
    stack_bytes: int
    heap_bytes: int
    heap: Heap | None = None
    isa: str = "auto"
    format: int = FORMAT

    def __post_init__(self) -> None:
        _require(self.isa in ISA_CHOICES, "it names an unknown instruction set")
        _require(self.code, "it has no code")
        for what, size, limit in (
            ("code", sum(each.content.size for each in self.code), MAX_IMAGE_BYTES),
            ("memory", sum(each.content.size for each in self.memory), MAX_MEMORY_BYTES),
            ("parameters", self.parameters.size, MAX_PARAMETER_BYTES),
            ("stack", self.stack_bytes, MAX_STACK_BYTES),
            ("heap", self.heap_bytes, MAX_MEMORY_BYTES),
        ):
            _require(size <= limit, f"its {what} takes {size:,} bytes, past the limit of {limit:,}")
        for first, second in pairwise(self.memory):
            _require(first.address + max(first.content.size, 1) <= second.address, "its allocations overlap")


@dataclass(frozen=True)
class FinalMemory:
    """The manifest's allocations as the launch left them."""

    memory: list[SavedAllocation]


def can_hold(address: int, size: int) -> bool:
    """Whether a simulated device has these addresses, and room for a guard page after them."""
    return any(start <= address and address + size <= end - PAGE_BYTES for start, end in (zone.value for zone in Zone))


def from_json(kind: Any, value: Any, name: str) -> Any:
    """`value` as one of the classes above. Raises ValueError unless all of it has the declared type."""
    parts, origin = get_args(kind), get_origin(kind) or kind
    if origin is UnionType:
        return None if value is None else from_json(parts[0], value, name)
    expected = dict if is_dataclass(kind) else list if origin is tuple else origin
    _require(type(value) is expected, f"its {name} is missing or of the wrong kind")
    if is_dataclass(kind):
        members = {each.name: from_json(each.type, value.get(each.name), each.name) for each in fields(kind)}
        return origin(**members)
    if origin is tuple:
        _require(len(value) == len(parts), f"its {name} does not have {len(parts)} numbers")
    if origin in (list, tuple):
        return origin(from_json(parts[0], each, name) for each in value)
    if origin is dict:
        return {key: from_json(parts[1], each, name) for key, each in value.items()}
    _require(origin is not int or 0 <= value < 1 << 63, f"its {name} is out of range")
    return value


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
