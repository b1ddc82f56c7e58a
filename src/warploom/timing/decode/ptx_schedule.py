"""Works out what each PTX instruction waits for, as if ptxas had scheduled it. Nothing is reordered: waits move.

ptxas interleaves independent chains, so a stretch of straight code takes the longer of its issue slots and its critical
path; that becomes stall counts. It also starts loads early, so the wait for one moves past the loads that follow it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Register, RegisterFile
from warploom.isa.traits import Trait
from warploom.timing.decode.behaviour import Dependences, Fields
from warploom.timing.decode.ops import OpFlags, OpKind, Space
from warploom.timing.decode.tags import FIRST_FREE_TAG

_HOISTED_WORDS = 16  # of each lane: about what ptxas spends on loads in flight
_FIRST_REGISTER_TAG = FIRST_FREE_TAG + _HOISTED_WORDS  # those before it are for loads whose wait has moved
_ORDERED = OpFlags.ACQUIRES | OpFlags.WAITS_ON_BARRIER | OpFlags.CALLS_HOST


@dataclass
class ScheduledOp:
    operation: Operation
    fields: Fields
    reads: list[int]  # tags
    writes: list[int]
    waits: list[int] = field(default_factory=list)

    def has(self, flags: int) -> bool:
        return bool(self.fields["flags"] & flags)

    @property
    def is_load(self) -> bool:
        return self.has(OpFlags.READS) and not self.has(OpFlags.WRITES) and bool(self.writes)

    @property
    def takes_fixed_time(self) -> bool:
        return self.fields["kind"] == OpKind.COMPUTE

    @property
    def ends_stretch(self) -> bool:
        if self.fields["kind"] in (OpKind.MEMORY, OpKind.SHUFFLE):
            return self.has(_ORDERED) or self.operation.has(Trait.VOLATILE)
        return self.operation.form.has_effects and not self.writes


def _may_pass(load: ScheduledOp, stored_spaces: set[int]) -> bool:
    space = load.fields["space"]
    if load.operation.has(Trait.READ_ONLY) or space == Space.CONSTANT:
        return True
    return not (stored_spaces if space == Space.GENERIC else stored_spaces & {space, Space.GENERIC})


def _batches(steps: list[ScheduledOp]) -> Iterator[list[int]]:
    """The places of loads that could all be in flight together."""
    batch: list[int] = []
    loaded: set[int] = set()  # the registers that depend on them
    stored_spaces: set[int] = set()
    for place, step in enumerate(steps):
        depends = not loaded.isdisjoint(step.reads)
        if step.is_load:
            if depends or not _may_pass(step, stored_spaces):
                yield batch
                batch, loaded, stored_spaces = [], set(), set()
            batch.append(place)
        elif step.has(OpFlags.WRITES):
            stored_spaces.add(step.fields["space"])
        (loaded.update if depends or step.is_load else loaded.difference_update)(step.writes)
    yield batch


def _moved_waits(steps: list[ScheduledOp]) -> Iterator[tuple[int, int]]:
    """The place of each load that is used before the last one hoisted beside it, and the place after that one."""
    for batch in _batches(steps):
        for index, place in enumerate(batch):
            words = sum(each.rows for each in steps[place].operation.writes)
            end = batch[min(len(batch), index + max(1, _HOISTED_WORDS // words)) - 1] + 1
            results = set(steps[place].writes)
            if end < len(steps) and any(not results.isdisjoint(each.reads) for each in steps[place + 1 : end]):
                yield place, end


def _schedule(steps: list[ScheduledOp]) -> None:
    moved = dict(_moved_waits(steps))
    ready: dict[int, int] = {}  # for the results of this stretch that need no wait, when they could be there
    awaited: set[int] = set()  # its other results
    cycle = loads = 0
    for place, step in enumerate(steps):
        start = max((cycle if tag in awaited else ready.get(tag, 0) for tag in step.reads), default=0)
        if start > cycle:
            steps[place - 1].fields["stall"] += start - cycle
        cycle = max(cycle, start)
        step.waits += [tag for tag in (*step.reads, *step.writes) if tag not in ready]
        awaited.difference_update(step.writes)
        if step.takes_fixed_time:
            ready |= dict.fromkeys(step.writes, start + step.fields["latency"])
        elif place in moved:
            ready |= dict.fromkeys(step.writes, cycle)
            step.writes, loads = [FIRST_FREE_TAG + loads % _HOISTED_WORDS], loads + 1
            steps[moved[place]].waits += step.writes
        else:
            awaited.update(step.writes)
            for tag in step.writes:
                ready.pop(tag, None)
        cycle += step.fields["slots"]


def scheduled(operations: list[Operation], table: list[Fields]) -> Iterator[Dependences]:
    """Also sets the stall counts in `table`."""
    tags: dict[tuple[RegisterFile, int | None], int] = {}

    def tags_of(registers: list[Register]) -> list[int]:
        return [tags.setdefault((each.file, each.number), _FIRST_REGISTER_TAG + len(tags)) for each in registers]

    pairs = zip(operations, table, strict=True)
    steps = [ScheduledOp(each, fields, tags_of(each.reads), tags_of(each.writes)) for each, fields in pairs]
    starts = {0, len(steps)} | {target for each in operations if (target := each.branch_target) is not None}
    for place, step in enumerate(steps):
        step.fields["stall"] = step.fields["slots"]
        if step.ends_stretch:
            starts.add(place + 1)
        if place and steps[place - 1].has(OpFlags.ACQUIRES):
            step.waits += steps[place - 1].writes
    for start, end in pairwise(sorted(starts)):
        _schedule(steps[start:end])
    return ((list(dict.fromkeys(step.waits)), step.writes) for step in steps)
