"""Joins the PTX of a program built with -rdc=true, where nvlink joins only the machine code."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from warploom.isa.program.lazy import LazyFunctions
from warploom.isa.program.module import Module, Variable
from warploom.isa.ptx.parser import parse_module

# nvcc starts each declaration on a line of its own, and gives a private one no linkage.
_DECLARATION = re.compile(
    r"^(\.(?:visible|weak|extern|common)\s+)?\.(?:global|const|shared|func|entry)\s+"
    r"(?:(?:\.attribute\(.*?\)\s*|\.\w+\s+|\d+\s+|\([^)]*\)\s*))*+([\w$]+)",
    re.MULTILINE,
)
_WORD = re.compile(r"(?<![\w$%.])[\w$]+")


def link_modules(texts: Sequence[str], origin: str) -> Module:
    """Of several definitions of a weak name, the first is taken."""
    if len(texts) == 1:
        return parse_module(texts[0], origin)
    units = [parse_module(text, origin) for text in _with_private_names_apart(texts)]
    owners: dict[str, Module] = {}
    variables: dict[str, Variable] = {}
    for unit in units:
        owners = dict.fromkeys(unit.functions, unit) | owners
        for name, variable in unit.variables.items():
            if name not in variables or variables[name].external:
                variables[name] = variable
    functions = LazyFunctions(owners, lambda name: owners[name].functions[name])
    kernel_names = tuple(dict.fromkeys(name for unit in units for name in unit.kernel_names))
    return replace(units[0], functions=functions, kernel_names=kernel_names, variables=variables)


def _with_private_names_apart(texts: Sequence[str]) -> list[str]:
    linkages = [{name: linkage for linkage, name in _DECLARATION.findall(text)} for text in texts]
    units_declaring = Counter(name for unit in linkages for name in unit)
    return [
        _renamed(text, {name for name, linkage in unit.items() if not linkage and units_declaring[name] > 1}, number)
        for number, (text, unit) in enumerate(zip(texts, linkages, strict=True))
    ]


def _renamed(text: str, names: set[str], number: int) -> str:
    return _WORD.sub(lambda word: f"{word[0]}$unit{number}" if word[0] in names else word[0], text) if names else text
