"""The grammar of operands."""

from warploom.errors import InputError
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.operands import (
    Address,
    Constant,
    FloatBits,
    Immediate,
    Modified,
    Operand,
    Pair,
    Register,
    RegisterFile,
    Sink,
    Special,
    Symbol,
    Vector,
    physical_register,
)
from warploom.isa.program.rewriting import implicit_instruction
from warploom.isa.program.spelling import MACHINE_CONSTANTS, PHYSICAL_REGISTER
from warploom.isa.ptx.constants import read_constant, read_integer, read_offset, starts_constant
from warploom.isa.ptx.scopes import Scopes
from warploom.isa.ptx.tokens import Tokens, is_name, name_of

_ENDS_OPERAND = frozenset(",;})]")
_MARKS = frozenset("!~-|")
_COMPONENT_INDEXES = {letter: index for letters in ("xyzw", "rgba") for index, letter in enumerate(letters)}
_NUMBERED_SPECIALS = ("%clock", "%envreg", "%pm")
_TAKE_ADDRESSES = ("mov", "cvta")


def _machine_operand(token: str) -> Operand | None:
    if token in MACHINE_CONSTANTS:
        return Immediate(MACHINE_CONSTANTS[token])
    if not (match := PHYSICAL_REGISTER.fullmatch(token)):
        return None
    file, number, bits, select = match.groups()
    register = physical_register(RegisterFile(file), int(number), int(bits) if bits else None)
    return Modified(register, select) if select else register


class OperandReader:
    def __init__(self, tokens: Tokens, scopes: Scopes) -> None:
        # PTX allows arithmetic inside operands (`%r1+4`, `array[%r1]`). These do it, ahead of the instruction.
        self.preparations: list[Instruction] = []
        self._tokens = tokens
        self._scopes = scopes
        self._is_machine_code = scopes.module.isa == "sass"
        self._opcode = ""

    def read_list(self, opcode: str) -> tuple[Operand, ...]:
        """An instruction's operands, through its semicolon."""
        self._opcode = opcode
        return self._read_until(";")

    def read_call(self) -> tuple[Operand, ...]:
        tokens = self._tokens
        results = arguments = Vector(())
        if tokens.accept("("):
            results = self._read_parameters()
            tokens.expect(",")
        target = self._read_operand()
        more = tokens.accept(",")
        if more and tokens.accept("("):
            arguments = self._read_parameters()
            more = tokens.accept(",")
        if more:
            self._read_word()  # a prototype or a list of targets: only a compiler needs it
        tokens.expect(";")
        return results, target, arguments

    def read_guard(self) -> Operand:
        start = self._tokens.index
        guard = self._read_single()
        predicate = guard.operand if isinstance(guard, Modified) else guard
        if isinstance(predicate, Immediate | Special) or (isinstance(predicate, Register) and predicate.bits == 1):
            return guard
        raise self._tokens.expected("a predicate register", start)

    def _read_parameters(self) -> Vector:
        items = self._read_until(")")
        return Vector(tuple(part for item in items for part in (item.items if isinstance(item, Vector) else (item,))))

    def _read_until(self, closer: str) -> tuple[Operand, ...]:
        tokens, meanings = self._tokens, self._scopes.meanings
        items, index = tokens.items, tokens.index
        operands = []
        after = items[index]
        index += after == closer
        while after != closer:
            # Most operands are one token, and one that came before.
            token, after = items[index], items[index + 1]
            if after in _ENDS_OPERAND and (operand := meanings.get(token)):
                index += 2
            else:
                tokens.index = index
                operand = self._read_operand()
                if tokens.index == index + 1:
                    meanings[token] = operand
                after, index = items[tokens.index], tokens.index + 1
            operands.append(operand)
            if after != "," and after != closer:
                raise tokens.expected(f"',' or '{closer}'", index - 1)
            if after == "," and items[index] == closer:
                raise tokens.expected("an operand", index)
        tokens.index = index
        return tuple(operands)

    def _read_operand(self) -> Operand:
        tokens = self._tokens
        token = tokens.items[tokens.index]
        if token[:1] == "%" and tokens.items[tokens.index + 1] in _ENDS_OPERAND:
            return self._read_word()
        if token == "[":
            return self._read_address()
        operand = self._read_single()
        if tokens.peek() in ("+", "-"):
            if isinstance(operand, Symbol):
                return Symbol(operand.name, operand.offset + read_offset(tokens), operand.generic)
            if isinstance(operand, Register) and operand.bits in (16, 32, 64) and not self._is_machine_code:
                return self._prepare(f"add.s{operand.bits}", operand.bits, operand, Immediate(read_offset(tokens)))
        return Pair(operand, self._read_single()) if tokens.accept("|") else operand

    def _read_single(self) -> Operand:
        tokens = self._tokens
        if starts_constant(tokens):
            value = read_constant(tokens)
            return value if isinstance(value, FloatBits) else Immediate(value)
        if tokens.peek() not in _MARKS:
            return self._read_primary()
        invert = tokens.accept("!") or tokens.accept("~")
        negate = tokens.accept("-")
        absolute = tokens.accept("|")
        operand = self._read_primary()
        if absolute:
            tokens.expect("|")
        if isinstance(operand, Modified) and not (operand.absolute or operand.negate or operand.invert):
            return Modified(operand.operand, operand.select, absolute, negate, invert)
        return Modified(operand, "", absolute, negate, invert)

    def _read_primary(self) -> Operand:
        """An operand without marks before it, and the selectors after it."""
        tokens = self._tokens
        operand: Operand
        if tokens.accept("{"):
            operand = Vector(self._read_until("}"))
        elif tokens.peek(1) == "(" and tokens.peek() in ("value", "generic"):
            operand = self._read_wrapped()
        elif tokens.peek(1) == "[":
            operand = self._read_constant_bank() if self._is_machine_code else self._read_element()
        else:
            operand = self._read_word()
        if tokens.peek()[:1] != ".":
            return operand
        start = tokens.index
        return self._select(operand, tokens.dotted_words(), start)

    def _read_wrapped(self) -> Operand:
        tokens = self._tokens
        wrapper = tokens.take()
        tokens.expect("(")
        start = tokens.index
        operand = self._read_operand()
        tokens.expect(")")
        if wrapper == "value":
            return operand
        if not isinstance(operand, Symbol):
            raise tokens.expected("a variable", start)
        return Symbol(operand.name, operand.offset, generic=True)

    def _read_constant_bank(self) -> Constant:
        self._tokens.expect("c")
        return Constant(self._read_subscript(), self._read_subscript())

    def _read_element(self) -> Operand:
        """`array[2]`: the element's address to an instruction that takes addresses, else the element."""
        start = self._tokens.index
        array = self._read_word()
        name = array.name if isinstance(array, Symbol) else ""
        element_bytes = self._scopes.element_bytes.get(name) or self._scopes.module.element_bytes.get(name)
        if not element_bytes:
            raise self._tokens.expected("an array before '['", start)
        self._tokens.expect("[")
        index = self._read_operand()
        if isinstance(index, Immediate) and isinstance(index.value, int):
            offset = index.value * element_bytes
            address: Operand = Symbol(name, offset)
            element = Address((array,), offset)
        elif isinstance(index, Register) and index.bits in (16, 32, 64):
            index = index if index.bits == 64 else self._prepare(f"cvt.u64.u{index.bits}", 64, index)
            first = self._prepare("mov.u64", 64, array)
            address = self._prepare("mad.lo.s64", 64, index, Immediate(element_bytes), first)
            element = Address((address,))
        else:
            raise self._tokens.expected("an integer or a register as the index", start + 2)
        self._tokens.expect("]")
        return address if self._opcode in _TAKE_ADDRESSES else element

    def _prepare(self, name: str, bits: int, *sources: Operand) -> Register:
        result = self._scopes.temporary(bits)
        self.preparations.append(implicit_instruction(name, result, *sources))
        return result

    def _read_subscript(self) -> int:
        self._tokens.expect("[")
        value = read_integer(self._tokens)
        self._tokens.expect("]")
        return value

    def _read_address(self) -> Address:
        tokens = self._tokens
        tokens.index += 1
        terms, offset = [], 0
        while True:
            if tokens.peek()[:1] == "%" and tokens.peek(1) in ("+", "]"):
                terms.append(self._read_word())
            elif starts_constant(tokens):
                offset = read_integer(tokens)
                break
            else:
                terms.append(self._read_single())
            if not tokens.accept("+"):
                offset = read_offset(tokens)
                break
        if tokens.accept("]"):
            return Address(tuple(terms), offset)
        tokens.expect(",", "'+', ',' or ']'")
        if tokens.peek() == "]":
            raise tokens.expected("an operand")
        return Address(tuple(terms), offset, self._read_until("]"))

    def _read_word(self) -> Operand:
        tokens = self._tokens
        token = tokens.items[tokens.index]
        operand = (
            self._scopes.meanings.get(token)
            or (token == "_" and Sink())
            or (self._is_machine_code and _machine_operand(token))
            or self._scopes.look_up(token)
            or self._resolve(token)
        )
        tokens.index += 1
        return operand

    def _resolve(self, token: str) -> Operand:
        """What a token stands for when it is not simply a declared name."""
        word, *selectors = [token] if token[:1] == '"' else token.split(".")
        if not is_name(word):
            raise self._tokens.expected("an operand")
        operand = self._scopes.look_up(name_of(word))
        if operand is None:
            if error := self._undeclared(word):
                raise error
            return Special(token)
        return self._select(operand, selectors, self._tokens.index)

    def _undeclared(self, word: str) -> InputError | None:
        """What is wrong with a name that nothing declares, unless it may be a special register."""
        stem = word.rstrip("0123456789")
        count = self._scopes.numbered_count(stem)
        if count is not None and stem not in _NUMBERED_SPECIALS:
            return self._tokens.expected(f"one of the registers that {stem}<{count}> declares")
        return None if word[0] == "%" else self._tokens.expected("a declared register, variable, label or function")

    def _select(self, operand: Operand, selectors: list[str], start: int) -> Operand:
        if selectors and isinstance(operand, Special) and selectors[0] in _COMPONENT_INDEXES:
            operand = Special(f"{operand.name}.{selectors.pop(0)}")
        elif selectors and isinstance(operand, Vector):
            index = _COMPONENT_INDEXES.get(selectors.pop(0), len(operand.items))
            if index >= len(operand.items):
                raise self._tokens.expected(f"a component of a vector of {len(operand.items)}", start)
            operand = operand.items[index]
        return Modified(operand, ".".join(selectors)) if selectors else operand
