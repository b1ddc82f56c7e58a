"""The simulated time that a process has reached. Its calls, waits and sleeps advance it, and its computing does not."""

import threading
from dataclasses import dataclass

from warploom.device.tasks import FINISHED, Task

# A query costs what it does on an H100's host. Each further one costs more, so that a loop of them soon ends.
_QUERY_NS, _QUERY_GROWTH, _LONGEST_QUERY_NS = 200.0, 1.25, 1e6


@dataclass(eq=False, slots=True)
class HostThread:
    """A thread of the program."""

    time_ns: float | None = None  # after its latest call or sleep, if it has used a device
    task: Task = FINISHED  # its latest work


class _Current(threading.local):
    def __init__(self) -> None:
        self.caller = HostThread()


class Clock:
    """No work is queued before `now_ns`, so the devices can always be simulated up to that time."""

    def __init__(self) -> None:
        self.now_ns = 0.0
        self._query_ns = _QUERY_NS
        self.current, self._latest_caller = _Current(), HostThread()

    def advance_to(self, time_ns: float) -> None:
        if time_ns > self.now_ns:
            self.now_ns = time_ns

    def has_reached(self, task: Task) -> bool:
        return task.done and task.time_ns <= self.now_ns

    def charge_launch(self, cost_ns: float) -> None:
        self.now_ns, self._query_ns = self.now_ns + cost_ns, _QUERY_NS

    def end_of_query(self) -> float:
        """When a call that looks at busy devices returns, if it begins now."""
        cost_ns, self._query_ns = self._query_ns, min(self._query_ns * _QUERY_GROWTH, _LONGEST_QUERY_NS)
        return self.now_ns + cost_ns

    def note_call(self, task: Task | None = None) -> None:
        """The caller has queued a task, or learnt of the devices' progress."""
        caller = self._latest_caller = self.current.caller
        caller.time_ns, caller.task = self.now_ns, task or caller.task

    def is_driven_by(self, caller: HostThread) -> bool:
        """Whether the thread has unfinished work, or was the last to make a call."""
        return caller is self._latest_caller or not caller.task.done

    def charge_sleep(self, caller: HostThread, length_ns: float) -> float:
        """Gives the sleep's end. It counts from the caller's own time, since several threads' sleeps overlap."""
        if caller.time_ns is None:
            end_ns = self.now_ns + length_ns
        else:
            end_ns = caller.time_ns = caller.time_ns + length_ns
        self.advance_to(end_ns)
        return end_ns
