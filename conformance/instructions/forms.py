"""A form is a few PTX statements whose registers say what they hold: `add.f32 %d:f32, %a:f32, %b:f32`.

A register is given its kind (see `values.KINDS`) where it first appears. One whose name starts with `d` is a result,
and any other is an input. `%global` and `%shared` are the addresses of 16 bytes that only this thread uses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

from conformance.values import KINDS, Kind

REGISTER_WITH_KIND = re.compile(r"%(\w+):(\w+)")
ALTERNATIVES = re.compile(r"<([^<>]*)>")
OPCODE = re.compile(r"(?:^|[;{]) *(?:@!?%\w+ )?([a-z]\w*)[. ]")
SET_UP_OPCODES = {"ld", "st", "mov"}


class Column(NamedTuple):
    """One register's value in every case."""

    register: str
    kind: Kind


@dataclass(frozen=True)
class Form:
    text: str
    sampled_cases: int = 8192  # a multiple of the block's 128 threads

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(name, KINDS[kind]) for name, kind in dict(REGISTER_WITH_KIND.findall(self.text)).items()]

    @property
    def inputs(self) -> list[Column]:
        return [column for column in self.columns if not column.register.startswith("d")]

    @property
    def results(self) -> list[Column]:
        return [column for column in self.columns if column.register.startswith("d")]

    @property
    def cases(self) -> int:
        """One for each thread. A lone 16-bit input takes every value."""
        return 1 << 16 if [column.kind.bits for column in self.inputs] == [16] else self.sampled_cases

    @property
    def result_bytes(self) -> int:
        return self.cases * sum(column.kind.bytes for column in self.results)

    @property
    def statements(self) -> str:
        return REGISTER_WITH_KIND.sub(r"%\1", self.text) + ";"

    @property
    def opcode(self) -> str:
        """The instruction under test: the last one that does more than move data."""
        opcodes: list[str] = OPCODE.findall(self.statements)
        return next((opcode for opcode in reversed(opcodes) if opcode not in SET_UP_OPCODES), opcodes[-1])


def expand(pattern: str, sampled_cases: int = Form.sampled_cases) -> Iterator[Form]:
    """Every choice among the pattern's alternatives, which are written `<.rn,.rz,>`."""
    pieces = ALTERNATIVES.split(pattern)
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    return (Form("".join(choice), sampled_cases) for choice in product(*choices))


def operands(*kinds: str) -> str:
    """`%d:u32, %a:u16, %b:u16`: a result, then its inputs."""
    return ", ".join(f"%{name}:{kind}" for name, kind in zip("dabce", kinds, strict=False))
