"""A debugging session: its breakpoints, and what happens at a stop."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Literal

from warploom.check.debug.breakpoints import Breakpoint, Index, Watchpoint, index_of
from warploom.check.debug.stop import Stop
from warploom.errors import InputError
from warploom.isa.state.addresses import LOCAL_WINDOW, SHARED_WINDOW

Action = Literal["resume", "step", "step_line", "abort"]
MOST_WATCHED_BYTES = 1 << 16
_POLL_SECONDS = 0.005


class Debugger:
    """Pass one to `Settings`. After a launch, `wait` returns the first stop, and `resume` or a step the next."""

    def __init__(self) -> None:
        self.breakpoints: list[Breakpoint] = []
        self.watchpoints: list[Watchpoint] = []
        self._numbers = count(1)
        self._devices: list[Callable[[], bool]] = []
        self._stops: SimpleQueue[Stop] = SimpleQueue()
        self._orders: SimpleQueue[tuple[Action, Stop]] = SimpleQueue()
        self._current: Stop | None = None

    def attach(self, is_idle: Callable[[], bool]) -> None:
        self._devices.append(is_idle)

    def break_at(self, where: str, block: Index | None = None, thread: Index | None = None) -> Breakpoint:
        if not where.strip():
            raise InputError("say where to break: at FUNCTION, FILE:LINE or FUNCTION+OFFSET")
        in_block, in_thread = (None if index is None else index_of(index) for index in (block, thread))
        self.breakpoints.append(point := Breakpoint(next(self._numbers), where.strip(), in_block, in_thread))
        return point

    def watch(self, address: int, size: int = 4, block: Index | None = None) -> Watchpoint:
        """`address` is generic: see `Stop.address`. A watchpoint in shared memory needs its `block`."""
        if not 0 < size <= MOST_WATCHED_BYTES:
            raise InputError(f"a watchpoint covers 1 to {MOST_WATCHED_BYTES:,} bytes")
        if LOCAL_WINDOW <= address < SHARED_WINDOW or (address >= SHARED_WINDOW and block is None):
            raise InputError("a watchpoint is in global memory, or in the shared memory of a given block")
        chosen = None if block is None or address < SHARED_WINDOW else index_of(block)
        self.watchpoints.append(point := Watchpoint(next(self._numbers), address, size, chosen))
        return point

    def delete(self, number: int | None = None) -> None:
        """Deletes a breakpoint or watchpoint, or all of them if no number is given."""
        if number is not None and all(each.number != number for each in self._all_points()):
            raise InputError(f"there is no breakpoint or watchpoint {number}")
        self.breakpoints = [each for each in self.breakpoints if number not in (None, each.number)]
        self.watchpoints = [each for each in self.watchpoints if number not in (None, each.number)]

    def on_stop(self, stop: Stop) -> tuple[Action, Stop]:
        """Called on the device's thread. Returns how to go on, and which thread to follow."""
        self._stops.put(stop)
        return self._orders.get()

    def finish(self) -> None:
        """Called when the program has ended."""

    def wait(self) -> Stop | None:
        """Returns the current or next stop, or None once all queued work has finished."""
        while self._current is None and not all(is_idle() for is_idle in self._devices):
            with suppress(Empty):
                self._current = self._stops.get(timeout=_POLL_SECONDS)
        return self._current

    def resume(self) -> Stop | None:
        return self._go_on("resume", None)

    def step(self, following: Stop | None = None) -> Stop | None:
        """Runs one instruction of the warp. Other warps run too, if it has to wait for them."""
        return self._go_on("step", following)

    def step_line(self, following: Stop | None = None) -> Stop | None:
        """Runs until the thread is at another source line."""
        return self._go_on("step_line", following)

    def abort(self) -> Stop | None:
        """Ends the kernel with an error."""
        return self._go_on("abort", None)

    def _all_points(self) -> list[Breakpoint | Watchpoint]:
        return [*self.breakpoints, *self.watchpoints]

    def _go_on(self, action: Action, following: Stop | None) -> Stop | None:
        if stop := self._current:
            self._current = None
            self._orders.put((action, following or stop))
        return self.wait()
