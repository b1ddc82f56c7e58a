"""Fuses the superblocks that a kernel enters most often."""

import ctypes
import threading
from collections import Counter
from collections.abc import Callable

import numpy as np

from warploom.compiler.codegen.fusion import Superblock, can_start_superblock, fused_handler
from warploom.compiler.linking.loader import LinkedKernel
from warploom.engine.functional.superblocks import LONGEST_SUPERBLOCK, SuperblockFormer, Watching
from warploom.isa.state.records import OP_BYTES
from warploom.native.records import Array, i64

WARM_INSTRUCTIONS = 1 << 16  # after this many from one pc, it pays to look in the cache for its fused handler
HOT_INSTRUCTIONS_PER_STEP = 400_000  # fusing this many saves nearly what compiling one costs, and later runs save all
_STEPS_PER_ACCESS = 4  # what a load or store adds to the cost of compiling; the handler itself adds as much
ENDLESS = 1 << 62


class HotCode:
    """One kernel's execution profile. It lasts across launches."""

    def __init__(
        self, kernel: LinkedKernel, workers: int, fuses: bool = True, watching: Watching | None = None
    ) -> None:
        self._watching = watching
        budgets = np.full((workers, len(kernel.operations)), WARM_INSTRUCTIONS if fuses else ENDLESS, np.int64)
        self.budgets = [Array.holding(i64, row) for row in budgets]
        self.instructions_before = 0  # of the kernel's launches that have ended
        self._heat: Counter[int] = Counter()  # instructions run from each pc, as far as workers have reported
        self._grants: dict[int, int] = {}  # the last budget given at each pc
        self._waiting: dict[int, Superblock] = {}  # not in the cache, and not yet worth compiling
        self._fused: set[int] = set()
        self._former: SuperblockFormer | None = None
        self._lock = threading.Lock()

    def warm(self, kernel: LinkedKernel, ops: int, outlook: Callable[[], float], pc: int) -> int:
        """A worker has used up its budget at `pc`. Gives it the next.

        The kernel is expected to run `outlook()` times as many instructions as it has run so far. The fused handler
        goes into the running launch's `ops`, and those of later launches.
        """
        with self._lock:
            is_replaced = self._watching and pc in self._watching.replaced
            if pc in self._fused or is_replaced or not can_start_superblock(kernel.operations[pc].form):
                return ENDLESS
            self._former = self._former or SuperblockFormer(kernel, self._watching)
            is_new, superblock = pc not in self._waiting, self._waiting.get(pc) or self._former.starting_at(pc)
            self._heat[pc] += self._grants.get(pc, WARM_INSTRUCTIONS)
            accesses = sum(step.form.main_address() is not None for step in superblock.steps)
            price = (len(superblock.steps) + (accesses + 1) * _STEPS_PER_ACCESS) * HOT_INSTRUCTIONS_PER_STEP
            pays = self._heat[pc] * max(outlook(), 1) >= price
            handler = fused_handler(superblock, only_if_cached=not pays) if pays or is_new else None
            if handler is None:
                self._waiting[pc], self._grants[pc] = superblock, max(self._heat[pc] // len(self.budgets), 1)
                return self._grants[pc]
            self._fused.add(pc)
            self._waiting.pop(pc, None)
            if len(superblock.steps) == LONGEST_SUPERBLOCK:  # what follows has been just as hot
                self._heat[pc + LONGEST_SUPERBLOCK] += self._heat[pc]
            handlers = self._watching.handlers if self._watching else kernel.handlers(timed=False)
            handlers.ops.view(np.int64)[pc * OP_BYTES // 8] = handler
            ctypes.c_int64.from_address(ops + pc * OP_BYTES).value = handler
            return ENDLESS
