"""Simulates the validation programs, and works out each one's error against the card."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import NamedTuple

from validation.suite import SET_ASIDE, UNSEEN, built, recorded
from warploom.errors import WarploomError
from warploom.gpus.calibration.measuring import Measurement, on_simulator

# Each counter's heading, and the least amount that its error is taken as a share of: the profiler itself causes
# 44,000 L2 sectors and some DRAM traffic in any launch.
COUNTERS = {
    "cycles": ("cycles", 1),
    "warp_instructions": ("instructions", 1),
    "l1_load_sectors": ("L1 sectors", 1),
    "l2_sectors": ("L2 sectors", 500_000),
    "dram_read_bytes": ("DRAM reads", 100_000),
    "dram_write_bytes": ("DRAM writes", 25_000_000),
}
Errors = dict[str, float]  # of one program: each counter's mean absolute error, and "bias", the signed one of cycles


class Setup(NamedTuple):
    gpu: str
    isa: str
    size: str


class Point(NamedTuple):
    """One counter of one launch."""

    program: str
    measured: float
    simulated: float


def simulate(name: str, setup: Setup, overrides: Sequence[str]) -> Measurement:
    run = on_simulator([built(name), setup.size], setup.gpu, overrides, ["--isa", setup.isa, "--threads", "1"])
    if len(run.launches) != (count := len(recorded(setup.gpu)[name, setup.size])):
        raise WarploomError(f"{len(run.launches)} launches where the card had {count}")
    return run


def simulate_all(
    names: Iterable[str], setup: Setup, overrides: Sequence[str], jobs: int
) -> Iterator[tuple[str, Measurement | WarploomError]]:
    def attempt(name: str) -> tuple[str, Measurement | WarploomError]:
        try:
            return name, simulate(name, setup, overrides)
        except WarploomError as error:
            return name, error

    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(attempt, names)


def points_of(name: str, setup: Setup, run: Measurement, counter: str) -> list[Point]:
    pairs = zip(recorded(setup.gpu)[name, setup.size], run.launches, strict=True)
    return [Point(name, float(real[counter]), ours[counter]) for real, ours in pairs]


def errors_of(name: str, setup: Setup, run: Measurement) -> Errors:
    signed = {
        counter: [(ours - real) / max(real, least) for _, real, ours in points_of(name, setup, run, counter)]
        for counter, (_, least) in COUNTERS.items()
    }
    return {"bias": fmean(signed["cycles"])} | {counter: fmean(map(abs, each)) for counter, each in signed.items()}


def groups_of(names: Iterable[str]) -> dict[str, set[str]]:
    """The programs by how much they guided the model. Empty groups are left out."""
    names = set(names)
    groups = {"tuned with": names - SET_ASIDE, "set aside": names & SET_ASIDE, "unseen": names & UNSEEN}
    return {label: members for label, members in groups.items() if members}


def mean_error(errors: dict[str, Errors], names: Iterable[str], counter: str) -> float:
    return fmean(errors[name][counter] for name in names)


def worst_error(errors: dict[str, Errors], names: Iterable[str], counter: str) -> float:
    return max(errors[name][counter] for name in names)
