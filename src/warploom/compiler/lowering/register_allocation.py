"""Packs PTX's virtual registers into few rows, so that a warp stays in the host's cache."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from warploom.compiler.analysis.flow_graph import BlockEffect, FlowGraph
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Register, RegisterFile
from warploom.isa.program.rewriting import Code


def _members(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


class Liveness:
    """Of virtual data and predicate registers. Each lane has its own, so divergence changes nothing."""

    def __init__(self, code: Code, operations: Sequence[Operation]) -> None:
        self.registers: list[Register] = []
        self._numbers: dict[str, int] = {}
        self._reads = [self._number(each.reads) for each in operations]
        self._writes = [self._number(each.writes) for each in operations]
        self._kills = [each.guard is None for each in code.instructions]
        graph = FlowGraph.of_function(code)
        self._blocks = graph.blocks
        self._live_in, self._live_out = graph.block_liveness(
            [self._effect(start, end) for start, end, _ in graph.blocks]
        )

    def _number(self, registers: list[Register]) -> list[int]:
        numbers = []
        for register in registers:
            if register.number is None and register.file is not RegisterFile.BARRIER:
                if register.name not in self._numbers:
                    self._numbers[register.name] = len(self.registers)
                    self.registers.append(register)
                numbers.append(self._numbers[register.name])
        return numbers

    def _effect(self, start: int, end: int) -> BlockEffect:
        needed: set[int] = set()
        killed: set[int] = set()
        for index in range(start, end):
            needed.update(each for each in self._reads[index] if each not in killed)
            if self._kills[index]:
                killed.update(self._writes[index])
        return BlockEffect(sum(1 << each for each in needed), sum(1 << each for each in killed))

    def live_before(self, index: int) -> list[Register]:
        number = next(number for number, block in enumerate(self._blocks) if index < block.end)
        needed, killed = self._effect(index, self._blocks[number].end)
        return [self.registers[each] for each in _members(needed | self._live_out[number] & ~killed)]

    def intervals(self) -> list[tuple[int, int, Register]]:
        """From first to last life. Instruction i reads at 2i and writes at 2i + 1, so a result may reuse a source."""
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for index, (reads, writes) in enumerate(zip(self._reads, self._writes, strict=True)):
            for moment, numbers in ((2 * index, reads), (2 * index + 1, writes)):
                for each in numbers:
                    first.setdefault(each, moment)
                    last[each] = moment
        seen = 0
        for block, live in zip(self._blocks, self._live_in, strict=True):
            for each in _members(live & ~seen):
                first[each] = min(first[each], 2 * block.start)
            seen |= live
        seen = 0
        for block, live in zip(self._blocks[::-1], self._live_out[::-1], strict=True):
            for each in _members(live & ~seen):
                last[each] = max(last[each], 2 * block.end)
            seen |= live
        return sorted(((first[each], last[each], self.registers[each]) for each in first), key=lambda item: item[0])


def pack(liveness: Liveness, first_free: dict[RegisterFile, int]) -> dict[str, int]:
    """The number of each register's first row, by linear scan. `first_free` is advanced past the rows taken."""
    numbers: dict[str, int] = {}
    spare: defaultdict[tuple[RegisterFile, int], list[int]] = defaultdict(list)
    taken: list[tuple[int, str, Register]] = []
    for start, end, register in liveness.intervals():
        while taken and taken[0][0] < start:
            _, name, dead = heapq.heappop(taken)
            spare[dead.file, dead.rows].append(numbers[name])
        if reusable := spare[register.file, register.rows]:
            numbers[register.name] = reusable.pop()
        else:
            numbers[register.name] = first_free[register.file]
            first_free[register.file] += register.rows
        heapq.heappush(taken, (end, register.name, register))
    return numbers
