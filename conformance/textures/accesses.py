"""Fetches from textures, and loads, stores and reductions on surfaces.

A result is the error code if the case failed, and otherwise a checksum with bit 32 set. Where warploom is close to the
GPU but not exact, it is a pair of that number and all the outputs.
"""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from conformance import driver
from conformance.compiler import both_isas, build
from conformance.recordings import pack, unpack
from conformance.suite import Result, Suite
from conformance.textures import probe
from conformance.textures.cases import texture_cases
from conformance.textures.probe import Case
from conformance.textures.surface_cases import surface_cases


def cases() -> list[Case]:
    return [*texture_cases(1024), *surface_cases()]


def build_probe(architecture: str, *flags: str) -> Path:
    """It has every case's kernel, so that one build serves any choice of cases."""
    return build({"probe.cu": probe.source(SUITE.cases.values())}, "-O2", both_isas(architecture), *flags)


def is_inexact(case: Case) -> bool:
    chooses_level = "tex.grad" in case.text and case.levels > 1 and case.anisotropy <= 1
    adds_four_quads = case.name.startswith("trilinear tex.level 3d") and case.format.kind == probe.FLOAT
    return chooses_level or adds_four_quads or case.name.startswith("unusual tld4.r cube")


def run(chosen: Sequence[Case]) -> Iterator[Result]:
    outcomes = probe.run(build_probe(driver.architecture()), probe.forms_of(SUITE.cases.values()), chosen)
    for (status, outputs, texels), case in zip(outcomes, chosen, strict=False):
        checksum = status or zlib.crc32(outputs + texels) | 1 << 32
        yield [checksum, pack(outputs)] if is_inexact(case) else checksum


def agrees(case: Case, found: Result, recorded: Result) -> bool:
    if not is_inexact(case):
        return found == recorded
    ours, theirs = (np.frombuffer(unpack(outputs), "u4").reshape(-1, 4) for _, outputs in (found, recorded))
    if "tex.grad" in case.text and case.linear_levels:
        # Each level of these textures is 1 in a channel of its own, so this bounds the error in the level.
        return bool(abs(ours.view("f4") - theirs.view("f4")).max() <= 2 / 256)
    if "tex.grad" in case.text:  # seldom another whole level
        return bool((ours != theirs).any(axis=1).mean() < 0.003)
    last_bit = 1 << 13 if case.format.bits[0] == 16 else 1  # a half is returned as a float
    seldom_differs = case.format.kind != probe.FLOAT or (ours != theirs).mean() < 0.001
    return bool(abs(ours.astype(int) - theirs).max() <= last_bit and seldom_differs)


def known_miss(case: Case) -> str | None:
    return "anisotropic filtering is not simulated" if case.anisotropy > 1 and "tex.grad" in case.text else None


SUITE = Suite(cases, run, agrees=agrees, known_miss=known_miss)
