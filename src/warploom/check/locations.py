"""Says where in the user's source, and in which thread, something happened."""

from typing import cast

from warploom.check.analysis.instrumentation import InstrumentedKernel
from warploom.check.epochs import TICKS_PER_OWNER, lane_of, tick_of, warp_number
from warploom.check.records import Checker, own_state
from warploom.compiler.operations import location
from warploom.engine.launch import Launch
from warploom.isa.binary.demangle import demangle
from warploom.isa.program.module import Dim3
from warploom.isa.program.printer import format_instruction
from warploom.isa.state.records import WARP_SIZE, Warp
from warploom.results.findings import Side


def _unravel(number: int, sizes: Dim3) -> Dim3:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])


class Locator:
    def __init__(self, launch: Launch, sites: InstrumentedKernel, checker: Checker) -> None:
        self._launch, self._sites, self._checker = launch, sites, checker

    def _at(self, pc: int, action: str, block: Dim3, thread: int | None, latest_call: int) -> Side:
        kernel = self._launch.kernel
        shown = kernel.operations[self._sites.in_users_code(pc, latest_call)]
        file, line = shown.instruction.source or (None, None)
        place = location(kernel.storage.module, shown.function, shown.instruction)
        text = format_instruction(kernel.operations[pc].instruction).strip()
        index = None if thread is None else _unravel(thread, self._launch.block)
        return Side(action, demangle(shown.function), file, line, place, text, block, index)

    def of_warp(self, pc: int, action: str, warp: Warp, lane: int | None) -> Side:
        block, thread = warp.block.index, None if lane is None else warp.index * WARP_SIZE + lane
        latest_call = own_state(self._checker, warp).latest_call
        return self._at(pc, action, (block[0], block[1], block[2]), thread, latest_call)

    def of_epoch(self, pc: int, action: str, warp: Warp, epoch: int) -> Side:
        """Locates the thread that an epoch names. `warp` may be any warp of the launch."""
        launch = self._launch
        number = self._checker.owners[tick_of(epoch) // TICKS_PER_OWNER] - self._checker.first_id
        rank, index = divmod(warp_number(epoch), warp.grid.warps_per_block)
        clusters = cast(Dim3, tuple(size // side for size, side in zip(launch.grid, launch.cluster, strict=True)))
        parts = zip(_unravel(number, clusters), launch.cluster, _unravel(rank, launch.cluster), strict=True)
        block = cast(Dim3, tuple(cluster * side + within for cluster, side, within in parts))
        return self._at(pc, action, block, index * WARP_SIZE + lane_of(epoch), -1)
