"""What is kept of a case's answers, and when two of them agree."""

import hashlib
import signal
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from conformance.driver import call
from conformance.libraries.client import Case, Cases
from conformance.libraries.differences import known_miss
from conformance.suite import CRASHED, Result, Simulation, Suite

FAILED_LAUNCHES = {13, 901}  # after these, a library's own runtime holds an error that spoils its next call
PROJECTIONS = 3
CASE_SECONDS = 20


def answers_of(case: Case) -> list[Any]:
    try:
        return [_summary(answer, case.tolerance) for answer in case.run()]
    except RuntimeError as error:
        return [str(error)]


def _summary(answer: Any, tolerance: float) -> Any:
    """An array is kept as a hash or, where rounding may differ, as its norm and a few projections."""
    if not isinstance(answer, np.ndarray):
        return answer
    parts = np.concatenate([answer.real.ravel(), answer.imag.ravel()]).astype("f8")
    if not tolerance:  # a zero's sign is lost, and a NaN's bits
        return hashlib.sha256(np.where(np.isnan(parts), np.nan, parts + 0).tobytes()).hexdigest()[:8]
    # Integers are the same on every host, which the results of NumPy's vector functions are not.
    weights = np.random.RandomState(0).randint(-1024, 1025, (PROJECTIONS, len(parts))) / 1024
    finite = np.nan_to_num(parts, nan=7, posinf=7, neginf=7)
    return [float(np.linalg.norm(finite)), *(weights @ finite).tolist()]


def _answers_agree(found: Any, recorded: Any, tolerance: float) -> bool:
    if isinstance(found, list) and isinstance(recorded, list):
        return bool(np.allclose(found, recorded, rtol=0, atol=tolerance * recorded[0]))
    return bool(found == recorded)


def agrees(case: Case, found: Result, recorded: Result) -> bool:
    return all(_answers_agree(ours, theirs, case.tolerance) for ours, theirs in zip_longest(found, recorded))


def run(cases: Sequence[Case]) -> Iterator[Result]:
    """NVIDIA's libraries hang, crash or fault on some wrong calls. The alarm ends a process that hangs."""
    for case in cases:
        signal.alarm(CASE_SECONDS)
        answers = answers_of(case)
        faulted = call("cudaDeviceSynchronize")
        yield CRASHED if faulted else answers
        if faulted or FAILED_LAUNCHES.intersection(each for each in answers if isinstance(each, int)):
            return


def simulate(cases: Sequence[Case], _: Simulation) -> Iterator[Result]:
    """With no alarm, since a simulated case may be slow."""
    return map(answers_of, cases)


def suite_of(cases: Callable[[], Cases]) -> Suite:
    return Suite(cases, run, simulate, agrees, known_miss)
