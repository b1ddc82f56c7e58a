"""Runs one point, on a worker."""

import json
import shlex
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any, NamedTuple

from warploom.python_api.commands import measure
from warploom.python_api.sweep.provenance import content_key, input_files, simulator_identity, stamp

_KEPT_CHARACTERS = 4000


class Point(NamedTuple):
    key: str  # changes with the simulator, the program, its arguments and environment, and the simulated GPU
    program: str
    settings: dict[str, Any]  # its value on each axis, the GPU included
    command: list[str]  # what follows `warploom run`
    files: tuple[Path, ...]  # those that it is known to read, which may name others
    words: tuple[str, ...]  # the program's arguments

    @property
    def labels(self) -> dict[str, str]:
        return {"program": self.program, "arguments": shlex.join(self.words)}

    def input_files(self, folder: Path) -> dict[str, Path]:
        """The files that the point may read, by their names from the folder that its program runs in."""
        paths = sorted(input_files(self.files, self.words, folder))
        return {str(path.relative_to(folder) if path.is_relative_to(folder) else path): path for path in paths}


def run_point(
    point: Point, folder: Path, timeout_seconds: float | None, simulator: dict[str, str], likely_inputs: set[str]
) -> dict[str, Any]:
    """The result's `failure` is None if the program succeeded, and then its `statistics` are what --stats writes.

    A file that changes meanwhile is taken for an output of the program, and also for an input if in `likely_inputs`.
    """
    before = {name: (stamp(path), content_key(path)) for name, path in point.input_files(folder).items()}
    words = ["--quiet", "--threads=1", *point.command]
    try:
        done, run = measure("run", words, cwd=folder, input="", timeout=timeout_seconds)
    except TimeoutExpired:
        return {"failure": f"it ran for more than {timeout_seconds} seconds"}
    output = {"stdout": done.stdout[-_KEPT_CHARACTERS:], "stderr": done.stderr[-_KEPT_CHARACTERS:]}
    if done.returncode or not run:
        last_words = " ".join((done.stderr or done.stdout).splitlines()[-4:])[-400:]
        return {"failure": f"exit status {done.returncode}: {last_words}", **output}
    if simulator_identity() != simulator:
        return {"failure": "the worker's warploom differs from the one that began the sweep", **output}
    after = point.input_files(folder)
    changed = [name for name, path in after.items() if name not in before or before[name][0] != stamp(path)]
    outputs = [name for name in changed if after[name] not in point.files]
    inputs = {name: key for name, (_, key) in before.items() if name in likely_inputs or name not in outputs}
    for name in inputs.keys() & changed:
        if inputs[name] != content_key(after[name]):
            inputs[name] = "changed while the point ran"  # matches no file, so the next sweep runs the point again
    return {"failure": None, "inputs": inputs, "outputs": outputs, "statistics": json.loads(run.text()), **output}
