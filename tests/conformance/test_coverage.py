import re

import pytest

from conformance.coverage import PAGE, allowed, executable_definitions, page, recorded_modules
from conformance.instructions.forms import expand
from conformance.instructions.kernels import FormCase
from conformance.ptx_kernels import module_text
from conformance.replay import path_with_nvcc
from warploom.isa.ptx.parser import parse_module


def test_the_table_counts_what_ran_and_lists_the_rest_as_unverified():
    forms = expand("sad<.u32,.s32> %d:b32, %a:b32, %b:b32, %c:b32")
    cases = {f"case{index}": FormCase(form.text) for index, form in enumerate(forms)}
    rows = page([parse_module(module_text(cases, "sm_90a"), "cases.ptx")]).splitlines()
    assert "| `sad` | 2 | 0 | `.u16` `.u64` `.s16` `.s64` |" in rows
    assert "| `brev` | 0 | 0 | `brev.type` |" in rows


def test_the_page_has_every_opcode_and_names_nothing_that_has_gone():
    def rows(text):
        return {opcode: re.findall("`(.+?)`", rest) for opcode, rest in re.findall(r"(?m)^\| `(\w+)` (.*)", text)}

    written = rows(PAGE.read_text())
    assert list(written) == list(rows(page([]))), "run `make coverage`"
    for opcode, unverified in written.items():
        definitions = executable_definitions(opcode)
        known = {each.syntax.split()[0] for each in definitions} | {
            f".{w}" for each in definitions for w in allowed(each)
        }
        assert set(unverified) <= known, "run `make coverage`"


@pytest.mark.slow
def test_the_page_is_what_the_recordings_give(monkeypatch):
    monkeypatch.setenv("PATH", path_with_nvcc())
    assert PAGE.read_text() == page(recorded_modules()), "run `make coverage`"
