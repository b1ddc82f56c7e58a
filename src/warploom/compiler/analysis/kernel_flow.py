"""Where control can go in a linked kernel, whose functions call one another by branches and jumps."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from warploom.compiler.analysis.flow_graph import FlowGraph
from warploom.compiler.analysis.graphs import reachable
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Symbol
from warploom.isa.traits import Trait

_MOST_JUMP_TARGETS = 4096


def _is_in_header(operation: Operation) -> bool:
    """The compiler's built-in functions, such as `__iAtomicExch`, have no source at all."""
    source = operation.instruction.source
    return source.in_toolkit_header if source else operation.function.startswith("__")


class KernelFlow:
    """`code_targets` has, for each function, the instructions whose address it takes."""

    def __init__(self, operations: list[Operation], code_targets: dict[str, list[int]]) -> None:
        self._operations, self._code_targets = operations, code_targets

    @cached_property
    def across_calls(self) -> FlowGraph:
        """A return may go to any caller, and a call through a pointer to any function. If `is_tangled`, to none."""

        def targets_of(pc: int) -> list[int]:
            targets = self._targets(pc)
            return [] if len(targets) > 1 and self.is_tangled else targets

        return self._graph(targets_of)

    @cached_property
    def within_functions(self) -> FlowGraph:
        """A call is one step, and any other jump is a way out."""
        end = len(self._operations)
        return self._graph(lambda pc: None if self._is_call(pc) else self._branch_targets(pc) or [end])

    @cached_property
    def is_tangled(self) -> bool:
        """Whether an analysis across calls would take too long, as with the thousands of calls in -G code."""
        counts = (len(self._targets(pc)) for pc, each in enumerate(self._operations) if each.has(Trait.JUMP))
        return sum(count for count in counts if count > 1) > _MOST_JUMP_TARGETS

    def meeting_point(self, branch: int) -> int | None:
        return self.within_functions.post_dominators.get(branch)

    def decided_by(self, branch: int) -> list[Operation]:
        """The instructions that run or not, according to the way that a branch goes."""
        return [self._operations[pc] for pc in self.within_functions.reached_from(branch, self.meeting_point(branch))]

    def comes_after(self, pc: int, earlier: int) -> bool:
        """Whether `pc` can follow `earlier`, and no loop leads back."""
        graph = self.within_functions
        return pc in graph.reached_from(earlier) and earlier not in graph.reached_from(pc)

    def follows_in_each_pass(self, pc: int, earlier: int) -> bool:
        """Whether every way on from `earlier` leads through `pc`, which `earlier` can be reached without."""
        graph, later = self.within_functions, self.meeting_point(earlier)
        while later is not None and later != pc and later < graph.end:
            later = self.meeting_point(later)
        return later == pc and earlier in graph.reached_from(self._entries[self._operations[pc].function], pc)

    def calls_into_headers(self) -> dict[str, set[int]]:
        """For each function of the toolkit's, the calls in the user's source that can lead to it."""
        operations = self._operations
        calls = {pc - 1: targets[0] for pc in self._returns if len(targets := self._targets(pc - 1)) == 1}
        if not calls:
            return {}
        headers = {each.function for each in operations if _is_in_header(each)}
        headers -= {each.function for each in operations if each.instruction.source and not _is_in_header(each)}
        inward = {pc: callee for pc, target in calls.items() if (callee := operations[target].function) in headers}
        callees, found = defaultdict[str, set[str]](set), defaultdict[str, set[int]](set)
        for pc, callee in inward.items():
            callees[operations[pc].function].add(callee)
        for pc, callee in inward.items():
            if operations[pc].function not in headers:
                for function in {callee} | reachable(callee, callees.__getitem__):
                    found[function].add(pc)
        return dict(found)

    def _graph(self, targets_of: Callable[[int], list[int] | None]) -> FlowGraph:
        return FlowGraph([each.instruction for each in self._operations], targets_of)

    @cached_property
    def _entries(self) -> dict[str, int]:
        return {self._operations[pc].function: pc for pc in reversed(range(len(self._operations)))}

    @cached_property
    def _returns(self) -> list[int]:
        return [pc + 1 for pc in range(len(self._operations)) if self._is_call(pc)]

    def _is_call(self, pc: int) -> bool:
        operation = self._operations[pc]
        callees = (self._operations[target].function for target in self._branch_targets(pc))
        return operation.has(Trait.CALL, Trait.POINTER_CALL) or any(each != operation.function for each in callees)

    def _branch_targets(self, pc: int) -> list[int]:
        target = self._operations[pc].branch_target
        return [] if target is None else [target]

    def _targets(self, pc: int) -> list[int]:
        operation = self._operations[pc]
        if not operation.has(Trait.JUMP):
            return self._branch_targets(pc)
        target = operation.instruction.operands[0]
        if isinstance(target, Symbol) and target.name in self._entries and not target.offset:
            return [self._entries[target.name]]
        if operation.has(Trait.RETURN):
            return self._returns
        if operation.has(Trait.CALL):
            return list(self._entries.values())
        functions = [operation.function] if operation.instruction.schedule else self._code_targets
        return [pc for function in functions for pc in self._code_targets[function]]
