"""Runs a suite's cases on whichever GPU the process finds. It needs NumPy and nvcc, but not warploom."""

import json
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from conformance import driver, recordings
from conformance.compiler import nvcc_version
from conformance.recordings import Recording, fingerprint
from conformance.suite import CRASHED, ILLEGAL, Case, Result, Simulation, load

Run = Callable[[Sequence[Case]], Iterator[Result]]


def results_of(run: Run, cases: Sequence[Case], outputs: Path | None = None) -> list[Result]:
    """Runs the cases in a child process, and in a new one whenever a case has crashed it or spoiled its GPU.

    Bytes come back as their hash, and are saved whole under that name if there is a folder for `outputs`.
    """

    def send_results(remaining: Sequence[Case], sender: Connection) -> None:
        for result in run(remaining):
            if isinstance(result, bytes) and outputs:
                (outputs / fingerprint(result)).write_bytes(result)
            sender.send(fingerprint(result) if isinstance(result, bytes) else result)

    results: list[Result] = []
    while remaining := cases[len(results) :]:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=send_results, args=(remaining, sender))
        child.start()
        sender.close()
        try:
            while True:
                results.append(receiver.recv())
        except EOFError:
            child.join()
        if child.exitcode < 0 and len(results) < len(cases):
            results.append(CRASHED)
        if child.exitcode > 0 or len(cases) - len(results) == len(remaining):
            raise RuntimeError(f"the suite failed after {len(results)} of {len(cases)} cases")
    return results


def record(name: str, case_names: list[str], folder: Path, outputs: Path | None = None) -> int:
    """Adds these cases to the suite's recording in `folder`, which keeps its others. Returns how many are legal."""
    suite, before = load(name), recordings.read(name, folder)
    (gpu,) = results_of(lambda _: iter([driver.gpu_name()]), [None])  # a process that has used CUDA cannot fork
    cases = [suite.cases[each] for each in case_names]
    found = dict(zip(case_names, results_of(suite.run, cases, outputs), strict=True))
    merged = before.results | found
    results = {case: merged[case] for case in suite.cases if merged.get(case, ILLEGAL) != ILLEGAL}
    earlier = before.recorded_on if results.keys() - found.keys() else []
    recorded_on = list(dict.fromkeys([*earlier, f"{gpu}, nvcc {nvcc_version()}"]))
    recordings.write(name, Recording(recorded_on, results), folder)
    return len(results.keys() & found.keys())


def simulate(name: str, case_names: list[str], simulation: list[str], results: str, outputs: str | None) -> None:
    """The part of a replay that runs under `warploom run`. It leaves the cases' results in a file."""
    suite = load(name)

    def run(cases: Sequence[Case]) -> Iterator[Result]:
        return suite.simulate(cases, Simulation(*simulation)) if suite.simulate else suite.run(cases)

    found = results_of(run, [suite.cases[each] for each in case_names], outputs and Path(outputs))
    Path(results).write_text(json.dumps(found))


if __name__ == "__main__":  # replay.py starts this, and sends it the arguments
    if sys.argv[1:] != ["--for-replay"]:
        sys.exit("to record, run `python -m conformance record`")
    simulate(**json.load(sys.stdin))
