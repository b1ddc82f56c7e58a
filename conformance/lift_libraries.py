"""Counts the kernels of libraries whose every instruction lifts onto a definition, and lists the rest.

`python -m conformance.lift_libraries [--arch sm_90] [--every N] LIBRARY...`
"""

import re
import struct
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import warploom.isa.semantics  # noqa: F401 (registers the definitions)
from warploom.errors import UnsupportedError
from warploom.isa.arch.generations import architecture_of
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.files import read_file
from warploom.isa.binary.image import ImageKind
from warploom.isa.binary.targets import Target
from warploom.isa.forms import bind
from warploom.isa.program.operands import Immediate
from warploom.isa.sass.decoding import FunctionContext
from warploom.isa.sass.disassembly import decode, disassemble_afresh
from warploom.isa.sass.lifter import lift_instruction, lift_module

WITHOUT_SCHEDULE = (1 << 41) - 1
BATCH_INSTRUCTIONS = 500_000


def distinct_instructions(code: bytes | memoryview) -> dict[int, tuple[int, int]]:
    """The two words of each, by its encoding without the scheduling bits."""
    return {(high & WITHOUT_SCHEDULE) << 64 | low: (low, high) for low, high in struct.iter_unpack("<QQ", code)}


class Survey:
    """Libraries repeat their instructions, so each encoding is judged once."""

    def __init__(self, capability: int) -> None:
        self.capability = capability
        self.judged: set[int] = set()
        self.problems: dict[int, str] = {}

    def judge(self, cubins: list[Cubin]) -> None:
        fresh = {}
        for cubin in cubins:
            for symbol in cubin.functions.values():
                for key, words in distinct_instructions(cubin.sections[symbol.section].content).items():
                    if key not in self.judged:
                        fresh[key] = struct.pack("<QQ", *words)
        self.judged.update(fresh)
        code, arch = b"".join(fresh.values()), "sm_90a" if self.capability == 90 else f"sm_{self.capability}"
        for key, machine in zip(fresh, decode(code, disassemble_afresh(code, arch) if code else [], 0), strict=True):
            try:
                lifted = lift_instruction(
                    machine, FunctionContext("a kernel", architecture_of(self.capability), {}), None
                )
                bind(lifted, lambda symbol, use: Immediate(0))
            except UnsupportedError as error:
                self.problems[key] = re.sub(r" in the machine instruction '(@\S+ )?([\w.]+).*", r" in \2", str(error))

    def failures(self, cubin: Cubin) -> dict[str, set[str]]:
        """A kernel is charged with every device function of its cubin."""
        lift_module(cubin.content, "a library")
        found = {
            name: {
                self.problems[key]
                for key in distinct_instructions(cubin.sections[symbol.section].content).keys() & self.problems.keys()
            }
            for name, symbol in cubin.functions.items()
        }
        shared = set().union(*(problems for name, problems in found.items() if name not in cubin.kernel_names))
        return {name: found[name] | shared for name in cubin.kernel_names if found[name] or shared}


def report(survey: Survey, library: Path, every: int) -> None:
    images = [
        image
        for image in read_file(library).images
        if image.kind is ImageKind.CUBIN and image.target.capability == survey.capability
    ][::every]
    kernels, failed, batch = 0, defaultdict(list), []
    for image in images:
        batch.append(Cubin(image.content()))
        if image is images[-1] or sum(len(cubin.content) for cubin in batch) > 16 * BATCH_INSTRUCTIONS:
            survey.judge(batch)
            for cubin in batch:
                kernels += len(cubin.kernel_names)
                for name, problems in survey.failures(cubin).items():
                    failed["; ".join(sorted(problems))].append(name)
            batch = []
    print(f"{library.name}: {kernels - sum(map(len, failed.values())):,} of {kernels:,} kernels lift", flush=True)
    for problem, names in failed.items():
        print(f"  {len(names):,} with {problem}", *(f"    {name}" for name in names), sep="\n")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=Path)
    parser.add_argument("--arch", default="sm_90", help="sm_90 includes sm_90a")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth cubin")
    arguments = parser.parse_args()
    shared_survey = Survey(Target.parse(arguments.arch).capability)
    for path in arguments.libraries:
        report(shared_survey, path, arguments.every)
