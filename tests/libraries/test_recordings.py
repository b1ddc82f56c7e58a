"""The stand-ins answer as NVIDIA's libraries did on an H100."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import simulate

ROOT = Path(__file__).parents[2]
BLAS = "blas blas_edges blas_settings light light_edges"
FOURIER = "fourier fourier_edges"


def conformance(families, *options, **how):
    return simulate(sys.executable, "-m", "conformance.libraries", *families.split(), *options, cwd=ROOT, **how)


def replay(families, matching, **how):
    run = conformance(families, "--matching", f"^{matching}", **how)
    assert run.status == 0, run.stderr
    assert re.fullmatch(r"([1-9]\d*) of \1 cases agree\n", run.stdout), run.stdout
    assert all(kernel["stand_in"] and kernel["name"].startswith("stand_in_") for kernel in run.kernels)
    return {kernel["isa"] for kernel in run.kernels}


@pytest.mark.parametrize(
    ("families", "matching"), [(BLAS, r". (\w*[gG]em[mv]|Lt (?!.*(transform|E4M3|type=29)))"), (FOURIER, "")]
)
def test_a_functional_run_computes_products_and_transforms_on_the_host(families, matching):
    assert replay(families, f"(?!.*captured){matching}") == {"host"}


@pytest.mark.parametrize(("families", "matching"), [(BLAS, "[SH] "), (FOURIER, "C "), ("random management", "")])
def test_the_kernels_give_what_nvidias_do(families, matching):
    assert replay(families, matching, isa="ptx") == {"ptx"}


def test_each_known_difference_is_still_one():
    assert re.search(r"^0 of [1-9]\d* cases agree$", conformance("", "--known", isa="ptx").stdout, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_every_case_agrees_in_machine_code(mode):
    assert replay(f"{BLAS} {FOURIER} random", "", mode=mode, isa="sass", timeout=3600) == {"sass"}
