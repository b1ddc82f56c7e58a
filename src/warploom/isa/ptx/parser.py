"""The grammar of a module. The parser knows syntax; which instructions exist is for the semantics to say."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from warploom.errors import InputError
from warploom.isa.program.lazy import LazyFunctions
from warploom.isa.program.module import Function, Module, Variable
from warploom.isa.program.operands import Symbol
from warploom.isa.ptx.annotations import skip_pragma
from warploom.isa.ptx.constants import literal, read_count
from warploom.isa.ptx.declarations import LINKAGES, SPACES, read_storage, read_variables
from warploom.isa.ptx.functions import FunctionReader
from warploom.isa.ptx.outline import Body, find_bodies, spans_around
from warploom.isa.ptx.scopes import ModuleScope
from warploom.isa.ptx.tokens import END, SourceText, Span, Tokens


def parse_module(text: str, origin: str) -> Module:
    """Reads PTX or PTXPlus. A function's body is parsed, and its errors raised, when it is first looked up."""
    tokens, bodies = _outline(text, origin)
    module = _ModuleReader(tokens, bodies).read()
    if tokens.peek() != END:
        raise tokens.expected("only one module in this file")
    return module


def parse_modules(text: str, origin: str) -> list[Module]:
    """Reads a file that may hold several PTXPlus modules, each starting with its `.target` and `.isa`."""
    tokens, bodies = _outline(text, origin)
    modules = [_ModuleReader(tokens, bodies).read()]
    while tokens.peek() != END:
        modules.append(_ModuleReader(tokens, bodies).read())
    return modules


def _outline(text: str, origin: str) -> tuple[Tokens, dict[int, Body]]:
    """The tokens outside all bodies, and each body by the index of its opening brace."""
    text = text.removeprefix("\ufeff").rstrip("\0")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    bodies = find_bodies(text)
    tokens = Tokens(SourceText(text, origin), *spans_around(bodies, len(text)))
    return tokens, {start - 1: body for start, body in zip(tokens.span_starts[1:], bodies, strict=True)}


@contextmanager
def _limited_nesting(tokens: Tokens) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise tokens.expected("less deeply nested brackets and operators") from None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes no cycles, and searching for them makes a long function a third slower."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _parse_function(source: SourceText, scope: ModuleScope, bodies: dict[str, Body], name: str) -> Function:
    body = bodies[name]
    with _collector_paused(), _limited_nesting(tokens := Tokens(source, Span(body.header_start, body.end))):
        reader = FunctionReader(tokens, scope)
        function = reader.read_header()
        reader.read_body(body.header_line)
    return function


class _ModuleReader:
    def __init__(self, tokens: Tokens, bodies: dict[int, Body]) -> None:
        self._tokens = tokens
        self._bodies = bodies
        self._scope = ModuleScope()
        self._defined: dict[str, Body] = {}
        self._parse = partial(_parse_function, tokens.source, self._scope, self._defined)  # outlives the tokens
        self._is_ptxplus = False
        self._target = ""
        self._debug = False
        self._kernel_names: list[str] = []
        self._variables: dict[str, Variable] = {}
        self._declared_at: dict[str, int] = {}  # the index of the token that names each variable

    def read(self) -> Module:
        tokens = self._tokens
        with _limited_nesting(tokens):
            while tokens.peek() != END and not (self._is_ptxplus and self._target and tokens.peek() == ".target"):
                self._read_statement()
        if not self._target:
            raise tokens.expected("a .target directive", 0)
        self._resolve_relocations()
        functions = LazyFunctions(self._defined, self._parse)
        kernel_names = tuple(self._kernel_names)
        origin, isa = tokens.source.origin, self._scope.isa
        return Module(origin, isa, self._target, functions, kernel_names, self._variables, self._debug)

    def _read_statement(self) -> None:
        tokens = self._tokens
        linkages = 0
        while tokens.peek(linkages) in LINKAGES:
            linkages += 1
        keyword = tokens.peek(linkages)
        if keyword in (".entry", ".func"):
            tokens.index += linkages
            self._read_function()
        elif keyword == ".reg":
            raise tokens.expected("registers to be declared inside a function")
        elif keyword in SPACES or linkages:
            self._read_variables()
        elif keyword == ".pragma":
            skip_pragma(tokens)
        elif keyword in _DIRECTIVES:
            _DIRECTIVES[tokens.take()](self)
        elif not tokens.accept(";"):
            raise self._stray_token()

    def _stray_token(self) -> InputError:
        """A missing '{' ends a body early, so the last body's own error, if it has one, is the one to report."""
        if self._defined:
            self._parse(next(reversed(self._defined)))
        return self._tokens.expected("a directive such as .version, .entry or .global")

    def _read_version(self) -> None:
        if not isinstance(literal(self._tokens.peek()), float):
            raise self._tokens.expected("a version such as 9.0")
        self._tokens.take()

    def _read_target(self) -> None:
        tokens = self._tokens
        start = tokens.index
        names = tokens.separated(lambda: tokens.name("a target such as sm_90"))
        architectures = [name.replace("compute_", "sm_") for name in names if name.startswith(("sm_", "compute_"))]
        self._target = architectures[0] if architectures else self._target
        self._debug |= "debug" in names
        if not self._target:
            raise tokens.expected("a target such as sm_90", start)

    def _read_address_size(self) -> None:
        self._tokens.expect("64", "64, the only address size that CUDA supports")

    def _read_isa(self) -> None:
        if self._is_ptxplus or self._scope.symbols:
            raise self._tokens.expected("'.isa' only at the start of a module", self._tokens.index - 1)
        self._is_ptxplus = True
        if self._tokens.peek() not in ("ptx", "sass"):
            raise self._tokens.expected("ptx or sass")
        self._scope.isa = "sass" if self._tokens.take() == "sass" else "ptx"

    def _read_file(self) -> None:
        tokens = self._tokens
        number = read_count(tokens, "a file number")
        self._scope.files[number] = tokens.string()
        while tokens.accept(","):
            read_count(tokens, "the file's time or size")

    def _read_alias(self) -> None:
        tokens = self._tokens
        alias = tokens.name()
        tokens.expect(",")
        function = self._scope.symbols.get(tokens.name())
        if function is None:
            raise tokens.expected("a declared function", tokens.index - 1)
        tokens.expect(";")
        self._scope.symbols[alias] = function

    def _skip_section(self) -> None:
        tokens = self._tokens
        if tokens.peek() in ("{", END):
            raise tokens.expected("the section's name")
        tokens.take()
        if not self._take_body().closed:
            raise tokens.expected("'}' to close the section")

    def _take_body(self) -> Body:
        body = self._bodies.get(self._tokens.index)
        if body is None:
            raise self._tokens.expected("'{'")
        self._tokens.take()
        return body

    def _read_function(self) -> None:
        tokens = self._tokens
        start = tokens.index
        header = FunctionReader(tokens, self._scope).read_header()
        name, has_body = header.name, tokens.peek() == "{"
        if name in self._variables or (has_body and name in self._defined):
            raise tokens.expected(f"only one definition of {name}", start)
        self._scope.symbols.setdefault(name, Symbol(name))
        if not has_body:
            return
        self._defined[name] = body = self._take_body()
        if header.is_kernel:
            self._kernel_names.append(name)
        if not body.closed:
            self._parse(name)  # raises the error where the brace is missing

    def _read_variables(self) -> None:
        storage = read_storage(self._tokens)
        for index, variable in read_variables(self._tokens, storage):
            name = variable.name
            earlier = self._variables.get(name)
            if name in self._scope.symbols and not (earlier and (earlier.external or variable.external)):
                raise self._tokens.expected("a name that is not yet declared", index)
            if earlier is None or earlier.external:
                self._variables[name] = variable
                self._declared_at[name] = index
                self._scope.symbols[name] = Symbol(name)
                self._scope.element_bytes[name] = storage.element_bytes

    def _resolve_relocations(self) -> None:
        """Done last, since an initialiser may name a function before an alias gives it a body."""
        for variable in self._variables.values():
            relocations = []
            for relocation in variable.relocations:
                symbol = self._scope.symbols.get(relocation.symbol.name)
                if symbol is None:
                    what = f"a declaration of {relocation.symbol.name} for this initialiser"
                    raise self._tokens.expected(what, self._declared_at[variable.name])
                relocations.append(relocation._replace(symbol=replace(relocation.symbol, name=symbol.name)))
            variable.relocations = tuple(relocations)


_DIRECTIVES = {
    ".version": _ModuleReader._read_version,
    ".target": _ModuleReader._read_target,
    ".address_size": _ModuleReader._read_address_size,
    ".isa": _ModuleReader._read_isa,
    ".file": _ModuleReader._read_file,
    ".alias": _ModuleReader._read_alias,
    ".section": _ModuleReader._skip_section,
}
