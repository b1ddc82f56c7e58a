"""`python -m conformance.tensor.replay [FAMILY...]` runs the recorded cases in warploom, and lists differences."""

import argparse
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from conformance.recordings import fingerprint
from conformance.replay import ISAS, REGISTERS
from conformance.tensor import recordings
from conformance.tensor.case import Case, module_text
from warploom.compiler.linking.loader import LoadedModule
from warploom.device.images.tensor_maps import TensorDescription, encode_tensor_map
from warploom.engine.functional.simulator import FunctionalSimulator
from warploom.engine.launch import Launch
from warploom.engine.services import DeviceServices
from warploom.errors import KernelFault, WarploomError
from warploom.gpus import load_gpu
from warploom.isa.binary.assembler import assemble
from warploom.isa.binary.targets import Target
from warploom.isa.program.module import Module
from warploom.isa.ptx.parser import parse_module
from warploom.isa.sass.lifter import lift_module
from warploom.isa.state.tensor_map import MAP_BYTES
from warploom.memory.arena import DeviceMemory


def module_of(cases: Sequence[Case], isa: str, target: str = "sm_90a") -> Module:
    text = module_text(cases).replace("sm_90a", target)
    if isa == "ptx":
        return parse_module(text, "cases.ptx")
    return lift_module(assemble(text.encode(), Target.parse(target), "cases.ptx"), "cases.cubin")


def simulate(cases: Sequence[Case], isa: str, simulator=None, target="sm_90a") -> Iterator[bytes | WarploomError]:
    """Each case's results, or why there are none."""
    memory, simulator = DeviceMemory(), simulator or FunctionalSimulator(load_gpu("h100", ()), 1)
    loaded = LoadedModule(module_of(cases, isa, target), memory)
    for index, case in enumerate(cases):
        given, size = case.inputs(), case.trials * case.result_bytes
        inputs, results, map_address = buffers = [memory.allocate(each) for each in (len(given), size, MAP_BYTES)]
        memory.view(inputs, len(given))[:] = given
        if case.tensor_map:
            encoded = encode_tensor_map(TensorDescription(*case.tensor_map), case.tensor_address(inputs, results))
            memory.view(map_address, MAP_BYTES)[:] = encoded
        shape, parameters = ((case.trials, 1, 1), (case.threads, 1, 1)), struct.pack("3Q", *buffers)
        try:
            simulator.run(Launch(loaded.kernel(f"case{index}"), *shape, parameters, DeviceServices(memory), REGISTERS))
            yield bytes(memory.view(results, size))
        except WarploomError as error:
            yield error
        for buffer in buffers:
            memory.free(buffer)
    loaded.unload()


def first_difference(case: Case, expected: bytes, results: bytes) -> str:
    wanted, got = (np.frombuffer(each, "<u4").reshape(case.trials, -1) for each in (expected, results))
    at, *_ = differing = [tuple(trial_and_word) for trial_and_word in np.argwhere(wanted != got).tolist()]
    return f"{len(differing)} words differ; at {at}, {got[at]:#x} instead of {wanted[at]:#x}"


def differences(family: str, cases: Sequence[Case], isa: str, outputs: Path | None = None, **how) -> Iterator[str]:
    """A line for each case that does not give what was recorded. `outputs` has the GPU's full results, if kept."""
    recorded = recordings.read(family)
    for case, results in zip(cases, simulate(cases, isa, **how), strict=True):
        wanted = recorded[case.name]
        if isinstance(results, WarploomError):
            if not isinstance(results, KernelFault) or wanted != f"{recordings.FAULT}{results.kind:d}":
                yield f"{case.name}: {results}"
        elif wanted.startswith(recordings.FAULT):
            yield f"{case.name}: does not fault"
        elif fingerprint(results) != wanted:
            expected = outputs and np.load(outputs / f"{family}.npz")[wanted].tobytes()
            yield f"{case.name}: {first_difference(case, expected, results) if expected else 'differs'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=recordings.FAMILIES)
    parser.add_argument("--isa", choices=ISAS, default="ptx")
    parser.add_argument("--matching", type=re.compile, default="", help="only the cases that this pattern finds")
    parser.add_argument("--outputs", type=Path, help="the folder that `conformance.tensor.record --outputs` filled")
    options, failed, replayed = parser.parse_args(), False, 0
    for family in options.families:
        cases = [case for case in recordings.cases(family) if options.matching.search(case.name)]
        lines = list(differences(family, cases, options.isa, options.outputs)) if cases else []
        print(*lines, f"{family}: {len(lines)} of {len(cases)} cases differ", sep="\n", flush=True)
        failed, replayed = failed or bool(lines), replayed + len(cases)
    return failed or not replayed


if __name__ == "__main__":
    raise SystemExit(main())
