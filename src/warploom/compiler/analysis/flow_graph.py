"""Which instruction can follow which. Every analysis of control flow starts from this graph."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

from warploom.compiler.analysis.graphs import immediate_post_dominators, reachable
from warploom.isa.classify import falls_through, traits_of
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.operands import Symbol
from warploom.isa.program.rewriting import Code
from warploom.isa.traits import CONTROL_TRANSFERS, ENDINGS, Trait

Facts = dict[Hashable, int]  # sets of bits, which are united where paths meet


class BasicBlock(NamedTuple):
    start: int
    end: int
    successors: list[int]  # the numbers of blocks


class BlockEffect(NamedTuple):
    """What some instructions do to a set of registers, as two sets of bits."""

    needed: int  # read before they are written
    killed: int  # surely written


def branch_target(instruction: Instruction, labels: dict[str, int]) -> int | None:
    """None unless it branches within the function: a call comes back to the next instruction."""
    operands = instruction.operands
    if operands and isinstance(target := operands[0], Symbol) and Trait.BRANCH in traits_of(instruction):
        return labels.get(target.name)
    return None


class FlowGraph:
    """Node i is instruction i. The node after the last, `end`, stands for any way out.

    `targets_of` says where a transfer of control can lead, or gives None if it is a call that counts as one step.
    """

    def __init__(self, instructions: Sequence[Instruction], targets_of: Callable[[int], list[int] | None]) -> None:
        self.end = len(instructions)
        self._exits: dict[int, list[int]] = {}  # the successors of each instruction that transfers control
        for index, instruction in enumerate(instructions):
            if not CONTROL_TRANSFERS.isdisjoint(traits_of(instruction)) and (targets := targets_of(index)) is not None:
                self._exits[index] = [*targets, index + 1] if falls_through(instruction) else targets

    @classmethod
    def of_function(cls, code: Code) -> Self:
        """The code must end with an instruction that does not fall through."""

        def targets_of(index: int) -> list[int] | None:
            if (target := branch_target(code.instructions[index], code.labels)) is not None:
                return [target]
            return None if ENDINGS.isdisjoint(traits_of(code.instructions[index])) else []

        return cls(code.instructions, targets_of)

    def successors(self, index: int) -> list[int]:
        return self._exits.get(index, [index + 1])

    @cached_property
    def blocks(self) -> list[BasicBlock]:
        boundaries = {each for index, targets in self._exits.items() for each in (*targets, index + 1)}
        starts = sorted({0, self.end} | boundaries)
        number_of = {start: number for number, start in enumerate(starts[:-1])}
        return [
            BasicBlock(start, end, [number_of[each] for each in self.successors(end - 1) if each != self.end])
            for start, end in pairwise(starts)
        ]

    @cached_property
    def post_dominators(self) -> dict[int, int]:
        """The nearest node that every way on from a node leads through."""
        return immediate_post_dominators([*map(self.successors, range(self.end)), []])

    def reached_from(self, start: int, stop: int | None = None) -> set[int]:
        """The instructions that can come after `start`, on paths that do not pass `stop`."""
        return reachable(start, lambda index: (each for each in self.successors(index) if each not in (stop, self.end)))

    def block_liveness(self, effects: Sequence[BlockEffect]) -> tuple[list[int], list[int]]:
        """For each block, what is live at its start, and what is live at its end."""
        live_in, live_out = [0] * len(effects), [0] * len(effects)
        changed = True
        while changed:
            changed = False
            for number in reversed(range(len(effects))):
                for successor in self.blocks[number].successors:
                    live_out[number] |= live_in[successor]
                live = effects[number].needed | live_out[number] & ~effects[number].killed
                changed |= live != live_in[number]
                live_in[number] = live
        return live_in, live_out

    def live_before(self, reads: Sequence[int], kills: Sequence[int]) -> list[int]:
        """What is live at each node, from the sets of bits that each instruction reads and surely writes."""
        live = [0] * (self.end + 1)

        def walk_back(block: BasicBlock, needed: int) -> BlockEffect:
            killed = 0
            for index in reversed(range(block.start, block.end)):
                live[index] = needed = reads[index] | needed & ~kills[index]
                killed |= kills[index]
            return BlockEffect(needed, killed)

        _, live_out = self.block_liveness([walk_back(block, 0) for block in self.blocks])
        for block, needed in zip(self.blocks, live_out, strict=True):
            walk_back(block, needed)
        return live

    def propagate(self, start: Facts, visit: Callable[[int, Facts], None]) -> None:
        """`visit` turns the facts before an instruction into those after it. It is called until they settle."""
        at_entry, pending = {0: start}, {0}
        while pending:
            pending.remove(number := min(pending))
            block, facts = self.blocks[number], dict(at_entry[number])
            for index in range(block.start, block.end):
                visit(index, facts)
            for successor in block.successors:
                known = at_entry.get(successor, {})
                news = {key: bits | known.get(key, 0) for key, bits in facts.items() if bits & ~known.get(key, 0)}
                if news or successor not in at_entry:
                    at_entry[successor] = known | news
                    pending.add(successor)
