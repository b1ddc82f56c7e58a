"""`warploom diff`: compares the statistics of two runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from warploom.results.comparison import comparison_text
from warploom.results.statistics import Statistics


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=Path, metavar="BEFORE.json", help="a file that --stats wrote")
    add("after", type=Path, metavar="AFTER.json")
    add("--threshold", type=float, default=2, metavar="PERCENT", help="the least change shown (default: 2)")


def main(arguments: Namespace) -> int:
    before, after = Statistics.load(arguments.before), Statistics.load(arguments.after)
    print(comparison_text(before, after, arguments.threshold / 100))
    return 0
