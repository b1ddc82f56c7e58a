"""Runs cases that are one PTX kernel each. Many are assembled together, since starting the compiler is slow."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from conformance import driver
from conformance.compiler import CompileError, both_isas, build
from conformance.suite import ILLEGAL, Result

KERNELS_PER_MODULE = 200


class KernelCase(Protocol):
    def kernel_text(self, name: str) -> str:
        """The whole kernel on one line, so that a line number in a message of ptxas names a case."""

    def launch(self, module: int, name: str) -> bytes: ...


def header(architecture: str) -> str:
    return f".version 9.0\n.target {architecture}\n.address_size 64\n"


def module_text(cases: dict[str, KernelCase], architecture: str) -> str:
    return header(architecture) + "".join(case.kernel_text(name) + "\n" for name, case in cases.items())


def assemble(cases: dict[str, KernelCase], architecture: str) -> tuple[dict[str, KernelCase], bytes]:
    """The cases that ptxas accepts, by the names of their kernels, and their fat binary."""
    try:
        binary = build({"cases.ptx": module_text(cases, architecture)}, "-fatbin", both_isas(architecture))
        return cases, binary.read_bytes()
    except CompileError as error:
        names, first_line = list(cases), header(architecture).count("\n") + 1
        lines = {int(line) for line in re.findall(r"line (\d+); (?:error|fatal)", str(error))}
        kept = [name for line, name in enumerate(names, first_line) if line not in lines]
        if not lines:  # ptxas crashed, so look in each half for the cases that it crashes on
            halves = (names[: len(names) // 2], names[len(names) // 2 :]) if len(names) > 1 else ()
            kept = [name for half in halves for name in assemble({key: cases[key] for key in half}, architecture)[0]]
        if kept == names:
            raise
        return assemble({name: cases[name] for name in kept}, architecture)


def batches(cases: Sequence[KernelCase]) -> Iterator[dict[str, KernelCase]]:
    for start in range(0, len(cases), KERNELS_PER_MODULE):
        yield {f"case{index}": case for index, case in enumerate(cases[start : start + KERNELS_PER_MODULE])}


def run(cases: Sequence[KernelCase]) -> Iterator[Result]:
    architecture = driver.architecture()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assembled = pool.map(lambda batch: assemble(batch, architecture), batches(cases))
        for batch, (accepted, binary) in zip(batches(cases), assembled, strict=True):
            with driver.loaded(binary) as module:
                for name, case in batch.items():
                    try:
                        yield case.launch(module, name) if name in accepted else ILLEGAL
                    except driver.CudaError as error:
                        yield f"error {error.status}"
                        if driver.has_faulted():
                            return
