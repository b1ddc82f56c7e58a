"""The line of CUDA source behind each machine instruction, for code built with -lineinfo or -G."""

import json
import re

from warploom.isa.binary.cubin import Cubin
from warploom.isa.program.instruction import SourceLine
from warploom.isa.sass.disassembly import nvdisasm_identity, run_nvdisasm
from warploom.isa.state.addresses import INSTRUCTION_BYTES
from warploom.support.cache import cached, digest

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,]+),")
_PLACE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_OFFSET = re.compile(r"\s*/\*([0-9a-f]{4,})\*/")


def read_source_lines(cubin: Cubin) -> dict[str, dict[int, SourceLine]]:
    """For each function, the index of each instruction at which the source line changes."""
    table = cubin.sections.get(".debug_line")
    if not table or not table.content:
        return {}

    def build() -> bytes:
        return json.dumps(_changes(run_nvdisasm(cubin.content, "--print-code", "--print-line-info-inline"))).encode()

    stored = json.loads(cached("source-lines", digest(cubin.content, nvdisasm_identity()), build))
    return {name: {index: SourceLine(*place) for index, place in changes} for name, changes in stored.items()}


def _changes(listing: str) -> dict[str, list[tuple[int, SourceLine]]]:
    functions: dict[str, list[tuple[int, SourceLine]]] = {}
    changes: list[tuple[int, SourceLine]] = []
    inlined: list[SourceLine] = []  # the innermost call first
    for line in listing.splitlines():
        if section := _SECTION.match(line):
            changes = functions[section[1]] = []
        elif place := _PLACE.match(line):
            inlined.append(SourceLine(place[1], int(place[2])))
        elif inlined and (offset := _OFFSET.match(line)):
            shown = next((call for call in inlined if not call.in_toolkit_header), inlined[-1])
            changes.append((int(offset[1], 16) // INSTRUCTION_BYTES, shown))
            inlined = []
    return functions
