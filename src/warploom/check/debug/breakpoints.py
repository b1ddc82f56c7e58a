"""Breakpoints and watchpoints."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import cast

from warploom.compiler.linking.loader import LinkedKernel
from warploom.errors import InputError
from warploom.isa.binary.signatures import is_called
from warploom.isa.program.module import Dim3
from warploom.isa.state.records import WARP_SIZE, Warp

Index = int | Sequence[int]


def index_of(index: Index) -> Dim3:
    """Missing dimensions are zero."""
    parts = (index,) if isinstance(index, int) else tuple(index)
    if not 1 <= len(parts) <= 3 or min(parts) < 0:
        raise InputError(f"{index} is not an index: give one to three numbers from 0 up")
    return cast(Dim3, (*parts, 0, 0)[:3])


def block_index(warp: Warp) -> Dim3:
    return warp.block.index[0], warp.block.index[1], warp.block.index[2]


def thread_number(warp: Warp, thread: Dim3) -> int | None:
    """A thread's linear index in the warp's block, or None if the block has no such thread."""
    width, height, depth = (warp.grid.block_size[axis] for axis in range(3))
    x, y, z = thread
    return (z * height + y) * width + x if x < width and y < height and z < depth else None


@dataclass(eq=False)
class Breakpoint:
    """`where` is `FUNCTION`, `FILE:LINE`, or `FUNCTION+OFFSET`: a byte offset in machine code, or a line of PTX."""

    number: int
    where: str
    block: Dim3 | None
    thread: Dim3 | None
    is_placed: bool = False  # whether any kernel that has run has code for it
    hits: int = 0

    def __str__(self) -> str:
        chosen = (("block", self.block), ("thread", self.thread))
        filters = "".join(f", {name} ({','.join(map(str, index))})" for name, index in chosen if index)
        return f"breakpoint {self.number} at {self.where}{filters}"

    def pcs(self, kernel: LinkedKernel) -> list[int]:
        if place := re.fullmatch(r"(.*[^:]):(\d+)", self.where):
            return _starts_of_line(kernel, PurePath(place[1]).parts, int(place[2]))
        place = re.fullmatch(r"(.+)\+(0x[0-9a-fA-F]+|[1-9]\d*|0)", self.where)
        found: dict[str, int] = {}
        functions = [name for name in kernel.code.code_targets if is_called(name, place[1] if place else self.where)]
        for pc, operation in enumerate(kernel.operations):
            instruction = operation.instruction
            is_there = not place or instruction.line == int(place[2], 0)
            if operation.function in functions and is_there and not instruction.implicit:
                found.setdefault(operation.function, pc)
        return list(found.values())

    def lanes_wanted(self, warp: Warp, lanes: int) -> int:
        if self.block and self.block != block_index(warp):
            return 0
        if self.thread is None:
            return lanes
        number = thread_number(warp, self.thread)
        return lanes & 1 << number % WARP_SIZE if number is not None and number // WARP_SIZE == warp.index else 0


def _starts_of_line(kernel: LinkedKernel, file: tuple[str, ...], line: int) -> list[int]:
    """Optimised code scatters a source line, so this takes its first instruction after each branch target."""
    targets, pcs, is_taken = {each.branch_target for each in kernel.operations}, [], False
    for pc, operation in enumerate(kernel.operations):
        source, is_taken = operation.instruction.source, is_taken and pc not in targets
        is_there = source and source.line == line and PurePath(source.file).parts[-len(file) :] == file
        if is_there and not (is_taken or operation.instruction.implicit):
            pcs.append(pc)
            is_taken = True
    return pcs


@dataclass(eq=False)
class Watchpoint:
    """Stops after a store that changes these bytes. In shared memory, they are the bytes of one block."""

    number: int
    address: int  # generic
    size: int
    block: Dim3 | None
    hits: int = 0

    def __str__(self) -> str:
        return f"watchpoint {self.number} on {self.size} bytes at {self.address:#x}"
