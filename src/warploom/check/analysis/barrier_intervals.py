"""Finds the loads from shared memory that no store can race with, and that so need no shadow cells."""

from collections.abc import Collection

from warploom.check.analysis.instructions import SHARED_SPACES, only_loads, spaces
from warploom.compiler.analysis.flow_graph import Facts
from warploom.compiler.analysis.kernel_flow import KernelFlow
from warploom.compiler.operations import Operation
from warploom.isa.traits import Trait


def loads_that_meet_no_store(operations: list[Operation], flow: KernelFlow, barriers: Collection[int]) -> list[int]:
    """Two instructions can run at the same time only if both can follow the same one of the `barriers`."""
    after = {}
    accesses = [pc for pc, each in enumerate(operations) if spaces(each) & SHARED_SPACES]
    writers = [pc for pc in accesses if not only_loads(operations[pc])]
    if not barriers or flow.is_tangled or any(operations[pc].has(Trait.ASYNC) for pc in writers):
        return []

    def visit(pc: int, facts: Facts) -> None:
        after[pc] = facts[None]
        if pc in barriers:
            facts[None] = 2 << pc | (facts[None] if operations[pc].is_guarded else 0)

    flow.across_calls.propagate({None: 1}, visit)
    busy = 0
    for pc in writers:
        busy |= after.get(pc, 0)
    return [pc for pc in accesses if pc in after and not after[pc] & busy]
