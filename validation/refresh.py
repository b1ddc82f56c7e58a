"""Simulates every program and microbenchmark again, and rewrites the baselines and the docs' figures and plots."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor

from validation.baseline import SETUPS, read_baseline, regressions, write_baseline
from validation.errors import Setup, errors_of, simulate_all
from validation.figures import updated_pages
from validation.microbenchmarks import LIMIT, Misses, figure_errors, is_quick, recording, write_misses
from validation.plots import write_plots
from validation.suite import RECORDINGS, ROOT, recorded_programs
from warploom.errors import WarploomError
from warploom.gpus.calibration.measuring import Measurement


def _runs(setup: Setup, jobs: int) -> dict[str, Measurement]:
    print("simulating", *setup, flush=True)
    runs = {}
    for name, run in simulate_all(recorded_programs(setup.gpu, setup.size), setup, (), jobs):
        if isinstance(run, WarploomError):
            raise SystemExit(f"{name} failed, so nothing was changed: {run}")
        runs[name] = run
    return runs


def _misses(jobs: int) -> Misses:
    print("simulating the microbenchmarks", flush=True)
    batches = sorted({(gpu, key[0], is_quick(*key)) for gpu in RECORDINGS for key in recording(gpu)})
    with ThreadPoolExecutor(jobs) as pool:
        results = pool.map(lambda batch: figure_errors(*batch), batches)
        return {
            (gpu, program, name): error
            for (gpu, program, _), errors in zip(batches, results, strict=True)
            for name, error in errors.items()
            if abs(error) > LIMIT
        }


def main() -> None:
    argparse.ArgumentParser(prog="python -m validation.refresh", description=__doc__).parse_args()
    jobs = len(os.sched_getaffinity(0))
    runs, misses, before = {setup: _runs(setup, jobs) for setup in SETUPS}, _misses(jobs), read_baseline()
    baseline = {setup: {name: errors_of(name, setup, run) for name, run in runs[setup].items()} for setup in SETUPS}
    for setup in SETUPS:
        for regression in regressions(before.get(setup, baseline[setup]), baseline[setup]):
            print(f"{' '.join(setup)}: {regression}")
    write_baseline(baseline)
    write_misses(misses)
    write_plots(ROOT.parent / "docs" / "correlation.svg", {setup: runs[setup] for setup in SETUPS[:2]})
    for page, text in updated_pages().items():
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
