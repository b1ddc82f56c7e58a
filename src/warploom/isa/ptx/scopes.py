"""What each name in a function stands for, block by block."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warploom.isa.program.module import Isa
from warploom.isa.program.operands import Operand, Register, RegisterFile, Symbol, Vector
from warploom.isa.ptx.declarations import Storage

COMPONENTS = "xyzw"
_MAX_DIGITS = 10


@dataclass(slots=True)
class ModuleScope:
    """What a function can see of its module."""

    isa: Isa = "ptx"
    symbols: dict[str, Symbol] = field(default_factory=dict)  # an alias has the symbol of its function
    element_bytes: dict[str, int] = field(default_factory=dict)  # of each variable, for `name[index]`
    files: dict[int, str] = field(default_factory=dict)


class _Numbered(NamedTuple):
    storage: Storage
    length: int


@dataclass(slots=True)
class _Block:
    names: dict[str, Operand] = field(default_factory=dict)
    numbered: dict[str, _Numbered] = field(default_factory=dict)
    meanings: dict[str, Operand] = field(default_factory=dict)


class Scopes:
    """The open blocks of one function. It renames what they declare, so that no two things share a name."""

    def __init__(self, module: ModuleScope) -> None:
        self.module = module
        self.element_bytes: dict[str, int] = {}
        self._blocks = [_Block()]
        self._uses: dict[str, int] = {}  # how often each name has been asked for
        # The operand that each token seen so far in the innermost block stands for. Readers fill it in.
        self.meanings = self._blocks[0].meanings

    @property
    def depth(self) -> int:
        return len(self._blocks)

    def open_block(self) -> None:
        self._blocks.append(_Block())
        self.meanings = self._blocks[-1].meanings

    def close_block(self) -> None:
        self._blocks.pop()
        self.meanings = self._blocks[-1].meanings

    def declared_here(self, name: str) -> bool:
        return name in self._blocks[-1].names

    def declare_symbol(self, name: str) -> str:
        symbol = Symbol(self._unique(name))
        self._bind(name, symbol)
        return symbol.name

    def declare_register(self, name: str, storage: Storage) -> Operand:
        register = self._register(name, storage)
        self._bind(name, register)
        return register

    def temporary(self, bits: int) -> Register:
        return Register(self._unique("%temporary$"), bits)

    def declare_function(self, name: str) -> None:
        self._bind(name, self.module.symbols.get(name, Symbol(name)))

    def declare_numbered(self, stem: str, storage: Storage, count: int) -> bool:
        """Declares `stem<count>`, unless this block already has. Each register is made when first used."""
        self.meanings.clear()
        numbered = _Numbered(storage, count)
        return self._blocks[-1].numbered.setdefault(stem, numbered) is numbered

    def look_up(self, name: str) -> Operand | None:
        stem = name.rstrip("0123456789")
        digits = name[len(stem) :]
        for block in reversed(self._blocks):
            if name in block.names:
                return block.names[name]
            numbered = block.numbered.get(stem)
            if numbered and 0 < len(digits) <= _MAX_DIGITS and (number := int(digits)) < numbered.length:
                if digits[0] == "0" and len(digits) > 1:
                    return self.look_up(f"{stem}{number}")
                register = block.names[name] = self._register(name, numbered.storage)
                return register
        if symbol := self.module.symbols.get(name):
            self._uses.setdefault(symbol.name, 1)
        return symbol

    def numbered_count(self, stem: str) -> int | None:
        return next((block.numbered[stem].length for block in reversed(self._blocks) if stem in block.numbered), None)

    def _bind(self, name: str, operand: Operand) -> None:
        self._blocks[-1].names[name] = operand
        self.meanings.clear()

    def _register(self, name: str, storage: Storage) -> Operand:
        file = RegisterFile.PREDICATE if storage.bits == 1 else RegisterFile.DATA
        if storage.components == 1:
            return Register(self._unique(name), storage.bits, file)
        names = (self._unique(f"{name}${component}") for component in COMPONENTS[: storage.components])
        return Vector(tuple(Register(name, storage.bits, file) for name in names))

    def _unique(self, name: str) -> str:
        uses, unique = self._uses, name
        # Only the outermost block may hide a name of the module, since it hides it from the whole function.
        while unique in uses or (unique in self.module.symbols and (unique != name or len(self._blocks) > 1)):
            uses[name] = uses.get(name, 1) + 1
            unique = f"{name}${uses[name]}"
        uses[unique] = 1
        return unique
