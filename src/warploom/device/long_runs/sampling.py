"""Estimates the cycles of launches that repeat, from those of them that were timed."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from warploom.engine.launch import KernelCounts

# The first finds cold caches, the second is the first fair sample, and the third measures the error of using it.
FIRST_TIMED = 3
KEPT_SAMPLES = 32
ALIKE = 0.1  # launches whose instruction counts differ by more than this share say little about each other


@dataclass
class _Series:
    launches: int = 0
    samples: deque[KernelCounts] = field(default_factory=lambda: deque(maxlen=KEPT_SAMPLES))
    has_strayed: bool = False
    checked_cycles: int = 0
    missed_cycles: int = 0

    def nearest(self, instructions: int) -> KernelCounts:
        newest_first = list(self.samples)[::-1]
        return min(newest_first, key=lambda sample: abs(sample.warp_instructions - instructions))

    def is_covered(self, instructions: int) -> bool:
        return abs(self.nearest(instructions).warp_instructions - instructions) <= ALIKE * instructions


class Sampler:
    """A series is the launches of one kernel with one shape."""

    def __init__(self, period: int, overhead_cycles: int) -> None:
        self._period = period
        self._overhead = overhead_cycles
        self._series: defaultdict[Hashable, _Series] = defaultdict(_Series)

    def wants(self, key: Hashable) -> bool:
        """Whether the next launch of a series should be timed."""
        series = self._series[key]
        return series.launches < FIRST_TIMED or series.has_strayed or series.launches % self._period == 0

    def learn(self, key: Hashable, timed: KernelCounts) -> None:
        series = self._series[key]
        if series.samples and timed.cycles:
            series.checked_cycles += timed.cycles
            series.missed_cycles += abs((self._guess(series, timed).cycles or 0) - timed.cycles)
            series.has_strayed = not series.is_covered(timed.warp_instructions)
        if series.launches:
            series.samples.append(timed)
        series.launches += 1

    def estimate(self, key: Hashable, untimed: KernelCounts) -> tuple[KernelCounts, float]:
        """Also gives how far off the same method has been on the series' timed launches, as a share of their cycles."""
        series = self._series[key]
        series.launches += 1
        series.has_strayed = not series.is_covered(untimed.warp_instructions)
        return self._guess(series, untimed), series.missed_cycles / series.checked_cycles

    def _guess(self, series: _Series, counts: KernelCounts) -> KernelCounts:
        sample = series.nearest(counts.warp_instructions)
        scale = counts.warp_instructions / max(sample.warp_instructions, 1)
        cycles = self._overhead + round(((sample.cycles or 0) - self._overhead) * scale)
        # Counters are integers, and rates are not.
        metrics = {
            name: round(value * scale) if isinstance(value, int) else value for name, value in sample.metrics.items()
        }
        metrics["ipc"] = counts.warp_instructions / max(cycles, 1)
        return KernelCounts(counts.warp_instructions, counts.thread_instructions, cycles, metrics)
