"""What is kept of a case's answers, and how they are collected on a GPU."""

import hashlib
import json
import lzma
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from conformance.libraries.client import Case, call

RECORDING = Path(__file__).with_name("recording.json.xz")
CRASHED = ["the program or a kernel crashed"]
FAILED_LAUNCHES = {13, 901}  # after these, a library's own runtime holds an error that spoils its next call
PROJECTIONS = 3
WORKERS = 6
CASE_SECONDS = 20
_cases: list[Case] = []  # which the workers inherit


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


def agree(found: Any, recorded: Any, tolerance: float) -> bool:
    if isinstance(found, list) and isinstance(recorded, list):
        return bool(np.allclose(found, recorded, rtol=0, atol=tolerance * recorded[0]))
    return bool(found == recorded)


def recorded() -> dict[str, list[Any]]:
    return dict(json.loads(lzma.decompress(RECORDING.read_bytes())))


def record(cases: list[Case], path: Path) -> None:
    _cases[:] = cases
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("fork")) as pool:
        found = {name: answers for share in pool.map(_record_share, range(WORKERS)) for name, answers in share.items()}
    path.write_bytes(lzma.compress(json.dumps(found, sort_keys=True).encode()))


def _record_share(worker: int) -> dict[str, list[Any]]:
    """NVIDIA's libraries crash on some wrong calls. A new process then takes the remaining cases."""
    cases, found = _cases[worker::WORKERS], list[list[Any]]()
    while len(found) < len(cases):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_send_answers, args=(cases[len(found) :], sender))
        child.start()
        sender.close()
        try:
            while True:
                found.append(receiver.recv())
        except EOFError:
            child.join()
            found += [CRASHED] * bool(child.exitcode)
    return {case.name: answers for case, answers in zip(cases, found, strict=True)}


def _send_answers(cases: list[Case], sender: Connection) -> None:
    for case in cases:
        signal.alarm(CASE_SECONDS)
        answers = answers_of(case)
        if call("cudaDeviceSynchronize"):
            os._exit(1)
        sender.send(answers)
        if FAILED_LAUNCHES.intersection(each for each in answers if isinstance(each, int)):
            return
