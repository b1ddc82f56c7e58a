"""The program's own clocks, which stand still while we simulate what a GPU would have done beside the program.

c/clock.c is the other end. It reads them from a page that both processes map.
"""

import time
from mmap import PAGESIZE

from warploom.device.settings import ProgramClock
from warploom.memory.shared_file import SharedFile

# The state is how far the clocks lag behind the real ones, or while they are paused, minus what CLOCK_MONOTONIC shows.
_STATE, _HOST_FUNCTIONS_SLEPT = range(2)


class SharedClock(ProgramClock):
    """Times are in nanoseconds. Only the thread that simulates pauses it."""

    def __init__(self) -> None:
        self.file = SharedFile(PAGESIZE)
        self._words = self.file.view(PAGESIZE).cast("q")
        self._lag = 0
        self._paused_at: tuple[int, float] | None = None  # by the real clock and the simulated one

    @property
    def host_functions_slept_ns(self) -> int:
        return self._words[_HOST_FUNCTIONS_SLEPT]

    def pause(self, simulated_ns: float) -> None:
        real = time.monotonic_ns()
        self._paused_at = self._paused_at or (real, simulated_ns)
        self._words[_STATE] = -self._reading(self._paused_at, real, simulated_ns)

    def resume(self, simulated_ns: float) -> None:
        if self._paused_at:
            real = time.monotonic_ns()
            self._words[_STATE] = self._lag = real - self._reading(self._paused_at, real, simulated_ns)
            self._paused_at = None

    def _reading(self, paused_at: tuple[int, float], real: int, simulated_ns: float) -> int:
        """During a pause they move with simulated time, but never faster than real time."""
        return paused_at[0] - self._lag + min(int(simulated_ns - paused_at[1]), real - paused_at[0])
