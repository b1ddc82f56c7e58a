"""Small pieces of PTX for the parser's and printer's tests."""

from dataclasses import replace
from pathlib import Path

from warploom.isa.ptx.parser import parse_module

HEADER = ".version 9.0\n.target sm_90\n.address_size 64\n"
TOUR = (Path(__file__).parents[1] / "isa/ptx" / "tour.ptx").read_text()
MACHINE_TOUR = (Path(__file__).parents[1] / "isa/ptx" / "tour.ptxplus").read_text()


def parse_all(text):
    """The module, with every body parsed."""
    module = parse_module(text, "test.ptx")
    return replace(module, functions=dict(module.functions))


def kernel_text(body, before=""):
    """A module whose kernel `k` has `body` from line 7 on."""
    return f"{HEADER}{before}\n.entry k() {{\n.reg .b32 %r<4>; .reg .b64 %rd<4>; .reg .pred %p<2>;\n{body}\n}}\n"


def parse_kernel(body, before=""):
    return parse_all(kernel_text(body, before)).functions["k"]
