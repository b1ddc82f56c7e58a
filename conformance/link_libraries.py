"""`python -m conformance.link_libraries LIBRARY...` lists the instructions in libraries' PTX that warploom lacks."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import warploom.isa.semantics  # noqa: F401 (registers the definitions)
from warploom.compiler.linking.loader import LoadedModule
from warploom.errors import UnsupportedError
from warploom.isa.binary.files import read_file
from warploom.isa.binary.image import ImageKind
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.module import Function, Module
from warploom.isa.ptx.parser import parse_module
from warploom.memory.arena import DeviceMemory


def problem_with(instruction: Instruction, function: Function, module: Module) -> str | None:
    """Links the function with that instruction alone, so that one unknown instruction cannot hide another."""
    alone = replace(function, instructions=[instruction], labels=dict.fromkeys(function.labels, 0), is_kernel=True)
    callees = {name: module.functions[name] for name in module.functions if name not in module.kernel_names}
    loaded = LoadedModule(replace(module, functions=callees | {alone.name: alone}), DeviceMemory())
    try:
        loaded.kernel(alone.name)
    except UnsupportedError as error:
        return str(error).splitlines()[0]
    finally:
        loaded.unload()
    return None


def modules_of(library: Path) -> Iterator[Module]:
    images = read_file(library).images
    return (parse_module(image.text(), library.name) for image in images if image.kind is ImageKind.PTX)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    problems: dict[str, str | None] = {}
    for module in (module for library in parser.parse_args().libraries for module in modules_of(library)):
        for function in module.functions.values():
            for instruction in function.instructions:
                if instruction.name not in problems:
                    problems[instruction.name] = problem_with(instruction, function, module)
    unknown = [f"{name}: {problem}" for name, problem in problems.items() if problem]
    print(*unknown, f"{len(problems) - len(unknown)} of {len(problems)} spellings link", sep="\n")


if __name__ == "__main__":
    main()
