"""Turns what the native checker reports into findings."""

from typing import Literal, NamedTuple, cast

from warploom.check.analysis.instrumentation import Sites
from warploom.check.locations import Sides
from warploom.check.memory.allocator import BadFree, CheckedMemory, distance
from warploom.check.records import ASYNCHRONOUS, LANE_SHIFT, Checker, Instance, Problem, Scope
from warploom.engine.faults import WarpFault, where_in_memory
from warploom.engine.launch import Launch
from warploom.errors import FaultKind, KernelFault
from warploom.handlers.traits import Trait
from warploom.memory.arena import NEARBY_BYTES, Allocation
from warploom.native.intrinsics import lowest_bit
from warploom.results.findings import Finding, Side
from warploom.sizes import count_of
from warploom.state.addresses import LOCAL_WINDOW, SHARED_WINDOW
from warploom.state.records import WARP_SIZE, Warp
from warploom.state.watching import Notice

Severity = Literal["error", "warning"]
_VERBS = {Notice.READ: "read", Notice.WRITE: "write", Notice.UPDATE: "atomic update"}
_ACCESS_VERBS = {"load": "read", "store": "write", "atomic": "atomic update"}
_BAD_ACCESSES: dict[int, tuple[str, Severity, str]] = {
    Problem.OUTSIDE: ("out-of-bounds", "error", "invalid {access}, {place}"),
    Problem.FREED: ("use-after-free", "error", "invalid {access}, {place}"),
    Problem.EXITED_BLOCK: ("use-after-free", "error", "{access} in the shared memory of a block that has exited"),
    Problem.UNWRITTEN: ("uninitialised", "error", "{access} that nothing has written, {place}"),
    Problem.UNWRITTEN_SCRATCH: ("uninitialised", "error", "{access} that nothing has written, {place}"),
    Problem.PARTLY_WRITTEN: ("uninitialised", "warning", "{access} of which only some have been written, {place}"),
}
_ABSENT_SOURCE = "lane {lane} shuffles from lane {detail}, which takes no part, so the value is undefined"
_MISUSES: dict[int, tuple[str, Severity, str]] = {
    Problem.DIFFERENT_BARRIERS: ("barrier", "error", "threads of a block are at different __syncthreads()"),
    Problem.SKIPPED_BARRIER: ("barrier", "error", "only part of a warp reaches __syncthreads()"),
    Problem.EXITED_PAST_BARRIER: ("barrier", "error", "only part of a block reaches __syncthreads()"),
    Problem.NOT_IN_MASK: ("warp-mask", "error", "lane {lane} takes part, but is not in its own mask {detail:#010x}"),
    Problem.MASKS_DIFFER: (
        "warp-mask",
        "error",
        "the mask {detail:#010x} of lane {lane} names lanes that give another",
    ),
    Problem.SKIPPED_MEETING: ("warp-mask", "error", "the mask {detail:#010x} names lane {lane}, which goes past"),
    Problem.ABSENT_SOURCE: ("warp-mask", "warning", _ABSENT_SOURCE),
}
_BY_WEIGHT = ("async-copy", "shared-race", "global-race", "flag", "same-value", "uninitialised")


class _Draft(NamedTuple):
    finding: Finding
    slot: int
    problem: int
    pc: int
    other_pc: int


def _order(draft: _Draft) -> tuple[int, ...]:
    """Compilers reorder an unrolled loop's accesses, so an overrun's first is the one that strays least.

    A line's first finding stands for the rest. If they lie between two allocations, the lower is more often to blame.
    """
    finding, strays = draft.finding, (False, 0)
    if finding.kind == "out-of-bounds" and finding.allocation and finding.address:
        strays = finding.address < finding.allocation[0], distance(finding.allocation, finding.address)
    return *strays, draft.pc, draft.other_pc, draft.problem


def _explains(cause: Finding, finding: Finding) -> bool:
    """A missing barrier also shows as a read of unwritten memory, and as stores that happen to agree."""
    kinds = (cause.kind, finding.kind)
    if kinds == ("out-of-bounds", "uninitialised"):
        return [side.place for side in cause.sides] == [finding.sides[0].place]
    if not all(kind in _BY_WEIGHT for kind in kinds):
        return False
    sides = finding.sides[:1] if finding.kind == "uninitialised" else finding.sides
    is_within = {side.place for side in sides} <= {side.place for side in cause.sides}
    is_milder = _BY_WEIGHT.index(cause.kind) < _BY_WEIGHT.index(finding.kind)
    return is_within and is_milder and (cause.severity == "error" or finding.severity == "warning")


class Explainer:
    """For one launch. What a race means depends on how its instructions behave throughout, so that is decided last."""

    def __init__(self, launch: Launch, sites: Sites, checker: Checker) -> None:
        self._launch, self._sites, self._checker = launch, sites, checker
        self._memory = cast(CheckedMemory, launch.kernel.storage.memory)
        self._drafts: dict[tuple[int, int, int, int], _Draft] = {}
        self._sides = Sides(launch, sites, checker)

    def hear(self, warp_address: int, instance_address: int, slot: int) -> int:
        warp, instance = Warp(warp_address), Instance(instance_address)
        key = slot, instance.problem, instance.pc, instance.other_pc
        if key not in self._drafts:
            self._drafts[key] = _Draft(self._explain(warp, instance), *key)
        return 0

    def findings(self) -> list[Finding]:
        drafts = sorted(self._drafts.values(), key=_order)
        judged = [self._counted(self._judged(draft), draft.slot) for draft in drafts if self._is_real(draft)]
        return [finding for finding in judged if not any(_explains(other, finding) for other in judged)]

    def _counted(self, finding: Finding, slot: int) -> Finding:
        return finding._replace(occurrences=self._checker.reports[slot].count[0]) if slot >= 0 else finding

    def _is_real(self, draft: _Draft) -> bool:
        if draft.problem in (Problem.SKIPPED_BARRIER, Problem.EXITED_PAST_BARRIER, Problem.SKIPPED_MEETING):
            flow, (access, wait) = self._sites.flow, map(self._sites.in_users_code, (draft.pc, draft.other_pc))
            if not self._checker.sites[draft.pc].rejoins:
                return False
            is_barrier = draft.problem != Problem.SKIPPED_MEETING
            return flow.comes_after(access, wait) or (is_barrier and flow.follows_in_each_pass(access, wait))
        if draft.problem != Problem.RACE:
            return True
        # Machine code makes some atomics on shared memory from a plain load and a loop.
        operations, pcs = self._sites.operations, (draft.pc, draft.other_pc)
        in_loop = any(operations[pc].has(Trait.SPIN) for pc in pcs)
        return not (in_loop and any(self._checker.sites[pc].peeks for pc in pcs))

    def of_fault(self, fault: KernelFault) -> Finding | None:
        """None if it has been reported already."""
        fault.is_reported = True
        if fault.kind is FaultKind.DEADLOCK or not isinstance(fault, WarpFault):
            return Finding("deadlock", "error", str(fault), self._launch.kernel.name)
        is_known = any((each.problem, each.pc) == (Problem.OUTSIDE, fault.pc) for each in self._drafts.values())
        if fault.kind is FaultKind.ILLEGAL_ADDRESS and is_known:
            return None
        cause, warp = fault.cause, fault.warp
        kind = "misaligned" if fault.kind is FaultKind.MISALIGNED_ADDRESS else "fault"
        if isinstance(cause, BadFree):
            kind = "double-free" if cause.is_repeated else "invalid-free"
        side = self._sides.of_warp(fault.pc, "access", warp, lowest_bit(warp.event_lanes))
        return Finding(kind, "error", str(cause), self._launch.kernel.name, (side,))

    def _earlier_side(self, warp: Warp, instance: Instance) -> Side:
        access, stamp = self._sites.operations[instance.other_pc].access, instance.other
        action = "asynchronous write" if stamp & ASYNCHRONOUS else _ACCESS_VERBS[access.kind if access else "load"]
        return self._sides.of_stamp(instance.other_pc, f"earlier {action}", warp, stamp)

    def _explain_use(self, warp: Warp, instance: Instance) -> Finding:
        is_sure, is_read = instance.problem == Problem.USED, instance.address >= LOCAL_WINDOW
        origin = self._sides.of_stamp(instance.pc, "read" if is_read else "shuffled", warp, instance.other)
        sides = (
            origin,
            self._sides.of_warp(instance.user_pc, "used" if is_sure else "perhaps used", warp, instance.lane),
        )
        severity: Severity = "error" if is_sure else "warning"
        if not is_read:
            message = _ABSENT_SOURCE.format(lane=(instance.other >> LANE_SHIFT) % WARP_SIZE, detail=instance.address)
            return Finding("warp-mask", severity, message, self._launch.kernel.name, sides)
        place = where_in_memory(self._launch, warp, instance.address, ["generic"])
        message = f"read of bytes that nothing has written, {place}"
        return Finding("uninitialised", severity, message, self._launch.kernel.name, sides, instance.address)

    def _overrun(self, pc: int, address: int) -> Allocation | None:
        """The allocation whose pointer a bad access has strayed from, if the kernel's parameters show that."""
        meant = self._sites.pointers.allocations_behind(pc, self._launch.parameters, self._memory)
        closest = min(meant, key=lambda each: distance(each, address), default=None)
        is_outside = closest and not 0 <= address - closest.address < closest.size
        return closest if closest and is_outside and distance(closest, address) < NEARBY_BYTES else None

    def _explain(self, warp: Warp, instance: Instance) -> Finding:
        if instance.problem >= Problem.USED:
            return self._explain_use(warp, instance)
        if instance.problem >= Problem.DIFFERENT_BARRIERS:
            return self._explain_misuse(warp, instance)
        address, verb = instance.address % 2**64, _VERBS[Notice(instance.use)]
        sides = [self._sides.of_warp(instance.pc, verb, warp, instance.lane)]
        place = where_in_memory(self._launch, warp, address, ["generic"])
        allocation = self._memory.nearest(address) if 1 << 32 < address < LOCAL_WINDOW else None
        severity: Severity
        if instance.problem in _BAD_ACCESSES:
            kind, severity, template = _BAD_ACCESSES[instance.problem]
            if (
                allocation
                and instance.problem in (Problem.OUTSIDE, Problem.FREED)
                and (overrun := self._overrun(instance.pc, address))
            ):
                kind, allocation, place = "out-of-bounds", overrun, self._memory.describe_by(overrun, address)
            elif address < LOCAL_WINDOW and self._memory.freed_at(address):
                kind = "use-after-free"
            message = template.format(access=f"{verb} of {count_of(instance.size, 'byte')}", place=place)
        else:
            sides.append(self._earlier_side(warp, instance))
            space = "shared" if address >= SHARED_WINDOW else "global"
            kind, severity, message = f"{space}-race", "error", f"race on {space} memory, {place}"
            if instance.problem == Problem.SAME_VALUE:
                kind, severity, message = "same-value", "warning", f"unordered stores of one value, {place}"
            elif instance.problem == Problem.NOT_ACQUIRED:
                message += ": the flag in between was read with no acquire, and no fence after it"
            elif instance.problem == Problem.NOT_ACQUIRED_BUT_SAFE:
                kind, severity, message = "flag", "warning", f"hand-over with no fence on the receiving side, {place}"
            elif instance.other & ASYNCHRONOUS:
                kind, message = "async-copy", f"{verb} of an asynchronous copy's target before waiting for it, {place}"
        return Finding(kind, severity, message, self._launch.kernel.name, tuple(sides), address, allocation)

    def _explain_misuse(self, warp: Warp, instance: Instance) -> Finding:
        kind, severity, template = _MISUSES[instance.problem]
        message = template.format(lane=instance.lane, detail=instance.address)
        is_waiting = instance.problem == Problem.DIFFERENT_BARRIERS
        sides = [self._sides.of_warp(instance.pc, "waiting" if is_waiting else "gone on", warp, instance.lane)]
        if instance.other_pc >= 0:
            sides.insert(is_waiting, self._sides.of_warp(instance.other_pc, "others waiting", warp, None))
        else:
            sides = [sides[0]._replace(action="")]
        return Finding(kind, severity, message, self._launch.kernel.name, tuple(sides))

    def _judged(self, draft: _Draft) -> Finding:
        finding, first, second = draft.finding, draft.pc, draft.other_pc
        if draft.problem == Problem.UNWRITTEN_SCRATCH and not self._checker.sites[first].is_used:
            return finding._replace(severity="warning", message=f"{finding.message}; the value is dropped")
        if draft.problem != Problem.RACE or not finding.kind.endswith("race"):
            return finding
        if min(self._checker.sites[first].scope, self._checker.sites[second].scope) > Scope.NONE:
            return finding._replace(message=f"{finding.message}: the scope of these atomics leaves one thread out")
        is_global = finding.kind == "global-race"
        later, earlier = finding.sides
        follows_read = earlier.action == "earlier read" and earlier.block != later.block
        if is_global and follows_read and self._sites.hands_over_without_fences:
            # In-place compaction counts on a load being over before the flag that is worked out from it is stored.
            message = finding.message.replace("race on", "write after a read, with only a relaxed flag between, in", 1)
            return finding._replace(kind="flag", severity="warning", message=message)
        if self._is_flag(first, second, is_global) or self._is_flag(second, first, is_global):
            message = finding.message.replace("race", "unordered test of a flag", 1).replace(" on ", " in ", 1)
            return finding._replace(kind="flag", severity="warning", message=message)
        return finding

    def _is_flag(self, read_pc: int, write_pc: int, is_global: bool) -> bool:
        """Whether a load looks at a word that moves one way, in a program that is content to see either value."""
        idioms, read, write = self._sites.idioms, self._checker.sites[read_pc], self._checker.sites[write_pc]
        access, writer = idioms.operations[read_pc].access, idioms.operations[write_pc]
        if access is None or access.kind != "load":
            return False
        if writer.has(Trait.ATOMIC):
            return (
                bool(read.peeks or is_global)
                if writer.has(Trait.IDEMPOTENT)
                else bool(read.peeks and idioms.only_tests(read_pc))
            )
        is_raised = write.values_seen == 1 and idioms.only_tests(read_pc)
        return not write.initialises and (is_raised or idioms.polls(read_pc))
