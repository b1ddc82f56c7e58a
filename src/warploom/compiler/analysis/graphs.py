"""Algorithms on any directed graph."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Node = TypeVar("Node")


def reachable(start: Node, successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """`start` is among them only if it lies on a cycle."""
    found, pending = set[Node](), [start]
    while pending:
        new = set(successors(pending.pop())) - found
        found |= new
        pending += new
    return found


def immediate_post_dominators(successors: list[list[int]]) -> dict[int, int]:
    """By Cooper, Harvey and Kennedy's iteration. Nodes with no successor lead to a last node, `len(successors)`.

    A node from which no path ends has no entry.
    """
    end = len(successors)
    onward = [targets or [end] for targets in successors]
    predecessors: list[list[int]] = [[] for _ in range(end + 1)]
    for node, targets in enumerate(onward):
        for target in targets:
            predecessors[target].append(node)

    rank: dict[int, int] = {}  # in post-order of the reversed graph
    seen, stack = {end}, [(end, iter(predecessors[end]))]
    while stack:
        node, pending = stack[-1]
        if (child := next((each for each in pending if each not in seen), None)) is None:
            rank[stack.pop()[0]] = len(rank)
        else:
            seen.add(child)
            stack.append((child, iter(predecessors[child])))

    dominator = {end: end}
    changed = True
    while changed:
        changed = False
        for node in list(rank)[-2::-1]:
            common, *others = (target for target in onward[node] if target in dominator)
            for other in others:
                while common != other:
                    if rank[common] < rank[other]:
                        common = dominator[common]
                    else:
                        other = dominator[other]
            if dominator.get(node) != common:
                dominator[node], changed = common, True
    return dominator
