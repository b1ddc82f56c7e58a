"""The tutorial and the API's examples, run as they are written."""

import csv
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

from warploom.cli import run
from warploom.cli.main import COMMANDS

CHECKOUT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
ALREADY_INSTALLED = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; warploom() {{ python -m warploom "$@"; }}'


@pytest.mark.parametrize("install", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_tutorial_goes_from_install_to_plot(install, tmp_path):
    for name in "pyproject.toml", "README.md", "src", "microbenchmarks", "workloads":
        (tmp_path / name).symlink_to(CHECKOUT / name)
    blocks = BLOCK.findall((CHECKOUT / "docs/tutorial.md").read_text())
    steps = [f"cat > {file} <<'END'\n{text}END" if file else text for file, _, text in blocks]
    script = "\n".join(steps if install else [ALREADY_INSTALLED, *steps[1:]])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    results = tmp_path / "study/l2-results"
    assert (results / "l2.size_kib.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(csv.DictReader((results / "results.csv").read_text().splitlines()))) == 10
    slowdown = {
        name: float(last) for name, last in re.findall(r"(?m)^(\w+)\S* +[\d.]+ +[\d.]+ +([\d.]+)$", done.stdout)
    }
    assert len(slowdown) == 5
    assert max(slowdown, key=slowdown.get) == "coop_grid_sync"
    assert slowdown["sgemm_tiled"] == pytest.approx(1, abs=0.01)
    assert "<html" in (tmp_path / "study/coop.html").read_text()


def test_the_examples_of_the_python_api_run(monkeypatch, capsys):
    monkeypatch.chdir(CHECKOUT)
    for _, _, code in BLOCK.findall((CHECKOUT / "docs/python-api.md").read_text()):
        exec(code, {})
    printed = capsys.readouterr().out
    assert "_Z5saxpy" in printed and printed.count("0 mistakes") == 2


def test_the_manual_names_every_command_and_every_option_of_run():
    usage = (CHECKOUT / "docs/usage.md").read_text()
    run.add_arguments(parser := ArgumentParser(add_help=False))
    names = [*COMMANDS.keys() - {"run"}, *re.findall(r"(?m)^  (--[\w-]+)", parser.format_help())]
    assert [name for name in names if not re.search(rf"`{name}[` ]", usage)] == []
