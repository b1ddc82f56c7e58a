"""The committed error of each program, which a change to the model must not make worse."""

import csv
from collections import defaultdict
from collections.abc import Iterator

from validation.errors import COUNTERS, Errors, Setup, groups_of, mean_error, worst_error
from validation.suite import ROOT

PATH = ROOT / "baseline.csv"
SETUPS = (
    Setup("h100", "sass", "small"),
    Setup("h100", "sass", "medium"),
    Setup("h100", "ptx", "small"),
    Setup("h200", "sass", "medium"),
)
TOLERANCE = 0.0005  # half of the last digit that the docs print
_ERRORS = ("bias", *COUNTERS)

Baseline = dict[Setup, dict[str, Errors]]


def read_baseline() -> Baseline:
    baseline: Baseline = defaultdict(dict)
    for row in csv.DictReader(PATH.read_text().splitlines()):
        baseline[Setup(row["gpu"], row["isa"], row["size"])][row["program"]] = {key: float(row[key]) for key in _ERRORS}
    return dict(baseline)


def write_baseline(baseline: Baseline) -> None:
    with open(PATH, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow((*Setup._fields, "program", *_ERRORS))
        for setup, programs in baseline.items():
            writer.writerows(
                (*setup, name, *(f"{each[key]:.6f}" for key in _ERRORS)) for name, each in programs.items()
            )


def regressions(before: dict[str, Errors], now: dict[str, Errors]) -> Iterator[str]:
    """Each mean or worst error that has grown, over the programs of `now`."""
    for name in sorted(now.keys() - before.keys()):
        yield f"{name} has no baseline"
    for label, names in groups_of(now.keys() & before.keys()).items():
        for counter, (heading, _) in COUNTERS.items():
            for kind, measure in (("mean", mean_error), ("worst", worst_error)):
                old, new = measure(before, names, counter), measure(now, names, counter)
                if new > old + TOLERANCE:
                    yield f"the {kind} error in {heading} of {len(names)} {label} rose from {old:.2%} to {new:.2%}"
