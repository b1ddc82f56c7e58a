"""Says what each instruction does with marked values, and makes room for following them."""

import ctypes
import threading
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from warploom.check.analysis import instructions
from warploom.check.analysis.instructions import GLOBAL_SPACES, only_loads, operand_registers, rows_in, spaces
from warploom.check.analysis.patterns import Idioms
from warploom.check.records import Checker
from warploom.check.undefined.records import Flow, Held, Marks, Passage, Row, Saved, Trials
from warploom.check.undefined.tracking import follow
from warploom.engine.loader import LinkedKernel
from warploom.engine.operations import Operation
from warploom.engine.paths import KernelFlow
from warploom.handlers.handler import Half, handler_address
from warploom.handlers.traits import ENDINGS, Trait
from warploom.native.functions import compiled
from warploom.native.intrinsics import address_of, view
from warploom.native.records import Array, dtype_of, i64, layout, shape_of, size_of, u8
from warploom.program.operands import Register, RegisterFile, physical_register
from warploom.state.records import ROW_BYTES, WARP_SIZE, Grid, Op

_Ops = Array[Op]
_SLOTS_OFFSET = layout(Op).fields["slots"].offset
_PURE_WITH_WARP = Trait.MEMBER_MASK, Trait.SHUFFLE, Trait.MATRIX_PRODUCT, Trait.CONVERTS_ADDRESS


def _lasts(operation: Operation) -> bool:
    stores = "global" in spaces(operation) and not only_loads(operation)
    return stores or operation.has(*ENDINGS)


def _passage(pc: int, operation: Operation, flow: KernelFlow) -> Passage:
    has = operation.has
    if has(Trait.BRANCH, Trait.JUMP):
        return Passage.DECIDES if any(map(_lasts, flow.decided_by(pc))) else Passage.STEERS
    if has(Trait.LOAD) or (has(Trait.MATRIX_ROWS) and only_loads(operation)):
        return Passage.LOADS
    if has(Trait.STORE, Trait.MATRIX_ROWS) and not has(Trait.ASYNC):
        return Passage.STORES
    if operation.access or _lasts(operation):
        return Passage.DECIDES
    # A trial must leave nothing behind but its results.
    is_pure = operation.is_register_only or (has(*_PURE_WITH_WARP) and not has(Trait.WARPGROUP))
    if not (is_pure and operation.writes) or has(Trait.SETS_CARRY):
        return Passage.STEERS
    return Passage.COPIES if has(Trait.PASSES_BITS) else Passage.COMPUTES


def _rivals(operation: Operation, rows: list[instructions.Row], first: int) -> dict[int, int]:
    """As `Row.rival` has them, for the sources of a test for equality. Those start at `first`."""
    compared = [slot for slot in operation.slots if slot.read and not slot.written][:2]
    if not operation.has(Trait.EQUALITY) or len(compared) < 2:
        return {}
    sides = [
        [rows.index(row, first) for row in rows_in([slot.content])]
        if isinstance(slot.content, Register)
        else [-_SLOTS_OFFSET - 4 * slot.position - at for at in range(0, slot.size, 4)]
        for slot in compared
    ]
    return dict(zip(*sides, strict=False)) | dict(zip(*sides[::-1], strict=False))


class _Plan:
    def __init__(self, kernel: LinkedKernel) -> None:
        flows, rows, rivals = [], list[instructions.Row](), dict[int, int]()
        idioms = Idioms(kernel.operations)
        for pc, operation in enumerate(kernel.operations):
            passage, guard = _passage(pc, operation, kernel.flow), [operation.guard] if operation.guard else []
            address, sources = operand_registers(operation, operation.form.main_address()), operation.reads
            for register in (*guard, *address):
                sources.remove(register)
            bounds = [len(rows)]
            for part in (guard, address, sources, operation.writes):
                rows += rows_in(part)
                bounds.append(len(rows))
            rivals |= _rivals(operation, rows, bounds[2])
            bare_handler = handler_address(operation.form) if passage <= Passage.STORES else 0
            calls_host = operation.form.definition.access == "service"
            copies_structure = passage is Passage.STORES and idioms.copies_a_structure(pc)
            may_be_global = bool(spaces(operation) & GLOBAL_SPACES)
            flows.append((0, passage, bare_handler, may_be_global, copies_structure, calls_host, *bounds))
        self.flows = np.array(flows, dtype_of(shape_of(Flow)))
        self.most_rows = int((self.flows["end"] - self.flows["first"]).max())
        numbers: dict[instructions.Row, int] = {}
        described = [
            (
                numbers.setdefault((file, number), len(numbers)),
                kernel.registers.place(physical_register(file, number)),
                ROW_BYTES if file is RegisterFile.DATA else 4,
                file.row_bits == 1,
                file not in (RegisterFile.DATA, RegisterFile.PREDICATE),
                rivals.get(index, 0),
            )
            for index, (file, number) in enumerate(rows)
        ]
        self.rows, self.row_count = Array.holding(Row, np.array(described, dtype_of(shape_of(Row)))), len(numbers)


_plans: WeakKeyDictionary[LinkedKernel, _Plan] = WeakKeyDictionary()


class Follower:
    """For one launch."""

    def __init__(self, kernel: LinkedKernel, grid: Grid, checker: Checker, handlers: np.ndarray) -> None:
        self._kernel, self._grid, self._checker, self._handlers = kernel, grid, checker, handlers
        self._trials: list[Trials] = []
        self._lock = threading.Lock()

    @cached_property
    def _slow_launch(self) -> tuple[Grid, Array[int], Array[Flow], _Plan]:
        """A copy of the grid in which `follow` stands in for every handler."""
        kernel = self._kernel
        plan = _plans.get(kernel) or _plans.setdefault(kernel, _Plan(kernel))
        grid, ops, flows = Grid.new(), Array.new(u8, kernel.encoding.words.nbytes), plan.flows.copy()
        ctypes.memmove(address_of(grid), address_of(self._grid), size_of(Grid))
        ctypes.memmove(address_of(ops), grid.ops, kernel.encoding.words.nbytes)
        grid.ops, flows["handler"] = address_of(ops), self._handlers
        for pc in np.flatnonzero(self._checker.sites.numpy(len(flows))["loads_argument"]):
            flows["handler"][pc] = handler_address(kernel.operations[pc].form, Half.WATCHED)
        view(_Ops, grid.ops).numpy(len(flows))["handler"] = compiled(follow, "compiling the checker").address
        return grid, ops, Array.holding(Flow, flows), plan

    def _new_trials(self) -> Trials:
        grid, _, flows, plan = self._slow_launch
        warps = self._checker.warps
        return Trials.new(
            grid=grid,
            flows=flows,
            rows=plan.rows,
            row_count=plan.row_count,
            marked=Array.new(i64, warps * plan.row_count),
            marks=Array.new(Marks, warps * plan.row_count),
            shared=Array.new(Held, grid.blocks_per_cluster * grid.shared_bytes),
            local=Array.new(Held, warps * WARP_SIZE * grid.local_bytes),
            stacked=Array.new(i64, warps),
            saved=Array.new(Saved, plan.most_rows),
        )

    def new_trials(self) -> int:
        with self._lock:
            self._trials.append(trials := self._new_trials())
        return address_of(trials)
