"""A seeded sample of the forms recorded on an H100. `make conformance` replays them all."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from conformance import recordings
from conformance.replay import differences
from warploom.engine.functional import hot_code

ROOT = Path(__file__).parents[2]
SAMPLE_SIZES = {"ptx": 80, "sass": 12}


def sample(family, size):
    """One form of each opcode, and `size` more."""
    recorded = recordings.read(family)
    shuffled = random.Random(family).sample(list(recorded), len(recorded))
    return {form: recorded[form] for form in (*{form.opcode: form for form in shuffled}.values(), *shuffled[:size])}


@pytest.mark.parametrize("isa", SAMPLE_SIZES)
@pytest.mark.parametrize("family", recordings.FAMILIES)
def test_forms_give_the_bits_that_an_h100_gave(family, isa):
    recorded = sample(family, SAMPLE_SIZES[isa])
    assert recorded
    assert list(differences(recorded, isa)) == []


@pytest.mark.parametrize(
    ("family", "pattern"),
    [
        ("floating", r"^sqrt\.rn\.f32"),  # LLVM would let the host's NaN stand for the GPU's
        ("floating", r"^(mul|fma|div)\.r[nz]\.ftz\.f(16|32) "),  # results that round up to the smallest normal
        ("atomic", r"add\.f64"),
        ("asynchronous", r"bulk\.prefetch|add\.f32"),
        ("constants", r"^bfe\.s32.* 60, "),
        ("memory", r"st\.global\.f32"),
    ],
)
def test_forms_with_rules_of_their_own_give_the_recorded_bits(family, pattern):
    recorded = recordings.read(family, pattern)
    assert recorded
    assert list(differences(recorded, "ptx")) == []


@pytest.mark.parametrize(
    "selection",
    [
        ("floating", "convert", "integer", "bits", "warp", "--every", "23"),
        ("convert", "--matching", r"^cvt\.rm\.f(32|64)\.[us]"),  # an unsigned zero must not become -0
    ],
)
def test_a_host_without_avx512_gives_the_same_bits(selection):
    command = [sys.executable, "-m", "conformance.replay", *selection]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | {"WARPLOOM_AVX512": "0"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert " 0 of 0 " not in run.stdout


@pytest.mark.parametrize(
    ("family", "pattern"),
    [
        ("floating", r"^(fma|sqrt)\.r[nm]\.f(32|64)"),
        ("contraction", r"mul\.f64 m.*add\.rn"),
        ("integer", "addc.cc.u32"),
    ],
)
def test_fused_handlers_give_the_same_bits(family, pattern, monkeypatch):
    monkeypatch.setattr(hot_code, "WARM_INSTRUCTIONS", 0)
    monkeypatch.setattr(hot_code, "HOT_INSTRUCTIONS_PER_STEP", 0)
    recorded = recordings.read(family, pattern)
    assert recorded
    assert list(differences(recorded, "ptx")) == []


def test_a_form_that_differs_from_its_recording_is_reported():
    (minimum, _), (_, of_maximum) = recordings.read("integer", r"^(min|max)\.u32").items()
    assert list(differences({minimum: of_maximum}, "ptx")) == [f"{minimum.text}: differs"]
