"""A hash of what each kernel writes.

Each is recorded twice, with and without ptxas's optimisations. One whose builds disagree on the GPU has been
miscompiled, and has no result.
"""

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from conformance import driver
from conformance.compiler import build
from conformance.divergence import programs
from conformance.record import results_of
from conformance.suite import CRASHED, NO_RESULT, Result, Suite

UNITS = (*range(52), 58, 59, 71, 86)  # the last four have states that the others never reach
BUILDS = ((), ("-Xptxas", "-O0"))
HANG_SECONDS = 2


class Case(NamedTuple):
    number: int

    @property
    def name(self) -> str:
        return programs.kernel_name(self.number)

    @property
    def unit(self) -> int:
        return self.number // programs.PROGRAMS_PER_UNIT


def cases() -> Iterator[Case]:
    size = programs.PROGRAMS_PER_UNIT
    return (Case(unit * size + index) for unit in UNITS for index in range(size))


def binary(unit: int, flags: Sequence[str] = ()) -> Path:
    return build({f"{unit}.cu": programs.source(unit)}, *programs.NVCC_FLAGS, *flags, "-fatbin")


def fingerprints(chosen: Sequence[Case], flags: Sequence[str] = (), alarm_seconds: int = 0) -> Iterator[Result]:
    """The alarm, if there is one, ends the process when a kernel hangs."""
    size = 4 * programs.RESULT_WORDS
    for unit, of_unit in groupby(chosen, lambda case: case.unit):
        with driver.loaded(binary(unit, flags).read_bytes()) as module:
            for case in of_unit:
                with driver.on_device(bytes(size)) as (out,):
                    signal.alarm(alarm_seconds)
                    try:
                        driver.launch(module, case.name, 1, programs.THREADS, out, programs.argument(case.number))
                    except driver.CudaError:
                        yield CRASHED
                        return
                    signal.alarm(0)
                    yield programs.fingerprint(np.frombuffer(driver.read(out, size), np.uint32))


def run(chosen: Sequence[Case]) -> Iterator[Result]:
    found = []
    for flags in BUILDS:
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(binary, flags=flags), {case.unit for case in chosen}))
        found.append(results_of(partial(fingerprints, flags=flags, alarm_seconds=HANG_SECONDS), chosen))
    for optimised, plain in zip(*found, strict=True):
        yield optimised if optimised == plain else f"{NO_RESULT}miscompiled: optimised {optimised}, plain {plain}"


SUITE = Suite(cases, run, simulate=lambda chosen, _: fingerprints(chosen))
