"""A functional run in which the instructions of interest first call back into Python."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from warploom.check.debug.breakpoints import Breakpoint, Watchpoint, block_index
from warploom.check.debug.debugger import Debugger
from warploom.check.debug.stop import Reason, Stop
from warploom.check.records import executing
from warploom.compiler.codegen.handler import Half, handler_address
from warploom.compiler.linking.loader import Handlers, LinkedKernel
from warploom.engine.faults import WarpFault
from warploom.engine.functional.simulator import FunctionalLaunch, FunctionalSimulator
from warploom.engine.launch import Launch
from warploom.engine.threads import Thread
from warploom.engine.warps.divergence import fail
from warploom.errors import FaultKind, KernelFault, WarploomError
from warploom.gpus import Gpu
from warploom.isa.program.instruction import SourceLine
from warploom.isa.program.module import Dim3
from warploom.isa.state.addresses import SHARED_WINDOW
from warploom.isa.state.records import OP_BYTES, WARP_SIZE, Grid, Op, Request, Warp
from warploom.native.functions import Callback
from warploom.native.intrinsics import address_of, call, lowest_bit, view
from warploom.native.records import Array

_Ops = Array[Op]


class DebuggedSimulator(FunctionalSimulator):
    def __init__(self, gpu: Gpu, debugger: Debugger) -> None:
        super().__init__(gpu, threads=1)
        self._debugger = debugger
        self._handlers: WeakKeyDictionary[LinkedKernel, Handlers] = WeakKeyDictionary()

    def prepare(self, kernel: LinkedKernel) -> None:
        if kernel not in self._handlers:
            self._handlers[kernel] = kernel.compile(lambda operation: Half.WHOLE)

    @contextmanager
    def _running(self, launch: Launch) -> Iterator[FunctionalLaunch]:
        with launch.running_on(self._gpu, timed=False, handlers=self._handlers[launch.kernel]) as grid:
            hooks = _Hooks(self._debugger, launch, grid)
            try:
                yield self._spread(launch, grid, hot_code=None)
            except WarpFault as fault:
                if hooks.failure:
                    raise hooks.failure from None
                hooks.stop("fault", str(fault.cause), fault.warp, fault.pc, fault.warp.event_lanes)
                raise


class _Stepping(NamedTuple):
    warp: Warp
    block: Dim3
    lane: int
    leaving: SourceLine | None  # the line to step out of; None to stop at the next instruction


class _Hooks:
    def __init__(self, debugger: Debugger, launch: Launch, grid: Grid) -> None:
        self.failure: Exception | None = None
        self._debugger, self._launch, self._grid = debugger, launch, grid
        self._operations = launch.kernel.operations
        self._ops = view(_Ops, grid.ops).numpy(len(self._operations))
        self._own_handlers = self._ops["handler"].copy()
        self._writers = [pc for pc, each in enumerate(self._operations) if each.access and each.access.kind != "load"]
        self._hook = Callback(self._hooked_handler, arity=4, on_failure=0)
        self._request = Request.new()
        self._stepping: _Stepping | None = None
        self._place_hooks()

    def _place_hooks(self) -> None:
        self._breakpoints: defaultdict[int, list[Breakpoint]] = defaultdict(list)
        for point in self._debugger.breakpoints:
            for pc in point.pcs(self._launch.kernel):
                self._breakpoints[pc].append(point)
                point.is_placed = True
        handlers = self._ops["handler"]
        handlers[:] = self._hook.address if self._stepping else self._own_handlers
        handlers[[*self._breakpoints, *(self._writers if self._debugger.watchpoints else ())]] = self._hook.address

    def stop(self, reason: Reason, message: str, warp: Warp, pc: int, lanes: int) -> None:
        stop = Stop(reason, message, self._launch, warp, pc, lowest_bit(lanes), [])
        action, followed = self._debugger.on_stop(stop)
        leaving = followed.source if action == "step_line" else None
        steps = action in ("step", "step_line")
        self._stepping = _Stepping(followed.warp, followed.block, followed.lane, leaving) if steps else None
        stop.is_over.append(True)
        if action == "abort" and reason != "fault":
            raise WarploomError("the debugger ended the kernel")
        self._place_hooks()

    def _hooked_handler(self, warp_address: int, op: int, active: int, last: int) -> int:
        """A handler that runs exactly one instruction, whatever `last` is."""
        warp, pc = Warp(warp_address), (op - self._grid.ops) // OP_BYTES
        lanes = executing(warp, Op(op), active)
        try:
            if not warp.meeting:
                self._stop_if_wanted(warp, pc, active, lanes)
            watched = self._watched_bytes(warp) if lanes and self._operations[pc].access else []
            targets = self._targets(warp, pc, active) if watched else []
            call(int(self._own_handlers[pc]), warp, op, active, op)
            for point, old in watched:
                self._stop_if_changed(warp, pc, lanes, targets, point, old)
        except Exception as failure:  # native code cannot unwind, so the warp faults instead
            self.failure = failure
            fail(warp, FaultKind.TRAP, active, 0)
        return op

    def _stop_if_wanted(self, warp: Warp, pc: int, active: int, lanes: int) -> None:
        instruction, stepping = self._operations[pc].instruction, self._stepping
        if stepping and not instruction.implicit:
            if not stepping.warp.live or block_index(stepping.warp) != stepping.block:
                return self._stop_before("step", "the warp has exited, and this one runs next", warp, pc, active)
            own = active & 1 << stepping.lane
            is_users = not (instruction.source and instruction.source.in_toolkit_header)
            is_own_or_gone = own or not warp.live >> stepping.lane & 1
            has_left = is_users and instruction.source != stepping.leaving and is_own_or_gone
            if address_of(warp) == address_of(stepping.warp) and (stepping.leaving is None or has_left):
                return self._stop_before("step", "stepped", warp, pc, own or active)
        for point in self._breakpoints.get(pc, ()):
            if wanted := point.lanes_wanted(warp, lanes):
                point.hits += 1
                return self._stop_before("breakpoint", f"breakpoint {point.number}", warp, pc, wanted)

    def _stop_before(self, reason: Reason, message: str, warp: Warp, pc: int, lanes: int) -> None:
        warp.pc = pc  # chained handlers do not keep `warp.pc` current
        self.stop(reason, message, warp, pc, lanes)

    def _watched_bytes(self, warp: Warp) -> list[tuple[Watchpoint, bytes]]:
        thread, watched = Thread(self._launch.services.memory, warp, 0), []
        for point in self._debugger.watchpoints:
            if point.block is None or self._cluster_of(point.block) == self._cluster_of(block_index(warp)):
                with suppress(KernelFault):  # unmapped bytes cannot change
                    watched.append((point, thread.read(point.address, point.size)))
        return watched

    def _cluster_of(self, block: Dim3) -> list[int]:
        return [index // side for index, side in zip(block, self._launch.cluster, strict=True)]

    def _targets(self, warp: Warp, pc: int, active: int) -> list[int]:
        """Each lane's generic address."""
        operation, op, warp.request = self._operations[pc], self._grid.ops + pc * OP_BYTES, self._request
        if not operation.access or operation.form.definition.converged:
            return []
        call(handler_address(operation.form, Half.ISSUE), warp, op, active, op)
        window = SHARED_WINDOW if operation.access.space in ("shared", "cluster") else 0
        return [window + address for address in self._request.addresses.numpy(WARP_SIZE).tolist()]

    def _stop_if_changed(
        self, warp: Warp, pc: int, lanes: int, targets: list[int], point: Watchpoint, old: bytes
    ) -> None:
        new = Thread(self._launch.services.memory, warp, 0).read(point.address, point.size)
        access = self._operations[pc].access
        if new != old and access:
            first = next(at for at in range(point.size) if new[at] != old[at])
            changed = point.address + first
            writers = sum(1 << lane for lane, at in enumerate(targets) if 0 <= changed - at < access.lane_bytes)
            start = first - first % 8
            before, after = (int.from_bytes(each[start : start + 8], "little") for each in (old, new))
            point.hits += 1
            message = f"watchpoint {point.number}: {point.address + start:#x} changed from {before:#x} to {after:#x}"
            self.stop("watchpoint", message, warp, pc, writers & lanes or lanes)
