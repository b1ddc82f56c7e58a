"""Declarations of registers, variables and parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from warploom.isa.program.module import Relocation, Variable
from warploom.isa.ptx.constants import read_count, read_integer
from warploom.isa.ptx.initialisers import Initialiser, read_symbol
from warploom.isa.ptx.tokens import Tokens

SPACES = frozenset({".reg", ".global", ".const", ".shared", ".local", ".param", ".tex"})
LINKAGES = frozenset({".extern", ".visible", ".weak", ".common"})
MAX_NUMBERED_VARIABLES = 4096
MAX_DIMENSIONS = 32
MAX_ELEMENTS = 1 << 56

_OPAQUE_TYPES = (".texref", ".samplerref", ".surfref")
_TYPE_BITS = {
    **{f".{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    ".b128": 128,
    ".f16": 16,
    ".f16x2": 32,
    ".bf16": 16,
    ".bf16x2": 32,
    ".f32": 32,
    ".f64": 64,
    ".pred": 1,
    **dict.fromkeys(_OPAQUE_TYPES, 64),
}
_VECTOR_LENGTHS = {".v2": 2, ".v4": 4}


@dataclass(slots=True)
class Storage:
    """What a declaration says before its names."""

    space: str = ""
    type: str = ""
    bits: int = 0  # of one component
    components: int = 1
    alignment: int = 0
    external: bool = False
    managed: bool = False

    @property
    def element_bytes(self) -> int:
        return self.bits // 8 * self.components


def read_storage(tokens: Tokens) -> Storage:
    storage = Storage()
    while tokens.peek() in LINKAGES:
        storage.external |= tokens.take() == ".extern"
    while True:
        token = tokens.peek()
        if token in SPACES and not storage.space:
            storage.space = "global" if tokens.take() == ".tex" else token[1:]
        elif token in _TYPE_BITS and not storage.type:
            if token == ".pred" and storage.space != "reg":
                raise tokens.expected("a type that memory can hold")
            storage.type, storage.bits = tokens.take(), _TYPE_BITS[token]
        elif token in _VECTOR_LENGTHS:
            storage.components = _VECTOR_LENGTHS[tokens.take()]
        elif token == ".align":
            storage.alignment = _read_alignment(tokens)
        elif token == ".attribute":
            storage.managed |= ".managed" in read_attributes(tokens)
        elif tokens.accept(".ptr"):
            _skip_pointee(tokens)
        elif not storage.space:
            raise tokens.expected("a state space such as .param or .reg")
        elif not storage.type:
            raise tokens.expected("a type such as .b32")
        else:
            return storage


def read_attributes(tokens: Tokens) -> list[str]:
    def attribute() -> str:
        if tokens.accept(".unified"):
            tokens.expect("(")
            tokens.until(")", lambda: read_integer(tokens))
            return ".unified"
        tokens.expect(".managed")
        return ".managed"

    tokens.expect(".attribute")
    tokens.expect("(")
    return tokens.until(")", attribute)


def read_numbering(tokens: Tokens, below: int = 1 << 32) -> int | None:
    """The `<N>` that declares the names from `name0` to `name(N-1)`."""
    if not tokens.accept("<"):
        return None
    count = read_count(tokens, f"a count below {below:,}", below)
    tokens.expect(">")
    return count


def read_variables(tokens: Tokens, storage: Storage) -> Iterator[tuple[int, Variable]]:
    """The variables of one declaration, through its semicolon, each with the index of its name's token."""
    while True:
        start = tokens.index
        name = tokens.name()
        count = read_numbering(tokens, MAX_NUMBERED_VARIABLES + 1)
        if count is None:
            yield start, read_variable(tokens, storage, name)
        else:
            yield from ((start, _variable(storage, f"{name}{number}", 1)) for number in range(count))
        if tokens.accept(";"):
            return
        tokens.expect(",", "',' or ';'")


def read_variable(tokens: Tokens, storage: Storage, name: str) -> Variable:
    """What follows a variable's name: its dimensions, PTXPlus's placement, and its initialiser."""
    shape: list[int] = []
    while tokens.accept("["):
        if len(shape) == MAX_DIMENSIONS:
            raise tokens.expected(f"at most {MAX_DIMENSIONS} dimensions", tokens.index - 1)
        start = tokens.index
        shape.append(0 if tokens.peek() == "]" else read_integer(tokens))
        if shape[-1] < 0 or 0 in shape[1:] or prod(filter(None, shape)) > MAX_ELEMENTS:
            raise tokens.expected("an array size from 1 to 2^56", start)
        tokens.expect("]")
    variable = _variable(storage, name, prod(shape))
    _read_placement(tokens, variable)
    if tokens.peek() != "=":
        return variable
    if storage.space not in ("global", "const") and variable.offset is None:
        raise tokens.expected("no initialiser outside .global and .const")
    tokens.take()
    if storage.type in _OPAQUE_TYPES:
        _skip_opaque_fields(tokens)
        return variable
    initialiser = Initialiser(tokens, storage.type, storage.bits)
    rows = initialiser.read(shape if storage.components == 1 else [*shape, storage.components])
    variable.initial = bytes(initialiser.data)
    variable.relocations += tuple(initialiser.relocations)
    if shape and not shape[0]:
        variable.size = rows * prod(shape[1:]) * storage.element_bytes
    return variable


def _variable(storage: Storage, name: str, elements: int) -> Variable:
    size, alignment = elements * storage.element_bytes, max(storage.alignment, storage.element_bytes)
    return Variable(name, storage.space, size, alignment, external=storage.external, managed=storage.managed)


def _read_placement(tokens: Tokens, variable: Variable) -> None:
    relocations = []
    while True:
        if tokens.accept(".offset"):
            variable.offset = read_count(tokens)
        elif tokens.accept(".bank"):
            variable.bank = read_count(tokens)
        elif tokens.accept(".relocate"):
            relocations.append(_read_relocation(tokens, variable.size))
        else:
            variable.relocations = tuple(relocations)
            return


def _read_relocation(tokens: Tokens, variable_bytes: int) -> Relocation:
    tokens.expect("(")
    start = tokens.index
    offset = read_count(tokens)
    tokens.expect(",")
    relocation = Relocation(offset, read_symbol(tokens))
    if tokens.accept(","):
        relocation = relocation._replace(size=read_count(tokens, "a size of at most 8 bytes", below=9))
    if tokens.accept(","):
        relocation = relocation._replace(shift=read_count(tokens, "a shift below 64", below=64))
    tokens.expect(")")
    if offset + relocation.size > variable_bytes:
        raise tokens.expected("an offset inside the variable", start)
    return relocation


def _read_alignment(tokens: Tokens) -> int:
    tokens.expect(".align")
    alignment = read_count(tokens, "a power of two")
    if alignment.bit_count() != 1:
        raise tokens.expected("a power of two", tokens.index - 1)
    return alignment


def _skip_pointee(tokens: Tokens) -> None:
    """`.ptr .global .align 16` describes what a parameter points to, and not the parameter."""
    if tokens.peek() in SPACES:
        tokens.take()
    if tokens.peek() == ".align":
        _read_alignment(tokens)


def _skip_opaque_fields(tokens: Tokens) -> None:
    def field() -> None:
        tokens.name("a field such as filter_mode")
        tokens.expect("=")
        if tokens.peek()[:1].isdigit():
            read_count(tokens)
        else:
            tokens.name("a value")

    tokens.expect("{")
    tokens.until("}", field)
