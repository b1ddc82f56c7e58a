"""A cubin's variables and constant banks, and the addresses that the driver patches into them and into code."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from warploom.errors import UnsupportedError
from warploom.isa.binary.cubin import MANAGED_FLAG, OBJECT, Cubin, ElfRelocation, ElfSymbol, Section
from warploom.isa.binary.relocations import RELOCATION_TYPES, RelocationType
from warploom.isa.program.module import Relocation, Variable
from warploom.isa.program.operands import Immediate, Modified, Operand, Symbol

GLOBAL_SECTIONS = (".nv.global", ".nv.global.init")
MODULE_BANKS = (3, 4)  # the user's constants, and the addresses of variables and functions
OWN_BANK = 2  # one function's literals and jump tables


class CubinVariables:
    def __init__(self, cubin: Cubin, origin: str) -> None:
        self._cubin = cubin
        self._origin = origin
        self._objects = [symbol for symbol in cubin.symbols if symbol.kind == OBJECT and symbol.section]
        constants = cubin.sections.get(".nv.constant3")
        self._driver_values = {".nv.ptx.const0.size": constants.size if constants else 0}
        self._name_counts = Counter(symbol.name for symbol in self._objects)

    def module_variables(self) -> dict[str, Variable]:
        variables = []
        for section in filter(None, map(self._cubin.sections.get, GLOBAL_SECTIONS)):
            relocations = self._data_relocations(section)
            variables += [self._variable(symbol, "global", section, relocations) for symbol in self._within(section)]
        for bank in MODULE_BANKS:
            variables += self._bank(f".nv.constant{bank}", bank)
        return {variable.name: variable for variable in variables}

    def function_variables(self, name: str) -> dict[str, Variable]:
        return {variable.name: variable for variable in self._bank(f".nv.constant{OWN_BANK}.{name}", OWN_BANK)}

    def code_relocations(self, function: str) -> dict[int, Callable[[int], Operand]]:
        return {
            relocation.offset: partial(self._relocated_immediate, relocation)
            for relocation in self._cubin.relocations(f".text.{function}")
            if self._type(relocation).size
        }

    def _relocated_immediate(self, relocation: ElfRelocation, stored: int) -> Operand:
        addend = stored if relocation.addend is None else relocation.addend
        if relocation.symbol.name in self._driver_values:
            return Immediate(self._driver_values[relocation.symbol.name] + addend)
        address, kind = self._address(relocation.symbol, addend), self._type(relocation)
        return address if kind.size == 8 else Modified(address, "hi" if kind.shift else "lo")

    def _bank(self, section_name: str, bank: int) -> Iterator[Variable]:
        """The named constants of a bank, and one variable for each run of the compiler's own data between them."""
        section = self._cubin.sections.get(section_name)
        if not section:
            return
        relocations = self._data_relocations(section)
        end = 0
        for symbol in (*self._within(section), ElfSymbol("", OBJECT, 0, section.name, section.size, 0)):
            gap = ElfSymbol(f"$bank{bank}_{end:x}", OBJECT, 0, section.name, end, symbol.value - end)
            for part in gap, symbol:
                if part.size > 0:
                    variable = self._variable(part, "const", section, relocations)
                    variable.offset, variable.bank = part.value, bank
                    if part is symbol or variable.initial or variable.relocations:
                        yield variable
            end = max(end, symbol.value + symbol.size)

    def _within(self, section: Section) -> list[ElfSymbol]:
        return sorted((symbol for symbol in self._objects if symbol.section == section.name), key=lambda s: s.value)

    def _variable(self, symbol: ElfSymbol, space: str, section: Section, relocations: list[Relocation]) -> Variable:
        start, end = symbol.value, symbol.value + symbol.size
        return Variable(
            self._name(symbol),
            space,
            symbol.size,
            alignment=math.gcd(start, section.alignment or 1),
            initial=bytes(section.content[start:end]).rstrip(b"\0"),
            relocations=tuple(r._replace(offset=r.offset - start) for r in relocations if start <= r.offset < end),
            managed=bool(symbol.flags & MANAGED_FLAG),
        )

    def _data_relocations(self, section: Section) -> list[Relocation]:
        found = []
        for relocation in self._cubin.relocations(section.name):
            _, size, shift, generic = self._type(relocation)
            stored = int.from_bytes(section.content[relocation.offset : relocation.offset + size], "little")
            address = self._address(relocation.symbol, stored if relocation.addend is None else relocation.addend)
            found.append(Relocation(relocation.offset, Symbol(address.name, address.offset, generic), size, shift))
        return sorted(found, key=lambda relocation: relocation.offset)

    def _address(self, symbol: ElfSymbol, addend: int) -> Symbol:
        if symbol.section.startswith(".text."):
            return Symbol(symbol.section.removeprefix(".text."), symbol.value + addend)
        return Symbol(self._name(symbol), addend)

    def _name(self, symbol: ElfSymbol) -> str:
        """Linked files may each bring a private `$str`, and those are told apart by their place."""
        if self._name_counts[symbol.name] > 1:
            return f"{symbol.name}${symbol.section.rpartition('.')[2]}_{symbol.value:x}"
        return symbol.name

    def _type(self, relocation: ElfRelocation) -> RelocationType:
        if relocation.kind in RELOCATION_TYPES:
            return RELOCATION_TYPES[relocation.kind]
        raise UnsupportedError(
            f"{self._origin}: relocation type {relocation.kind}, against {relocation.symbol.name}, is not supported"
        )
