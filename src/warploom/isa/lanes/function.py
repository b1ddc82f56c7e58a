"""The function being emitted, and how it becomes native code."""

from collections.abc import Callable
from dataclasses import dataclass, field

import llvmlite.binding as llvm
from llvmlite import ir

from warploom.native.activity import busy
from warploom.native.objects import Bundle, NativeObject, has_object, native_object, object_code, source_digest

WORD, I32 = ir.IntType(64), ir.IntType(32)
_SOURCES = (  # all that the code of a handler depends on
    *("native/*.py", "memory/*.py", "compiler/codegen/*.py", "isa/*.py"),
    *("isa/state/*.py", "isa/lanes/*.py", "isa/warp/*.py", "isa/semantics/**/*.py", "isa/semantics/**/*.txt"),
)
_PAGE_LINES = 48
_SHORT_HANDLER_INSTRUCTIONS = 250  # up to here, a few passes give the code that all of them do, in half the time


@dataclass
class Emission:
    builder: ir.IRBuilder
    entry: ir.IRBuilder  # for stack slots
    callees: Bundle = field(default_factory=dict)
    notes: dict[object, ir.Value] = field(default_factory=dict)  # values to find again


_emissions: list[Emission] = []  # `native_object` lets one thread build at a time


def emission() -> Emission:
    return _emissions[-1]


def builder() -> ir.IRBuilder:
    return _emissions[-1].builder


def declare(name: str, result: ir.Type, arguments: list[ir.Type]) -> ir.Function:
    module = builder().module
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, arguments), name)


def call_named(name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    return builder().call(declare(name, result, [each.type for each in arguments]), arguments)


def is_cached(kind: str, key: str) -> bool:
    return has_object(kind, source_digest(*_SOURCES) + key)


def emit_function(kind: str, key: str, arity: int, emit: Callable[[list[ir.Value]], None]) -> NativeObject:
    """A C function of 64-bit words. `emit` runs only if the cache lacks it, so `key` must say all that varies."""

    def build(symbol: str) -> Bundle:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(WORD, [WORD] * arity), symbol)
        function.attributes.add("nounwind")
        entry, body = function.append_basic_block(), function.append_basic_block()
        current = Emission(ir.IRBuilder(body), ir.IRBuilder(entry))
        _emissions.append(current)
        try:
            emit(list(function.args))
        finally:
            _emissions.pop()
        current.entry.branch(body)
        if not current.builder.block.is_terminated:
            current.builder.ret(WORD(0))
        # Each object is loaded on a page of its own. Unless they start on different lines, they all share a cache set.
        padding = f'module asm ".text; .skip {64 * (int(symbol[-4:], 16) % _PAGE_LINES)}"\n'
        length = sum(len(block.instructions) for block in function.blocks)
        hurried = kind == "handler" and length <= _SHORT_HANDLER_INSTRUCTIONS
        with busy("compiling instructions"):
            code = object_code(llvm.parse_assembly(f"{module}\n{padding}"), chained=True, hurried=hurried)
        return {**current.callees, symbol: code}

    return native_object(kind, source_digest(*_SOURCES) + key, build)
