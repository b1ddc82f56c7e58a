"""Records validation/programs on this machine's GPU. The rows of programs that are not named stay as they are."""

import argparse
import csv
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from validation.suite import ROOT, SIZES, built, sources
from warploom.errors import WarploomError
from warploom.gpus.calibration.measuring import METRICS, on_hardware


def measure(name: str, program: Path, sizes: Sequence[str]) -> list[list[object]]:
    return [
        [name, size, number, *(round(value) for value in counters.values())]
        for size in sizes
        for number, counters in enumerate(on_hardware([program, size], list(METRICS)).launches)
    ]


def replace_rows(path: Path, name: str, rows: list[list[object]]) -> None:
    lines = path.read_text().splitlines()[1:] if path.exists() else []
    kept = [row for row in csv.reader(lines) if row[0] != name]
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([("program", "size", "launch", *METRICS), *sorted([*kept, *rows], key=lambda row: row[0])])


def main() -> int:
    own = [name for name, source in sources().items() if source.is_relative_to(ROOT)]
    parser = argparse.ArgumentParser(prog="python -m validation.record", description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="default: all of validation/programs")
    parser.add_argument("--out", type=Path, default=ROOT / "h100_counters.csv", metavar="FILE.csv")
    parser.add_argument("--size", choices=SIZES, help="default: both")
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(sources()):
        parser.error(f"there is no program {min(unknown)}")
    names, failures = arguments.programs or own, 0
    with ThreadPoolExecutor(cpu_count()) as pool:
        for name, program in zip(names, pool.map(built, names), strict=True):
            try:
                replace_rows(arguments.out, name, measure(name, program, [arguments.size] if arguments.size else SIZES))
                print(f"{name}: recorded", flush=True)
            except WarploomError as error:
                print(f"{name}: {error}", flush=True)
                failures += 1
    return 1 if failures else 0


raise SystemExit(main())
