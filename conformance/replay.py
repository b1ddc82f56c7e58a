"""`python -m conformance.replay [FAMILY...]` runs the recorded forms in warploom, and lists those that differ."""

import argparse
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from conformance import recordings
from conformance.forms import Form
from conformance.kernels import (
    ARCH,
    BLOCK_THREADS,
    SCRATCH_BYTES_PER_THREAD,
    assemble,
    input_bytes,
    inputs_of,
    module_text,
    result_columns,
)
from warploom.compiler.linking.loader import LoadedModule
from warploom.engine.functional.simulator import FunctionalSimulator
from warploom.engine.launch import Launch
from warploom.engine.services import DeviceServices
from warploom.errors import WarploomError
from warploom.gpus import load_gpu
from warploom.isa.program.module import Module
from warploom.isa.ptx.parser import parse_module
from warploom.isa.sass.lifter import lift_module
from warploom.memory.arena import DeviceMemory
from warploom.support.toolkit import tool_path

ISAS = ("ptx", "sass")
FORMS_PER_MODULE = 200
REGISTERS = 64  # only occupancy depends on it


def module_of(forms: Sequence[Form], isa: str, arch: str) -> tuple[Sequence[Form], Module]:
    """An older architecture lacks some forms, and those are left out."""
    if isa == "ptx":
        return forms, parse_module(module_text(forms), "forms.ptx")
    accepted, cubin = assemble(forms, tool_path("ptxas"), arch)
    if arch == ARCH and (refused := set(forms) - set(accepted)):
        raise RuntimeError(f"ptxas no longer accepts {refused.pop().text}")
    return accepted, lift_module(cubin, "forms.cubin")


def simulate(forms: Sequence[Form], isa: str, arch: str = ARCH) -> Iterator[tuple[Form, bytes | WarploomError]]:
    """Each form's results, or why there are none."""
    memory, simulator = DeviceMemory(), FunctionalSimulator(load_gpu("h100", ()), 1)
    services = DeviceServices(memory)
    for start in range(0, len(forms), FORMS_PER_MODULE):
        batch, code = module_of(forms[start : start + FORMS_PER_MODULE], isa, arch)
        module = LoadedModule(code, memory)
        for index, form in enumerate(batch):
            given = input_bytes(form) or b"\0"
            sizes = (len(given), form.result_bytes, form.cases * SCRATCH_BYTES_PER_THREAD)
            inputs, results, _ = buffers = [memory.allocate(size) for size in sizes]
            memory.view(inputs, len(given))[:] = given
            shape = (form.cases // BLOCK_THREADS, 1, 1), (BLOCK_THREADS, 1, 1)
            try:
                kernel = module.kernel(f"form{index}")
                simulator.run(Launch(kernel, *shape, struct.pack("3Q", *buffers), services, REGISTERS))
                yield form, bytes(memory.view(results, form.result_bytes))
            except WarploomError as error:
                yield form, error
            for buffer in buffers:
                memory.free(buffer)
        module.unload()


def first_difference(form: Form, expected: bytes, results: bytes) -> str:
    columns = inputs_of(form), result_columns(form, expected), result_columns(form, results)
    differing = np.flatnonzero((np.array(columns[1]) != np.array(columns[2])).any(axis=0))
    given, wanted, got = (" ".join(f"{column[differing[0]]:#x}" for column in group) for group in columns)
    return f"{len(differing)} cases differ; case {differing[0]}, {given}, gives {got} instead of {wanted}"


def differences(recorded: dict[Form, str], isa: str, outputs: Path | None = None, arch: str = ARCH) -> Iterator[str]:
    """A line for each form that does not give what was recorded. `outputs` is the GPU's full results, if kept."""
    for form, results in simulate(list(recorded), isa, arch):
        if isinstance(results, WarploomError):
            yield f"{form.text}: {results}"
        elif recordings.fingerprint(results) != recorded[form]:
            expected = outputs and np.load(outputs)[recorded[form]].tobytes()
            yield f"{form.text}: {first_difference(form, expected, results) if expected else 'differs'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=recordings.FAMILIES)
    parser.add_argument("--isa", choices=ISAS, default="ptx")
    parser.add_argument("--arch", default=ARCH, help="what to assemble for, with --isa sass")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth form")
    parser.add_argument("--matching", type=re.compile, default="", help="only the forms that this pattern finds")
    parser.add_argument("--outputs", type=Path, help="the folder that `conformance.record --outputs` filled")
    options = parser.parse_args()
    if unknown := set(options.families) - set(recordings.FAMILIES):
        parser.error(f"there is no family {unknown.pop()}; there are {', '.join(recordings.FAMILIES)}")
    failed, replayed = False, 0
    for family in options.families:
        recorded = dict(list(recordings.read(family, options.matching).items())[:: options.every])
        outputs = options.outputs and options.outputs / f"{family}.npz"
        lines = list(differences(recorded, options.isa, outputs, options.arch))
        print(*lines, f"{family}: {len(lines)} of {len(recorded)} forms differ", sep="\n", flush=True)
        failed, replayed = failed or bool(lines), replayed + len(recorded)
    return failed or not replayed


if __name__ == "__main__":
    raise SystemExit(main())
