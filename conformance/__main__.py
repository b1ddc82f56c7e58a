"""Records suites of cases on a real GPU, or replays the recordings in warploom."""

import argparse
import os
import re
import sys
from pathlib import Path

from conformance import recordings
from conformance.record import record
from conformance.suite import load, suite_names


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("suites", nargs="*", metavar="SUITE", help=f"or a part of its name: {' '.join(suite_names())}")
    common.add_argument("--matching", type=pattern, default="", help="only the cases whose names this pattern finds")
    common.add_argument("--every", type=positive, default=1, metavar="N", help="only each Nth case")
    common.add_argument("--outputs", type=Path, help="a folder for whole results, which explain a difference")
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    commands = parser.add_subparsers(required=True)
    recording = commands.add_parser("record", parents=[common], help="on a GPU, with NumPy and nvcc")
    recording.add_argument("--into", type=Path, default=recordings.FOLDER, help="where the recordings go")
    recording.set_defaults(command=record_suites)
    replaying = commands.add_parser("replay", parents=[common], help="with no GPU")
    replaying.add_argument("--isa", choices=("ptx", "sass", "auto"), help="default: each that the suite has")
    replaying.add_argument("--mode", choices=("functional", "timing"), default="functional")
    replaying.add_argument("--gpu", default="h100", help="the GPU to compile for and simulate")
    replaying.set_defaults(command=replay_suites)
    arguments = parser.parse_args()
    if unknown := [word for word in arguments.suites if not suites_called(word)]:
        parser.error(f"there is no suite {unknown[0]}; there are {', '.join(suite_names())}")
    chosen = [name for word in arguments.suites for name in suites_called(word)]
    arguments.suites = list(dict.fromkeys(chosen)) or suite_names()
    return arguments


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def suites_called(word: str) -> list[str]:
    return [name for name in suite_names() if word in (name, *name.split("."))]


def record_suites(arguments: argparse.Namespace) -> str | None:
    if "WARPLOOM_SOCKET" in os.environ and arguments.into.resolve() == recordings.FOLDER.resolve():
        return "the simulator's results must not replace a GPU's; give another folder with --into"
    counts = []
    for name in arguments.suites:
        if case_names := list(filter(arguments.matching.search, load(name).cases))[:: arguments.every]:
            counts.append(record(name, case_names, arguments.into, arguments.outputs))
            print(f"{name}: {counts[-1]} recorded", flush=True)
    return None if any(counts) else "no legal case matches"


def replay_suites(arguments: argparse.Namespace) -> str | None:
    from conformance.replay import recorded_cases, replay  # the machine that records may lack warploom

    reports = []
    for name in arguments.suites:
        cases, isas = recorded_cases(name, arguments.matching)[:: arguments.every], load(name).isas
        if arguments.isa and len(isas) > 1:
            isas = (arguments.isa,)
        for isa in isas if cases else ():
            reports.append(replay(name, cases, isa, mode=arguments.mode, gpu=arguments.gpu, outputs=arguments.outputs))
            print(f"{name}, {isa}: {reports[-1]}", flush=True)
    if failures := sum(len(report.failures) for report in reports):
        return f"{failures} cases fail"
    return None if reports else "no recorded case matches"


if __name__ == "__main__":
    given = parse_arguments()
    if given.outputs:
        given.outputs.mkdir(parents=True, exist_ok=True)
    sys.exit(given.command(given))
