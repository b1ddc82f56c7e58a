"""Prints each program's error against a real GPU, and fails if the mean or the worst is above the baseline's."""

import argparse
import os
from pathlib import Path

from validation.baseline import read_baseline, regressions
from validation.compare import save_runs
from validation.errors import COUNTERS, Errors, Setup, errors_of, groups_of, mean_error, simulate_all, worst_error
from validation.plots import write_plots
from validation.suite import QUICK, RECORDINGS, SET_ASIDE, SIZES, recorded_programs
from warploom.errors import WarploomError
from warploom.gpus.calibration.measuring import Measurement


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="default: those used for tuning")
    parser.add_argument("--all", action="store_true", help="report on the programs that are set aside too")
    parser.add_argument("--quick", action="store_true", help="report on the programs that `make test` runs")
    parser.add_argument("--gpu", choices=RECORDINGS, default="h100", help="the H200 has some programs, at medium")
    parser.add_argument("--size", choices=SIZES, help="default: both")
    parser.add_argument("--isa", choices=("sass", "ptx"), default="sass")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="programs at once; default: one a core")
    parser.add_argument("--plots", type=Path, metavar="FILE.svg", help="draw simulated against measured counts")
    parser.add_argument("--save", type=Path, metavar="FILE.json", help="for `python -m validation.compare`")
    arguments = parser.parse_args()
    known = recorded_programs(arguments.gpu, arguments.size or SIZES[0])
    if unknown := set(arguments.programs) - set(known):
        parser.error(f"there is no recording of a program {min(unknown)}")
    if not known:
        parser.error(f"the {arguments.gpu} has no recording at that size; try --size medium")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    for path in (arguments.plots, arguments.save):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    wanted = set(known) if arguments.all else QUICK if arguments.quick else set(known) - SET_ASIDE
    arguments.programs = arguments.programs or [name for name in known if name in wanted]
    return arguments


def print_row(label: str, errors: list[float], bias: str = "") -> None:
    print(f"{label:24}{bias:>8}" + "".join(f"{error:14.1%}" for error in errors), flush=True)


def report(setup: Setup, arguments: argparse.Namespace, runs: dict[str, Measurement]) -> list[str]:
    """Prints one table, and fills in `runs`. Returns what is wrong."""
    print(f"\n{setup.size:24}{'bias':>8}" + "".join(f"{heading:>14}" for heading, _ in COUNTERS.values()))
    errors: dict[str, Errors] = {}
    problems = []
    for name, run in simulate_all(arguments.programs, setup, arguments.set, arguments.jobs):
        if isinstance(run, WarploomError):
            problems.append(f"{name} failed: {run}")
            continue
        runs[name], errors[name] = run, errors_of(name, setup, run)
        bias, *row = errors[name].values()
        print_row(name + "*" * (name in SET_ASIDE), row, f"{bias:+.1%}")
    for label, names in groups_of(errors).items():
        title = f"mean of {len(names)} {label}" + "*" * (label == "set aside")
        print_row(title, [mean_error(errors, names, counter) for counter in COUNTERS])
    if errors:
        print_row("worst", [worst_error(errors, errors, counter) for counter in COUNTERS])
    if arguments.set or setup not in (baseline := read_baseline()):
        print("There is no baseline for these options.")
        return problems
    return [*problems, *regressions(baseline[setup], errors)]


def main() -> int:
    arguments = parse_arguments()
    sizes = [arguments.size] if arguments.size else SIZES
    runs: dict[Setup, dict[str, Measurement]] = {Setup(arguments.gpu, arguments.isa, size): {} for size in sizes}
    problems = [f"at {setup.size}, {each}" for setup in runs for each in report(setup, arguments, runs[setup])]
    if arguments.plots:
        write_plots(arguments.plots, runs)
    if arguments.save:
        save_runs(arguments.save, runs)
    for problem in problems:
        print(f"FAILED: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    raise SystemExit(main())
