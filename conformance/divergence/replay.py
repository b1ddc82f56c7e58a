"""`python -m conformance.divergence.replay` runs the recorded programs, and prints those that differ from the H100."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import warploom
from conformance.divergence import programs

RECORDING = Path(__file__).parents[1] / "recordings" / "random_programs" / "divergence.txt"
TOLERANCE = 0.01


class Answer(NamedTuple):
    fingerprint: str
    warp_instructions: int
    thread_instructions: int


def recorded() -> dict[int, Answer]:
    rows = (line.split() for line in RECORDING.read_text().splitlines() if not line.startswith("#"))
    return {int(number): Answer(results, int(warps), int(threads)) for number, results, warps, threads in rows}


def answers(binary: Path | None, unit: int, isa: str, mode: str) -> Iterator[tuple[int, Answer]]:
    """Runs the recorded programs of one unit, from a binary of it if there is one."""
    with warploom.Simulator("h100", mode=mode, isa=isa, threads=1) as gpu:
        code = gpu.load(binary) if binary else gpu.compile(programs.source(unit), programs.NVCC_FLAGS)
        for number in (each for each in recorded() if each // programs.PROGRAMS_PER_UNIT == unit):
            out = np.zeros(programs.RESULT_WORDS, np.uint32)
            kernel = code.kernel(programs.kernel_name(number))
            launch = gpu.launch(kernel, 1, programs.THREADS, out, np.uint32(programs.argument(number)))
            yield number, Answer(programs.fingerprint(out), launch.warp_instructions, launch.thread_instructions)


def agrees(number: int, ours: Answer, theirs: Answer, isa: str) -> bool:
    """The H100's instruction counts are of machine code, and follow its timing where lanes spin."""
    close = np.allclose(ours[1:], theirs[1:], rtol=TOLERANCE, atol=0)
    return ours.fingerprint == theirs.fingerprint and (close or isa == "ptx" or programs.spins(number))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", choices=("sass", "ptx"), default="sass")
    parser.add_argument("--mode", choices=("functional", "timing"), default="functional")
    parser.add_argument("--binaries", type=Path, help="the folder that `record` left, in place of compiling")
    given, card = parser.parse_args(), recorded()
    agreeing = exact = 0
    for unit in sorted({number // programs.PROGRAMS_PER_UNIT for number in card}):
        binary = given.binaries and given.binaries / f"{unit}.optimised.fatbin"
        for number, ours in answers(binary, unit, given.isa, given.mode):
            exact += ours == card[number]
            if agrees(number, ours, card[number], given.isa):
                agreeing += 1
            else:
                print(f"program {number}: {ours}, but the H100 gave {card[number]}", flush=True)
    print(f"{agreeing} of {len(card)} programs agree with the H100; {exact} have exactly its counts")
    return agreeing != len(card)


if __name__ == "__main__":
    sys.exit(main())
