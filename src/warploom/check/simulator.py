"""A functional run that the checker watches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from warploom.check.analysis.instrumentation import Sites
from warploom.check.explaining import Explainer
from warploom.check.memory.allocator import CELL_STRIDE, CheckedMemory, shadow
from warploom.check.races.release_acquire import FAR_OBJECT_ENTRIES
from warploom.check.records import FAR_OBJECTS, FAR_SLOTS, NEAR_OBJECTS, REPORT_SLOTS, TICK_LIMIT, Checker, Report, Site
from warploom.check.undefined.rules import Follower
from warploom.check.watcher import BARRIER_CLOCKS, BLOCK_STATE_BYTES, WARP_CLOCKS, WARP_STATE_BYTES, step, watch
from warploom.engine.calls import STACK_POINTER, frame_of
from warploom.engine.launch import Launch
from warploom.engine.loader import LinkedKernel
from warploom.errors import KernelFault, UnsupportedError
from warploom.functional.hot_code import HotCode
from warploom.functional.simulator import FunctionalLaunch, FunctionalSimulator
from warploom.functional.worker import work
from warploom.gpus import Gpu
from warploom.native.functions import Callback, compiled
from warploom.native.intrinsics import address_of
from warploom.native.records import Array, i64
from warploom.program.operands import RegisterFile, physical_register
from warploom.results.findings import Finding
from warploom.sizes import round_up
from warploom.state.records import ROW_BYTES, WARP_SIZE, Extent, Grid

_COMPILING = "compiling the checker"
_MACHINE_STACK_POINTER = physical_register(RegisterFile.DATA, 1)
_INSTRUCTIONS_ALONE = 1 << 20  # so that a small launch, and the start of a large one, go the same way every time
_MARK = 0x5A17_C4EC << 32  # no storage holds this by chance


class CheckedSimulator(FunctionalSimulator):
    """The launch's memory must be a `CheckedMemory`. `found` hears of each finding when its launch ends."""

    def __init__(self, gpu: Gpu, threads: int, found: Callable[[Finding], None]) -> None:
        super().__init__(gpu, threads)
        self._threads, self._found = threads, found
        self._prepared: WeakKeyDictionary[LinkedKernel, tuple[Sites, HotCode]] = WeakKeyDictionary()
        self._far_objects = Array.new(i64, FAR_OBJECTS * FAR_OBJECT_ENTRIES)

    def prepare(self, kernel: LinkedKernel) -> None:
        if kernel not in self._prepared:
            compiled(work)
            compiled(watch, _COMPILING)
            sites = Sites(kernel, compiled(step, _COMPILING).address)
            self._prepared[kernel] = sites, HotCode(kernel, self._threads, watching=sites.watching)

    @contextmanager
    def _running(self, launch: Launch) -> Iterator[FunctionalLaunch]:
        sites, hot_code = self._prepared[launch.kernel]
        with launch.running_on(self._gpu, timed=False, handlers=sites.handlers) as grid:
            checker = self._checker(launch, grid, sites)
            explainer = Explainer(launch, sites, checker)
            on_report = Callback(explainer.hear, arity=3, on_failure=0)
            new_trials = Callback(
                Follower(launch.kernel, grid, checker, sites.unfused).new_trials, arity=0, on_failure=0
            )
            checker.on_report, checker.new_trials = on_report.address, new_trials.address
            grid.watcher, grid.watcher_state = compiled(watch, _COMPILING).address, address_of(checker)
            last: Finding | None = None
            running = self._spread(launch, grid, hot_code)
            running.instructions_alone = _INSTRUCTIONS_ALONE
            try:
                yield running
            except KernelFault as fault:
                last = explainer.of_fault(fault)
                raise
            finally:
                on_report.raise_failure()
                new_trials.raise_failure()
                if checker.ticks[0] >= TICK_LIMIT:
                    raise UnsupportedError("the program has run more blocks and barriers than one check can follow")
                for finding in filter(None, (*explainer.findings(), last)):
                    self._found(finding)

    def _checker(self, launch: Launch, grid: Grid, sites: Sites) -> Checker:
        common, kernel, warps = shadow(), launch.kernel, grid.warps_per_block * grid.blocks_per_cluster
        number = next(common.launch_numbers)
        read_only = sites.pointers.read_only(launch.parameters, cast(CheckedMemory, kernel.storage.memory))
        checker = Checker.new(
            is_threaded=self._threads > 1,
            sites=Array.holding(Site, sites.records.copy()),
            site_pcs=sites.pcs,
            strong_sites=sites.strong_counts,
            reports=Array.new(Report, REPORT_SLOTS),
            generation=_MARK + number,
            states=common.states,
            cells=common.cells,
            cell_stride=CELL_STRIDE,
            sectors=common.sectors,
            lines=common.lines,
            read_only=Array.holding(Extent, np.array(read_only, np.int64)),
            read_only_count=len(read_only),
            global_shift=sites.global_shift,
            shared_shift=sites.shared_shift,
            ticks=common.ticks,
            owners=common.owners,
            first_tick=common.ticks[0],
            first_name=number << 32,
            warps=warps,
            width=2 * (warps + FAR_SLOTS * sites.orders_clusters),
            far_objects=address_of(self._far_objects) * sites.orders_clusters,
            has_objects=sites.has_objects,
            shared_end=grid.reserved_shared_bytes + kernel.shared_bytes + launch.dynamic_shared_bytes,
        )
        checker.frame_end, checker.stack_place = _local_bounds(kernel)
        _extend_blocks(grid, checker)
        return checker


def _local_bounds(kernel: LinkedKernel) -> tuple[int, int]:
    if kernel.isa == "sass":
        return 0, kernel.registers.place(_MACHINE_STACK_POINTER)
    function = kernel.storage.function(kernel.name)
    ends = (offset + function.variables[name].size for name, offset in frame_of(function).offsets.items())
    has_stack = any(STACK_POINTER in each.writes for each in kernel.operations[:1])
    return round_up(max(ends, default=0), 4), kernel.registers.place(STACK_POINTER) if has_stack else 0


def _extend_blocks(grid: Grid, checker: Checker) -> None:
    """Makes room for the checker's state at the end of each block's storage."""

    def take(size: int) -> int:
        grid.block_bytes += round_up(size, ROW_BYTES)
        return grid.block_bytes - round_up(size, ROW_BYTES)

    objects = NEAR_OBJECTS * (checker.width + 1) * checker.has_objects
    checker.block_state = take(BLOCK_STATE_BYTES + 8 * (BARRIER_CLOCKS * checker.width + objects))
    checker.shared_cell_stride = 8 * grid.shared_bytes >> checker.shared_shift
    checker.shared_cells = take(3 * checker.shared_cell_stride)
    checker.warp_state_bytes = round_up(WARP_STATE_BYTES + 8 * WARP_CLOCKS * checker.width, ROW_BYTES)
    checker.warp_states = take(grid.warps_per_block * checker.warp_state_bytes)
    checker.cleared_bytes = grid.block_bytes - checker.block_state
    checker.shared_states = take(grid.shared_bytes)
    checker.local_states = take(grid.warps_per_block * WARP_SIZE * grid.local_bytes)
