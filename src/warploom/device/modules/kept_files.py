"""What --keep saves: the code that ran, in each form that it went through."""

from dataclasses import replace
from pathlib import Path

from warploom.compiler.linking.loader import LinkedKernel
from warploom.isa.binary.choice import DeviceCode
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.names import safe_stem
from warploom.isa.binary.saving import save
from warploom.isa.program.lazy import with_functions
from warploom.isa.program.printer import format_module
from warploom.isa.sass.disassembly import run_nvdisasm
from warploom.support.cache import digest

_TAG_DIGITS = 6


class KeptFiles:
    """The files of one module share a tag. Text is saved by kernel, since a library's module has thousands."""

    def __init__(self, folder: Path, code: DeviceCode, cubin: Cubin, tag: str) -> None:
        self._folder, self._cubin = folder, cubin
        self._origin = code.image.origin
        self._tag = tag
        self._save(f"{cubin.arch}.cubin", code.cubin)
        for image in code.ptx_images:
            unit = f"unit{image.unit}." if image.unit else ""
            self._save(f"{unit}{image.target}.ptx", image.content())

    def add(self, kernel: LinkedKernel) -> None:
        stem = safe_stem(kernel.name)
        if stem != kernel.name:
            stem += "." + digest(kernel.name)[:_TAG_DIGITS]
        module = replace(kernel.storage.module, tag=self._tag)
        reached = set(kernel.code.code_targets)
        reached |= {each.symbol.name for variable in module.variables.values() for each in variable.relocations}
        self._save(f"{stem}.ptxplus", format_module(with_functions(module, reached)).encode())
        functions = [symbol for name, symbol in self._cubin.functions.items() if name in reached]
        indices = ",".join(str(self._cubin.symbols.index(symbol)) for symbol in functions)
        self._save(f"{stem}.sass", run_nvdisasm(self._cubin.content, "--print-code", "-fun", indices).encode())

    def _save(self, ending: str, content: bytes) -> None:
        save(self._folder, self._origin, f".{self._tag}.{ending}", content)
