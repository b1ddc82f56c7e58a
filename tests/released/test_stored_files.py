"""What users stored with the release still opens whole, and gives its values."""

import csv
import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import warploom
from tests.support.programs import WARPLOOM, compile_cuda

HERE = Path(__file__).parent
POINTS = sorted(HERE.glob("sweep-results/points/*.json"))
KERNEL = "_Z6squarePi"


@pytest.fixture(scope="module")
def program():
    return compile_cuda(HERE / "program.cu")


def command(*words):
    done = subprocess.run([*WARPLOOM, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def leaves(value, path=()):
    """Each value of a nested document, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("path", [HERE / "statistics.json", *POINTS], ids=lambda path: path.name)
def test_statistics_keep_every_value(path):
    stored = json.loads(path.read_text())
    stored = stored.get("statistics", stored)
    del stored["format"]
    statistics = warploom.Statistics.load(path)
    assert leaves(stored).items() <= leaves(json.loads(statistics.text())).items()
    assert (statistics.gpu["capability"], statistics.kernels[0]["name"]) == (90, KERNEL)
    assert statistics.frame()["cycles"].tolist() == [stored["kernels"][0]["cycles"]]


def test_diff_compares_statistics_with_a_sweeps_point():
    point = next(path for path in POINTS if json.loads(path.read_text())["settings"]["sm.count"] == 2)
    shown = command("diff", "--threshold=0", HERE / "statistics.json", point).stdout
    assert "sm.count: 132 -> 2" in shown and re.search(r"cycles +4,736 +4,743", shown)


@pytest.mark.parametrize("mode", ["timing", "functional"])
def test_the_checkpoint_replays_to_the_memory_that_it_recorded(mode):
    run = warploom.replay(HERE / "square.checkpoint", verify=True, mode=mode, threads=1)
    (launch,) = run.statistics.kernels
    assert "bit for bit" in run.stderr
    assert (launch["name"], launch["grid"], launch["block"]) == (KERNEL, [4, 1, 1], [64, 1, 1])
    assert launch["warp_instructions"] == 80


def test_a_sweep_keeps_the_released_points_and_does_not_pass_them_off_as_its_own(tmp_path):
    folder = shutil.copytree(HERE, tmp_path / "study")
    said = command("sweep", folder / "sweep.toml").stderr
    assert "2 points to run" in said and "not reusing 2 saved points" in said
    assert all((folder / path.relative_to(HERE)).read_bytes() == path.read_bytes() for path in POINTS)
    rows = list(csv.DictReader((folder / "sweep-results/results.csv").read_text().splitlines()))
    assert [(row["sm.count"], row["warp_instructions"]) for row in rows] == [("2", "80"), ("4", "80")]
    assert "0 points to run, 2 already finished" in command("sweep", folder / "sweep.toml").stderr


def test_ptxplus_runs_in_place_of_the_programs_kernel(program, tmp_path):
    text = (HERE / "program.ptxplus").read_text()
    (edited := tmp_path / "edited.ptxplus").write_text(text.replace("R5, R5, R5;", "R5, R5, 2;"))
    for path, printed in (HERE / "program.ptxplus", "3969\n"), (edited, "126\n"):
        run = warploom.run(program, replace=path, threads=1)
        assert (run.stdout, run.statistics.kernels[0]["replaced_from"]) == (printed, str(path))


def test_a_description_keeps_every_setting(program):
    path = HERE / "every_setting.toml"
    run = warploom.run(program, gpu=path, threads=1)
    assert run.stdout == "3969\n"
    assert leaves(tomllib.loads(path.read_text())).items() <= leaves(run.statistics.gpu).items()


def test_both_policies_run(program):
    scheduler, replacement = str(HERE / "memory_first.py"), str(HERE / "clean_first.py")
    run = warploom.run(program, settings={"sm.scheduler": scheduler, "l2.replacement": replacement}, threads=1)
    gpu, (launch,) = run.statistics.gpu, run.statistics.kernels
    assert (gpu["sm"]["scheduler"], gpu["l2"]["replacement"]) == (scheduler, replacement)
    assert run.stdout == "3969\n" and launch["cycles"] > 0
