"""A module's functions, each made when it is first wanted: a library holds thousands, and a program runs a few."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace

from warploom.isa.program.module import Function, Module


class LazyFunctions(Mapping[str, Function]):
    def __init__(self, names: Iterable[str], make: Callable[[str], Function]) -> None:
        self._functions: dict[str, Function | None] = dict.fromkeys(names)
        self._make = make

    def __getitem__(self, name: str) -> Function:
        function = self._functions[name] or self._make(name)
        self._functions[name] = function
        return function

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


def with_functions(module: Module, wanted: Container[str]) -> Module:
    """The module with only those of its kernels and device functions."""
    functions = LazyFunctions((name for name in module.functions if name in wanted), module.functions.__getitem__)
    return replace(module, functions=functions, kernel_names=tuple(n for n in module.kernel_names if n in wanted))
