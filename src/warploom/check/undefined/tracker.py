"""Sets up taint tracking for a launch."""

import ctypes
import threading
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from warploom.check.records import Checker
from warploom.check.undefined.records import ByteTaint, RegisterTaint, SavedRow, TaintRule, TaintState
from warploom.check.undefined.rules import KernelRules
from warploom.check.undefined.tracking import track_taint
from warploom.compiler.codegen.handler import Half, handler_address
from warploom.compiler.linking.loader import LinkedKernel
from warploom.isa.state.records import WARP_SIZE, Grid, Op
from warploom.native.functions import compiled
from warploom.native.intrinsics import address_of, view
from warploom.native.records import Array, i64, size_of, u8

_Ops = Array[Op]
_kernel_rules: WeakKeyDictionary[LinkedKernel, KernelRules] = WeakKeyDictionary()


class TaintTracker:
    """Allocates one launch's taint state, when a cluster first needs it."""

    def __init__(self, kernel: LinkedKernel, grid: Grid, checker: Checker, handlers: np.ndarray) -> None:
        self._kernel, self._grid, self._checker, self._handlers = kernel, grid, checker, handlers
        self._states: list[TaintState] = []
        self._lock = threading.Lock()

    @cached_property
    def _tracking_grid(self) -> tuple[Grid, Array[int], Array[TaintRule], KernelRules]:
        """A copy of the grid in which `track_taint` replaces every handler."""
        kernel = self._kernel
        prepared = _kernel_rules.get(kernel) or _kernel_rules.setdefault(kernel, KernelRules(kernel))
        grid, ops, rules = Grid.new(), Array.new(u8, kernel.encoding.words.nbytes), prepared.rules.copy()
        ctypes.memmove(address_of(grid), address_of(self._grid), size_of(Grid))
        ctypes.memmove(address_of(ops), grid.ops, kernel.encoding.words.nbytes)
        grid.ops, rules["handler"] = address_of(ops), self._handlers
        for pc in np.flatnonzero(self._checker.sites.numpy(len(rules))["loads_argument"]):
            rules["handler"][pc] = handler_address(kernel.operations[pc].form, Half.WATCHED)
        view(_Ops, grid.ops).numpy(len(rules))["handler"] = compiled(track_taint, "compiling the checker").address
        return grid, ops, Array.holding(TaintRule, rules), prepared

    def new_taint(self) -> int:
        with self._lock:
            grid, _, rules, prepared = self._tracking_grid
        warps = self._checker.warps
        taint = TaintState.new(
            grid=grid,
            rules=rules,
            rows=prepared.rows,
            row_count=prepared.row_count,
            tainted=Array.new(i64, warps * prepared.row_count),
            registers=Array.new(RegisterTaint, warps * prepared.row_count),
            shared=Array.new(ByteTaint, grid.blocks_per_cluster * grid.shared_bytes),
            local=Array.new(ByteTaint, warps * WARP_SIZE * grid.local_bytes),
            local_origins=Array.new(i64, warps),
            saved=Array.new(SavedRow, prepared.most_rows),
        )
        self._states.append(taint)  # keeps its memory alive
        return address_of(taint)
