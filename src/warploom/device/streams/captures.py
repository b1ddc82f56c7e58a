"""The recording of streams' work into a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from warploom.device.status import DeviceError, Status, require
from warploom.device.work.graphs import Edge, Graph, Node

_capture_numbers = count(1)


class CapturedStream(Protocol):
    frontier: Mapping[Node, Edge]

    def leave_capture(self) -> None: ...


@dataclass(eq=False)
class Capture:
    origin: CapturedStream
    graph: Graph
    streams: list[CapturedStream] = field(default_factory=list)
    valid: bool = True
    number: int = field(default_factory=lambda: next(_capture_numbers))

    def forbid(self, reason: str, status: Status = Status.CAPTURE_UNSUPPORTED) -> DeviceError:
        """A call that cannot be captured spoils the capture."""
        self.valid = False
        return DeviceError(status, reason)

    def close(self) -> None:
        self.graph.is_being_captured = False
        while self.streams:
            self.streams.pop().leave_capture()


def forbid_all(captures: Sequence[Capture], reason: str, status: Status = Status.CAPTURE_UNSUPPORTED) -> None:
    """Refuses a call if there are any, and spoils them."""
    for capture in captures:
        capture.valid = False
    require(not captures, reason, status)
