"""`warploom debug`: runs a program, and takes commands whenever one of its kernels stops."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from warploom.cli import run
from warploom.errors import InputError

if TYPE_CHECKING:
    from warploom.check.debug.debugger import Debugger


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    where = "stop at FUNCTION, FILE:LINE or FUNCTION+OFFSET, which `block X,Y,Z` and `thread X,Y,Z` may follow"
    add("--break", "-b", dest="breaks", action="append", default=[], metavar="WHERE", help=where)
    add("--faults", action="store_true", help="do not stop at the first kernel, but run on to a fault")
    add("--ex", action="append", default=[], metavar="COMMAND", help="a command to take before reading any")
    run.add_arguments(parser)
    parser.usage = "warploom debug [OPTIONS] [--] PROGRAM [ARGS...]"


def main(arguments: Namespace) -> int:
    if arguments.check:
        raise InputError("--check does not go with debug: find the line with `warploom run --check`, then break there")

    def make_console() -> "Debugger":
        from warploom.check.debug.console import Console

        return Console(arguments.breaks, arguments.ex, stops_at_start=not (arguments.breaks or arguments.faults))

    arguments.quiet = True  # a progress bar would draw over the prompt
    return run.main(arguments, make_console)
