"""The grammar of a function: its header, then its statements."""

from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache

from warploom.isa.program.instruction import Instruction
from warploom.isa.program.module import Function, Variable
from warploom.isa.program.operands import Register, Symbol, Vector
from warploom.isa.ptx.annotations import SourceLines, read_schedule, skip_pragma
from warploom.isa.ptx.constants import read_count
from warploom.isa.ptx.declarations import (
    LINKAGES,
    SPACES,
    Storage,
    read_attributes,
    read_numbering,
    read_storage,
    read_variable,
    read_variables,
)
from warploom.isa.ptx.directives import read_directives
from warploom.isa.ptx.operands import OperandReader
from warploom.isa.ptx.scopes import ModuleScope, Scopes
from warploom.isa.ptx.tokens import END, Tokens, is_name, name_of

MAX_BLOCK_DEPTH = 256

_STRUCTURE = frozenset("{}:")
_NEW_NAME = "a name that is not yet declared here"


@lru_cache(maxsize=4096)
def _split_name(token: str) -> tuple[str, tuple[str, ...]] | None:
    """The opcode and modifiers of a token that can name an instruction."""
    opcode, *modifiers = token.split(".")
    return (opcode, tuple(modifiers)) if opcode.isidentifier() and opcode.isascii() else None


def _labels_by_block(items: list[str]) -> dict[int, list[int]]:
    """The indexes of the labels' tokens, by the index of their block's brace. A branch may precede its label."""
    labels: dict[int, list[int]] = {}
    braces = []
    for index in [index for index, token in enumerate(items) if token in _STRUCTURE]:
        if items[index] == "{":
            braces.append(index)
        elif items[index] == "}":
            del braces[-1:]
        elif braces and is_name(items[index - 1]) and items[index - 1] != "WARP_SZ":
            labels.setdefault(braces[-1], []).append(index - 1)
    return labels


class FunctionReader:
    def __init__(self, tokens: Tokens, module: ModuleScope) -> None:
        self._tokens = tokens
        self._scopes = Scopes(module)
        self._operands = OperandReader(tokens, self._scopes)
        self._source_lines = SourceLines(tokens, module.files)
        self._is_machine_code = module.isa == "sass"
        self._function = Function("", is_kernel=False)
        self._labels: dict[int, list[int]] = {}
        self._first_line = 1

    def read_header(self) -> Function:
        """From `.entry` or `.func` up to the body or the semicolon."""
        tokens, function = self._tokens, self._function
        function.is_kernel = tokens.take() == ".entry"
        if tokens.peek() == ".attribute":
            read_attributes(tokens)
        if not function.is_kernel:
            function.results = self._read_parameters()
        function.name = tokens.name("the function's name")
        function.parameters = self._read_parameters()
        function.directives = read_directives(tokens, self._scopes.module.isa)
        return function

    def read_body(self, first_line: int) -> None:
        """The block that follows the header. The tokens begin on line `first_line` of the file."""
        tokens, items = self._tokens, self._tokens.items
        self._first_line = first_line
        self._labels = _labels_by_block(items)
        self._enter_block()
        while True:
            token = items[tokens.index]
            if items[tokens.index + 1] == ":":
                self._read_labelled()
            elif token == "{":
                if self._scopes.depth == MAX_BLOCK_DEPTH:
                    raise tokens.expected(f"blocks nested at most {MAX_BLOCK_DEPTH} deep")
                self._scopes.open_block()
                self._enter_block()
            elif token == "}":
                tokens.index += 1
                if self._scopes.depth == 1:
                    return
                self._scopes.close_block()
            elif token[:1] == ".":
                self._read_directive()
            elif token == ";":
                tokens.index += 1
            elif token == END:
                raise tokens.expected(f"'}}' to close {self._function.name}")
            else:
                self._read_instruction(None)

    def _read_parameters(self) -> list[Variable | Register]:
        groups = self._tokens.until(")", self._read_parameter) if self._tokens.accept("(") else []
        return [parameter for group in groups for parameter in group]

    def _read_parameter(self) -> list[Variable | Register]:
        tokens = self._tokens
        if tokens.peek() not in (".param", ".reg"):
            raise tokens.expected(".param or .reg")
        storage = read_storage(tokens)
        start = tokens.index
        name = tokens.name("the parameter's name")
        if name != "_":
            self._require_new(name, start)
        if storage.space != "reg":
            return [self._declare_variable(read_variable(tokens, storage, name), storage)]
        register = self._scopes.declare_register(name, storage)
        parts = register.items if isinstance(register, Vector) else (register,)
        return [part for part in parts if isinstance(part, Register)]

    def _enter_block(self) -> None:
        tokens = self._tokens
        for index in self._labels.get(tokens.index, ()):
            name = name_of(tokens.items[index])
            self._require_new(name, index)
            self._scopes.declare_symbol(name)
        tokens.expect("{")

    def _require_new(self, name: str, index: int) -> None:
        if self._scopes.declared_here(name):
            raise self._tokens.expected(_NEW_NAME, index)

    def _declare_variable(self, variable: Variable, storage: Storage) -> Variable:
        variable.name = self._scopes.declare_symbol(variable.name)
        self._scopes.element_bytes[variable.name] = storage.element_bytes
        return variable

    def _read_directive(self) -> None:
        tokens = self._tokens
        token = tokens.peek()
        if token == ".loc":
            self._source_lines.read_directive()
        elif token == ".pragma":
            skip_pragma(tokens)
        elif token == ".implicit":
            self._read_instruction(None)
        elif tokens.accept(".target"):
            tokens.separated(tokens.name)
        elif token == ".func" or (token in LINKAGES and tokens.peek(1) == ".func"):
            tokens.index += token != ".func"
            self._scopes.declare_function(self._read_prototype())
        elif token in SPACES or token in LINKAGES:
            self._read_declaration()
        else:
            raise tokens.expected("an instruction, a label or a declaration")

    def _read_prototype(self) -> str:
        prototype = FunctionReader(self._tokens, self._scopes.module).read_header()
        self._tokens.expect(";")
        return prototype.name

    def _read_declaration(self) -> None:
        tokens = self._tokens
        storage = read_storage(tokens)
        if storage.space == "reg":
            tokens.until(";", lambda: self._read_register(storage))
            return
        for index, variable in read_variables(tokens, storage):
            self._require_new(variable.name, index)
            self._declare_variable(variable, storage)
            self._function.variables[variable.name] = variable

    def _read_register(self, storage: Storage) -> None:
        tokens = self._tokens
        start = tokens.index
        name = tokens.name("a register's name")
        count = read_numbering(tokens)
        if count is None:
            self._require_new(name, start)
            self._scopes.declare_register(name, storage)
        elif not self._scopes.declare_numbered(name, storage, count):
            raise tokens.expected(_NEW_NAME, start)

    def _read_label(self) -> str:
        start = self._tokens.index
        label = self._scopes.look_up(self._tokens.name("a label"))
        if not isinstance(label, Symbol):
            raise self._tokens.expected("a label", start)
        return label.name

    def _read_labelled(self) -> None:
        tokens, function = self._tokens, self._function
        if tokens.peek()[:1].isdigit():
            position = read_count(tokens)
            tokens.expect(":")
            self._read_instruction(position)
            return
        label = self._read_label()
        tokens.expect(":")
        if tokens.accept(".branchtargets"):
            groups = tokens.until(";", self._read_branch_targets)
            function.branch_targets[label] = tuple(target for group in groups for target in group)
        elif tokens.accept(".calltargets"):
            tokens.until(";", self._read_label)
        elif tokens.peek() == ".callprototype":
            self._read_prototype()
        else:
            function.labels[label] = len(function.instructions)

    def _read_branch_targets(self) -> list[str]:
        tokens = self._tokens
        if tokens.peek(1) != "<":
            return [self._read_label()]
        start = tokens.index
        stem = tokens.name("a label")
        labels = []
        for number in range(read_numbering(tokens) or 0):
            label = self._scopes.look_up(f"{stem}{number}")
            if not isinstance(label, Symbol):
                raise tokens.expected(f"a label {stem}{number} in this function", start)
            labels.append(label.name)
        return labels

    def _read_instruction(self, position: int | None) -> None:
        tokens, items, instructions = self._tokens, self._tokens.items, self._function.instructions
        if position is None and self._is_machine_code:
            # Offsets count in sixteens, so that of an added instruction is never the target of a jump.
            position = instructions[-1].line | 1 if instructions else 1
        elif position is None:
            position = self._first_line + bisect_right(tokens.line_ends, tokens.index)
        implicit = items[tokens.index] == ".implicit"
        tokens.index += implicit
        guard = None
        if items[tokens.index] == "@":
            tokens.index += 1
            guard = self._operands.read_guard()
        name = _split_name(items[tokens.index])
        if name is None:
            raise tokens.expected("an instruction")
        opcode, modifiers = name
        tokens.index += 1
        if items[tokens.index][:1] == ".":
            modifiers += tuple(tokens.dotted_words())
        operands = self._operands.read_call() if opcode == "call" else self._operands.read_list(opcode)
        schedule = read_schedule(tokens) if items[tokens.index] == "[" else None
        source = self._source_lines.current
        if preparations := self._operands.preparations:
            instructions += (replace(preparation, line=position, source=source) for preparation in preparations)
            preparations.clear()
        instructions.append(Instruction(opcode, modifiers, operands, guard, position, source, schedule, implicit))
