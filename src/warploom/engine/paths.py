"""Where control can go in a linked kernel."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from warploom.engine.flow_graph import immediate_post_dominators
from warploom.engine.loader import LinkedKernel
from warploom.engine.operations import Operation
from warploom.program.operands import Symbol

Facts = dict[object, int]  # sets of bits, which paths that meet unite
_MOST_JUMP_TARGETS = 4096


def _is_in_header(operation: Operation) -> bool:
    """The compiler's built-in functions, such as `__iAtomicExch`, have no source at all."""
    source = operation.instruction.source
    return source.in_toolkit_header if source else operation.function.startswith("__")


class Paths:
    def __init__(self, kernel: LinkedKernel) -> None:
        self._operations = operations = kernel.operations
        self._returns = [pc + 1 for pc, each in enumerate(operations) if self._is_call(each)]
        self._code_targets = kernel.code.code_targets
        self._entries = {operations[pc].function: pc for pc in reversed(range(len(operations)))}

    def _is_call(self, operation: Operation) -> bool:
        target = operation.branch_target
        is_away = target is not None and self._operations[target].function != operation.function
        return is_away or operation.mnemonic.startswith("CALL")

    def calls_into_headers(self) -> dict[str, set[int]]:
        """For each function of the toolkit's, the calls in the user's source that can lead to it."""
        operations, callees, found = self._operations, defaultdict[str, set[str]](set), defaultdict[str, set[int]](set)
        calls = {pc - 1: targets[0] for pc in self._returns if len(targets := self._targets(pc - 1)) == 1}
        theirs = {each.function for each in operations if _is_in_header(each)} if calls else set()
        theirs -= {
            each.function for each in operations if theirs and each.instruction.source and not _is_in_header(each)
        }
        inward = {
            pc: operations[target].function for pc, target in calls.items() if operations[target].function in theirs
        }
        for pc, callee in inward.items():
            callees[operations[pc].function].add(callee)
        for pc, callee in inward.items():
            pending = [] if operations[pc].function in theirs else [callee]
            while pending:
                if pc not in found[function := pending.pop()]:
                    found[function].add(pc)
                    pending += callees[function]
        return dict(found)

    def _targets(self, pc: int) -> list[int]:
        operation = self._operations[pc]
        if operation.instruction.opcode != "jump":
            return [] if operation.branch_target is None else [operation.branch_target]
        name, target = operation.mnemonic, operation.instruction.operands[0]
        if isinstance(target, Symbol) and target.name in self._entries and not target.offset:
            return [self._entries[target.name]]
        if name.startswith(("RET", "CALL")):
            return self._returns if name.startswith("RET") else list(self._entries.values())
        functions = [operation.function] if name else self._code_targets
        return [pc for function in functions for pc in self._code_targets[function]]

    @cached_property
    def exits(self) -> list[tuple[list[int], bool]]:
        """For each instruction, where it may jump to, and whether it may fall through."""
        return [
            (self._targets(pc), each.falls_through) if each.transfers_control else ([], True)
            for pc, each in enumerate(self._operations)
        ]

    @cached_property
    def is_tangled(self) -> bool:
        """Whether `flow` would take too long, as with the thousands of calls in unoptimised code."""
        return sum(len(targets) for targets, _ in self.exits if len(targets) > 1) > _MOST_JUMP_TARGETS

    def flow(self, start: Facts, visit: Callable[[int, Facts], None]) -> None:
        """`visit` turns the facts before an instruction into those after it. It is called until they settle."""
        exits = self.exits
        meetings = {target for targets, _ in exits for target in targets}
        entries, pending = {0: start}, {0}

        def reach(pc: int, facts: Facts) -> None:
            known = entries.get(pc)
            news = {key: bits for key, bits in facts.items() if bits & ~(known or {}).get(key, 0)}
            if known is None or news:
                known = entries.setdefault(pc, {})
                known.update({key: bits | known.get(key, 0) for key, bits in news.items()})
                pending.add(pc)

        while pending:
            pending.remove(first := min(pending))
            facts = dict(entries[first])
            for pc in range(first, len(exits)):
                if pc in meetings and pc != first:
                    reach(pc, facts)
                    break
                visit(pc, facts)
                targets, falls_through = exits[pc]
                for target in targets:
                    reach(target, facts)
                if not falls_through:
                    break

    @cached_property
    def _within_functions(self) -> list[list[int]]:
        """The successors of each instruction, if a call is one step. The last node stands for any way out."""
        end, successors = len(self._operations), []
        for pc, operation in enumerate(self._operations):
            if self._is_call(operation):
                successors.append([pc + 1])
            else:
                away = [end] * operation.transfers_control
                targets = away if operation.branch_target is None else [operation.branch_target]
                successors.append(targets + [pc + 1] * operation.falls_through)
        return [*successors, []]

    @cached_property
    def _post_dominators(self) -> dict[int, int]:
        return immediate_post_dominators(self._within_functions)

    def _reached_from(self, start: int, stop: int | None = None) -> set[int]:
        ends = {stop, len(self._operations)}
        reached, pending = set[int](), [start]
        while pending:
            onward = set(self._within_functions[pending.pop()]) - reached - ends
            reached |= onward
            pending += onward
        return reached

    def meeting_point(self, branch: int) -> int | None:
        return self._post_dominators.get(branch)

    def decided_by(self, branch: int) -> list[Operation]:
        """The instructions that run or not, according to the way that a branch goes."""
        return [self._operations[pc] for pc in self._reached_from(branch, self.meeting_point(branch))]

    def comes_after(self, pc: int, earlier: int) -> bool:
        """For good: no loop leads back."""
        return pc in self._reached_from(earlier) and earlier not in self._reached_from(pc)

    def follows_in_each_pass(self, pc: int, earlier: int) -> bool:
        """Whether every way on from `earlier` leads through `pc`, which `earlier` can be reached without."""
        later = self._post_dominators.get(earlier)
        while later is not None and later != pc and later < len(self._operations):
            later = self._post_dominators.get(later)
        return later == pc and earlier in self._reached_from(self._entries[self._operations[pc].function], pc)
