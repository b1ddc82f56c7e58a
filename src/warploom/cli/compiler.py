"""Compiles the .cu file that `warploom run` was given."""

from pathlib import Path

from warploom.cli.output import Output
from warploom.host.nvcc.build import program_build
from warploom.host.shim.reports import Progress
from warploom.support.files import refuse_overwriting


def compile_program(source: Path, capability: int, output: Output) -> Path:
    def show_progress() -> None:
        output.show(Progress(f"compiling {source.name}", None))
        output.tick()

    with program_build(source, capability, while_waiting=show_progress) as build:
        refuse_overwriting([each.file for each in output.destinations], build.inputs.files)
        executable = build.executable()
    output.show(Progress("", None))
    return executable
