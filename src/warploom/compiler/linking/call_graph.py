"""Which functions and variables a kernel can reach."""

from collections.abc import Callable, Iterable, Iterator

from warploom.compiler.linking.storage import ModuleStorage
from warploom.isa.classify import traits_of
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.module import Function
from warploom.isa.program.operands import Operand, Symbol, named_in
from warploom.isa.traits import Trait


def _symbols(operands: Iterable[Operand]) -> Iterator[str]:
    return (each.name for each in named_in(operands) if type(each) is Symbol)


def _calls_indirectly(instruction: Instruction) -> bool:
    traits = traits_of(instruction)
    if Trait.CALL not in traits:
        return False
    if instruction.schedule is None:
        return not isinstance(instruction.operands[1], Symbol)
    return Trait.JUMP in traits and not any(_symbols(instruction.operands))


class CallGraph:
    def __init__(self, storage: ModuleStorage, kernel: str) -> None:
        self.functions: dict[str, Function] = {}  # the kernel is first
        self.symbols: dict[str, list[str]] = {}  # those that each function names, in order
        self._callees: dict[str, set[str]] = {}
        kernels = set(storage.module.kernel_names)
        pending = [kernel]
        while pending:
            if (name := pending.pop()) in self.functions:
                continue
            self.functions[name] = function = storage.function(name)
            named = dict.fromkeys(symbol for each in function.instructions for symbol in _symbols(each.operands))
            self.symbols[name] = list(named)
            # A pointer may have been stored by another kernel, so it could lead to any function.
            candidates = storage.function_numbers if any(map(_calls_indirectly, function.instructions)) else named
            callees = [each for each in candidates if each in storage.function_numbers and each not in kernels]
            self._callees[name] = set(callees)
            pending += callees
        self._reach = {name: self._reachable(name) for name in self.functions}

    def _reachable(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            fresh = self._callees[pending.pop()] - found
            found |= fresh
            pending += fresh
        return found

    def reaching(self, names: set[str]) -> set[str]:
        """The named functions, and all that can call one of them."""
        return names | {name for name, reach in self._reach.items() if reach & names}

    def handles_function_pointers(self) -> bool:
        """Whether the PTX calls through a pointer, or takes the address of a device function."""
        callees = set().union(*self._callees.values())
        return any(
            _calls_indirectly(each)
            or (Trait.CALL not in traits_of(each) and not callees.isdisjoint(_symbols(each.operands)))
            for function in self.functions.values()
            for each in function.instructions
        )

    def is_recursive(self, name: str) -> bool:
        return name in self._reach[name]

    def callers_first(self) -> list[str]:
        return sorted(self.functions, key=lambda name: -len(self._reach[name] | {name}))

    def above_callers(self, name: str, end_of: Callable[[str], int], start: int = 0) -> int:
        """Where a function's share of something may begin: past that of every caller that it cannot call back."""
        callers = (each for each, reach in self._reach.items() if name in reach and each not in self._reach[name])
        return max(map(end_of, callers), default=start)
