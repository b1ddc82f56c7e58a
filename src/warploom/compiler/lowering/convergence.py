"""Gives PTX the convergence barriers and yields that ptxas would have put in its machine code."""

from collections.abc import Collection
from itertools import accumulate

from warploom.compiler.analysis.flow_graph import BasicBlock, FlowGraph, branch_target
from warploom.compiler.analysis.graphs import immediate_post_dominators
from warploom.compiler.analysis.polling import may_poll
from warploom.isa.classify import traits_of
from warploom.isa.program.operands import Register, RegisterFile
from warploom.isa.program.rewriting import Code, Rewriter
from warploom.isa.traits import ENDINGS, Trait


def barrier_register(name: str) -> Register:
    return Register(name, 32, RegisterFile.BARRIER)


def _polling_back_edges(code: Code, pollers: Collection[str]) -> set[int]:
    instructions = code.instructions
    polls_before = [0, *accumulate(map(int, may_poll(instructions, pollers)))]
    edges = [
        (index, target)
        for index, each in enumerate(instructions)
        if (target := branch_target(each, code.labels)) is not None and target <= index
    ]
    # A loop need not be contiguous, so take in the whole span of the back edges that overlap.
    spans: list[list[int]] = []
    for index, target in sorted(edges, key=lambda edge: edge[1]):
        if spans and target <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], index)
            spans[-1].append(index)
        else:
            spans.append([target, index, index])
    return {index for start, end, *indices in spans if polls_before[end] > polls_before[start] for index in indices}


def _without_early_exits(code: Code, blocks: list[BasicBlock]) -> list[list[int]]:
    """Lanes that exit hold up no barrier, so `if (done) return;` need not keep the others from converging."""

    def only_exits(number: int) -> bool:
        first = code.instructions[blocks[number].start]
        return not ENDINGS.isdisjoint(traits_of(first)) and first.guard is None

    successors = [block.successors for block in blocks]
    pruned = [[each for each in targets if not only_exits(each)] or targets for targets in successors]
    # A loop whose every way out was pruned ends at its last block.
    while endless := set(range(len(blocks))) - immediate_post_dominators(pruned).keys():
        restored = [number for number in endless if pruned[number] != successors[number]]
        if not restored:
            break
        pruned[max(restored)] = successors[max(restored)]
    return pruned


def add_convergence(code: Code, pollers: Collection[str]) -> Code:
    """Lanes that part at a branch join a barrier, and wait at it where their paths must meet."""
    blocks = FlowGraph.of_function(code).blocks
    successors = _without_early_exits(code, blocks)
    meets_at = immediate_post_dominators(successors)
    joins = {}
    for number, block in enumerate(blocks):
        meeting = meets_at.get(number, len(blocks))
        if len(set(successors[number])) > 1 and meeting < len(blocks):
            joins[block.end - 1] = blocks[meeting].start
    meetings = {start for start in joins.values() if Trait.EXIT not in traits_of(code.instructions[start])}
    yields = _polling_back_edges(code, pollers)

    rewriter = Rewriter(code)
    for index, instruction in rewriter:
        if index in meetings:
            rewriter.add("bsync", barrier_register(f"$meet{index}"))
        if index in yields:
            rewriter.add("yield")
        if joins.get(index) in meetings:
            rewriter.replace("bra.join", instruction.operands[0], barrier_register(f"$meet{joins[index]}"))
        else:
            rewriter.keep()
    return rewriter.code
