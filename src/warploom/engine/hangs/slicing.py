"""The backward slice of a loop: the bits of a warp that decide which way it goes and what it touches."""

import numpy as np

from warploom.compiler.linking.loader import LinkedKernel
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Register, RegisterFile
from warploom.isa.state.records import ALL_LANES, WARP_SIZE, Warp
from warploom.isa.traits import CLOCK_READS, Trait
from warploom.native.records import layout, size_and_alignment, size_of

Executed = tuple[int, int]  # a pc, and the lanes that ran it
_IRRELEVANT_FIELDS = "clock", "request", "watched_op", "event_lanes", "arguments", "round_robin_lane"


class LoopSlicer:
    def __init__(self, kernel: LinkedKernel) -> None:
        self._kernel = kernel
        self._masks: dict[tuple[Executed, ...], np.ndarray | None] = {}

    def relevant_bits(self, steps: tuple[Executed, ...]) -> np.ndarray | None:
        """The bits of a warp on which the course of a loop depends. None if it depends on the time."""
        if steps not in self._masks:
            mask, settled = np.zeros(self._kernel.registers.warp_bytes // 4, np.uint32), -1
            mask[: size_of(Warp) // 4] = ALL_LANES
            for name in _IRRELEVANT_FIELDS:
                offset, shape = layout(Warp).fields[name]
                mask[offset // 4 :][: size_and_alignment(shape)[0] // 4] = 0
            while (count := int(np.bitwise_count(mask).sum())) != settled:
                earlier, settled = mask.copy(), count
                if not self._trace_all_back(earlier, steps):
                    self._masks[steps] = None
                    return None
                mask |= earlier
            self._masks[steps] = mask
        return self._masks[steps]

    def _trace_all_back(self, mask: np.ndarray, steps: tuple[Executed, ...]) -> bool:
        at_pcs: dict[int | None, np.ndarray] = {}
        for pc, lanes in reversed(steps):
            is_idle = self._only_chooses_a_pause(pc, at_pcs)
            if not (is_idle or self._trace_back(mask, self._kernel.operations[pc], lanes)):
                return False
            at_pcs[pc] = mask.copy()
        return True

    def _only_chooses_a_pause(self, pc: int, later_masks: dict[int | None, np.ndarray]) -> bool:
        """Whether it is a branch that changes nothing relevant, as when a wait looks at the time to back off."""
        if self._kernel.operations[pc].branch_target is None:
            return False
        if (mask := later_masks.get(self._kernel.flow.meeting_point(pc))) is None:
            return False
        decided = self._kernel.flow.decided_by(pc)
        if not all(each.is_register_only or each.has(Trait.BRANCH, Trait.YIELD) for each in decided):
            return False
        results = (self._bits_of(mask, register, ALL_LANES) for each in decided for register in each.writes)
        return not any((words & bits).any() for words, bits in results)

    def _trace_back(self, mask: np.ndarray, operation: Operation, lanes: int) -> bool:
        """Turns what matters after an instruction into what matters before it."""
        results = [self._bits_of(mask, register, lanes) for register in operation.writes]
        has_effects = operation.form.has_effects and not operation.has(Trait.SLEEP)
        if not (has_effects or operation.has(Trait.SETS_CARRY) or any((at & bits).any() for at, bits in results)):
            return True
        for words, bits in results if not operation.is_guarded else ():
            words &= ~bits
        sees_all_lanes = operation.has(Trait.SEES_WARP)
        for register in operation.reads:
            words, bits = self._bits_of(mask, register, ALL_LANES if sees_all_lanes else lanes)
            words |= bits
        return not operation.has(*CLOCK_READS)

    def _bits_of(self, mask: np.ndarray, register: Register, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """A register's words of the mask, and the bits in them that belong to some lanes."""
        words, rows = mask[self._kernel.registers.place(register) // 4 :], register.rows
        if register.file is RegisterFile.DATA:
            bits = np.array([ALL_LANES * (lanes >> lane & 1) for lane in range(WARP_SIZE)] * rows, np.uint32)
        else:
            bits = np.full(rows, lanes if register.file is RegisterFile.PREDICATE else ALL_LANES, np.uint32)
        return words[: len(bits)], bits
