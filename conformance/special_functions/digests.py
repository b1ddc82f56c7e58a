"""Hashes of each approximate instruction's results for all 2^32 inputs, a binade at a time."""

import struct
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from conformance import driver
from conformance.compiler import build
from conformance.suite import Result, Simulation, Suite

FORMS = [
    *(
        f"{name}.approx{ftz}.f32"
        for name in ("rcp", "rsqrt", "sqrt", "ex2", "lg2", "sin", "cos")
        for ftz in ("", ".ftz")
    ),
    *(f"div.{kind}{ftz}.f32" for kind in ("approx", "full") for ftz in ("", ".ftz")),
    *(f"tanh.approx.{type_name}" for type_name in ("f32", "f16", "bf16")),
    *("ex2.approx.f16", "ex2.approx.ftz.bf16"),
    *("rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64", "rsqrt.approx.f64"),
    *("sin.approx.turns.f32", "cos.approx.turns.f32"),
]
BINADE = 1 << 23
BLOCK_THREADS = INPUTS_PER_THREAD = 256


class Case(NamedTuple):
    """Its inputs are `stride * i`, for `count` values of i from `first`."""

    name: str
    form: str
    first: int
    stride: int
    count: int


def cases() -> Iterator[Case]:
    for form in FORMS:
        yield from (Case(f"{form} binade {binade}", form, binade * BINADE, 1, BINADE) for binade in range(512))
        yield Case(f"{form} sample", form, 0, 0x9E3779B1, 1 << 20)


def probe(form: str) -> bytes:
    """The cubin of probe.cu."""
    bits = {"f16": 16, "bf16": 16, "f64": 64}.get(form.rpartition(".")[2], 32)
    macros = [f"-DFORM={form.replace('.turns', '')}", f"-DBITS={bits}", f"-DOPERANDS={1 + form.startswith('div')}"]
    source = Path(__file__).with_name("probe.cu").read_text()
    cubin = build({"probe.cu": source}, "-cubin", f"-arch={driver.architecture()}", *macros).read_bytes()
    if ".turns" in form:
        # No PTX reaches MUFU.SIN without a multiplication by 1/2pi first, so make that factor 1.
        return cubin.replace(struct.pack("<f", 0.15915493667125702), struct.pack("<f", 1))
    return cubin


def run(chosen: Sequence[Case]) -> Iterator[Result]:
    for form, of_form in groupby(chosen, lambda case: case.form):
        with driver.loaded(probe(form)) as module:
            for case in of_form:
                with driver.on_device(bytes(8)) as (total,):
                    shape = case.count // (BLOCK_THREADS * INPUTS_PER_THREAD), BLOCK_THREADS
                    driver.launch(module, "digest", *shape, case.first, case.stride, INPUTS_PER_THREAD, total)
                    yield int.from_bytes(driver.read(total, 8), "little")


def simulate(chosen: Sequence[Case], _: Simulation) -> Iterator[Result]:
    """A simulated kernel would take too long over 2^32 inputs, so a native loop calls the instruction's definition."""
    from conformance.special_functions.native import digester  # the machine that records may lack warploom

    for form, of_form in groupby(chosen, lambda case: case.form):
        digest = digester(form)
        yield from (digest(case.first, case.stride, case.count) for case in of_form)


SUITE = Suite(cases, run, simulate, isas=("auto",))
