"""Points in a stream that the host and other streams can wait for."""

from collections.abc import Mapping
from dataclasses import dataclass

from warploom.device.schedule.queue import WorkQueue
from warploom.device.status import DeviceError, Status, require
from warploom.device.streams.captures import Capture
from warploom.device.tasks import FINISHED, Task
from warploom.device.work.base import Work
from warploom.device.work.graphs import Edge, Node


class Event:
    def __init__(self, queue: WorkQueue, timed: bool = True) -> None:
        self.timed = timed
        self.task: Task | None = None
        self.captured: tuple[Capture, Mapping[Node, Edge]] | None = None
        self._queue = queue

    def synchronize(self) -> None:
        self._queue.wait(self._uncaptured_task())

    def query(self) -> bool:
        return self._queue.query(self._uncaptured_task())

    def milliseconds_until(self, later: "Event") -> float:
        """In simulated time."""
        self.check_device(later._queue)
        start, end = self._uncaptured_task(spoils=False), later._uncaptured_task(spoils=False)
        recorded = self.task and later.task and self.timed and later.timed
        require(recorded, "both events must be timed and recorded", Status.INVALID_HANDLE)
        require(all(map(self._queue.has_reached, (start, end))), "an event has not happened yet", Status.NOT_READY)
        return (end.time_ns - start.time_ns) / 1e6

    def check_device(self, queue: WorkQueue) -> None:
        require(queue is self._queue, "the event belongs to another context", Status.INVALID_HANDLE)

    def _uncaptured_task(self, spoils: bool = True) -> Task:
        if self.captured:
            capture = self.captured[0]
            require(capture.streams, "the event's capture has ended")
            if spoils:
                capture.valid = False
            raise DeviceError(Status.CAPTURED_EVENT, "the event was recorded in a capture")
        return self.task or FINISHED


@dataclass(frozen=True)
class RecordEvent(Work):
    event: Event


@dataclass(frozen=True)
class WaitForEvent(Work):
    event: Event
