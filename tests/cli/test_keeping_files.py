"""No command loses a file of the user's."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import warploom
from tests.support.programs import WARPLOOM, compile_cuda

RELEASED = Path(__file__).parents[1] / "released"
OUTPUTS = "stats", "report", "trace", "gpgpusim-stats"
RUN = "warploom run --mode functional --threads 1"


@pytest.fixture
def folder(tmp_path):
    for name in "program.ptxplus", "square.checkpoint", "memory_first.py":
        shutil.copyfile(RELEASED / name, tmp_path / name)
    shutil.copy(compile_cuda(RELEASED / "program.cu"), tmp_path / "app")
    texts = {
        "a.cu": '#include "a.inc"\nint main() {}\n',
        "a.inc": "// a header\n",
        "base.toml": "sm.count = 4\n",
        "gpu.toml": 'extends = "base.toml"\n',
        "known.txt": "# none\n",
        "kernelslist.g": "kernel-1.traceg\n",
        **dict.fromkeys(["data", "log", "kernel-1.traceg", *OUTPUTS], "old\n"),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def shell(line, folder, **how):
    script = f'warploom() {{ {shlex.join(WARPLOOM)} "$@"; }}; {line}'
    return subprocess.run(["sh", "-c", script], cwd=folder, text=True, **(how or {"capture_output": True}))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "warploom run --stats app ./app",
        "PATH=$PWD:$PATH warploom run --stats ./app app",
        "warploom run --report a.inc a.cu",
        "warploom run --trace data ./app --input=data",
        "warploom run --stats data ./app < data",
        "warploom run --stats data sh -c './app <data'",
        "warploom run --stats data ./app -i./data",
        "warploom run --gpu gpu.toml --stats base.toml ./app",
        "warploom run --set sm.scheduler=memory_first.py --stats memory_first.py ./app",
        "warploom run --replace program.ptxplus --gpgpusim-stats program.ptxplus ./app",
        "warploom debug --suppressions known.txt --stats known.txt ./app",
        "warploom replay square.checkpoint --stats square.checkpoint",
        "warploom replay kernelslist.g --stats kernel-1.traceg",
        "warploom convert app -o app --force",
        "warploom calibrate --from gpu.toml -o gpu.toml",
    ],
)
def test_an_output_may_not_be_an_input(folder, line):
    before = contents(folder)
    done = shell(line, folder)
    assert (done.returncode, done.stdout) == (1, "") and "it is also an input" in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("start", [b"\x7fELF", b"!<arch>\n", b"#!/bin/sh\n", None])
def test_an_output_may_not_hold_code_that_the_program_might_load(folder, start):
    if start:
        (folder / "data").write_bytes(start)
    before = contents(folder)
    done = shell(f"warploom run --report {'data' if start else 'a.cu'} ./app", folder)
    assert done.returncode == 1 and "it holds code" in done.stderr and contents(folder) == before


@pytest.mark.parametrize(
    "line", [f"{RUN} --stats new/ ./app", f"{RUN} --trace log/. ./app", "warploom convert app -o new/"]
)
def test_an_output_that_is_written_as_a_folder_is_refused(folder, line):
    before, done = contents(folder), shell(line, folder)
    assert done.returncode == 1 and "it is a folder" in done.stderr and contents(folder) == before


def test_an_output_may_not_have_a_checkpoints_name(folder):
    done = shell(f"{RUN} --checkpoint 0 --stats 0-square.checkpoint ./app", folder)
    assert done.returncode == 1 and "a checkpoint might overwrite 0-square.checkpoint" in done.stderr


def test_the_python_api_keeps_inputs_and_modes_too(folder):
    with pytest.raises(warploom.RunError, match="it is also an input"):
        warploom.run(folder / "app", folder / "data", stats=folder / "data")
    (folder / "stats").chmod(0o600)
    run = warploom.run(folder / "app", stats=folder / "stats", mode="functional", threads=1)
    assert warploom.Statistics.load(folder / "stats") == run.statistics
    assert (folder / "stats").stat().st_mode & 0o777 == 0o600 and (folder / "data").read_text() == "old\n"


@pytest.mark.parametrize("program", ["false", "sh -c 'kill $$'", "./missing"])
def test_a_run_that_fails_before_any_launch_leaves_old_results(folder, program):
    before = contents(folder)
    done = shell(f"{RUN} {' '.join(f'--{name} {name}' for name in OUTPUTS)} {program}", folder)
    assert done.returncode and contents(folder) == before
    assert program == "./missing" or "no launch ended, so stats is left as it was" in done.stderr


@pytest.mark.parametrize("name", ["/dev/stdout", "log"])
def test_statistics_on_standard_output_follow_what_the_log_holds(folder, name):
    shell(f"{{ {RUN} --stats {name} ./app; echo after; }} >> log", folder)
    old, printed, *statistics, after = (folder / "log").read_text().splitlines()
    assert (old, printed, after) == ("old", "3969", "after")
    assert len(json.loads("".join(statistics))["kernels"]) == 1


@pytest.mark.parametrize("redirection", ["", "2>&-", "2>/dev/full", "<&- >&- 2>&-"])
def test_a_broken_or_closed_stream_costs_no_results(folder, redirection):
    reading, broken = os.pipe()
    os.close(reading)
    line = f"{RUN} --checkpoint 0 --stats stats ./app {redirection}"  # saving a checkpoint prints a notice in mid-run
    done = shell(line, folder, stdout=subprocess.PIPE, stderr=broken)
    os.close(broken)
    statistics = warploom.Statistics.load(folder / "stats")
    assert (done.returncode, statistics.complete, len(statistics.kernels)) == (0, True, 1)
    assert done.stdout == ("" if " >&-" in redirection else "3969\n")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_result_that_cannot_be_printed_is_an_error(redirection):
    done = shell(f"warploom diff statistics.json statistics.json {redirection}", RELEASED)
    assert done.returncode == 1 and done.stderr.startswith("warploom: cannot write to standard output")
    assert done.stderr.count("\n") == 1


def test_an_output_that_cannot_be_written_fails_the_run_and_costs_no_other(folder):
    (checkpoint := folder / "0-square.checkpoint").write_text("old\n")
    checkpoint.chmod(0o444)
    done = shell(f"{RUN} --trace /dev/full --stats stats ./app", folder)
    assert done.returncode == 125 and "/dev/full: No space left on device" in done.stderr
    assert len(warploom.Statistics.load(folder / "stats").kernels) == 1
    done = shell(f"{RUN} --checkpoint 0 ./app", folder)
    assert done.returncode == 125 and "it is read-only" in done.stderr and checkpoint.read_text() == "old\n"
