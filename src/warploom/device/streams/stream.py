"""Ordered queues of work, and the rules by which those of a device wait for each other."""

import ctypes
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

from warploom.device.schedule.commands import Origin
from warploom.device.schedule.queue import WorkQueue
from warploom.device.status import DeviceError, Status, require
from warploom.device.streams.captures import Capture, forbid_all
from warploom.device.streams.events import Event, RecordEvent, WaitForEvent
from warploom.device.tasks import FINISHED, Task
from warploom.device.work.base import Batch, Work
from warploom.device.work.executables import Executable
from warploom.device.work.graphs import PLAIN_EDGE, Conditional, Edge, Graph, Node, graphs_in
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Extent, Fill, Region

_SPARE_STREAMS = 64  # a program may make a stream for each piece of work


class Streams:
    """A device's streams. The default one waits for all that are blocking, and they for it."""

    def __init__(self, queue: WorkQueue) -> None:
        self.queue = queue
        self.lock = threading.RLock()
        self.numbers = count()
        self.active: set[Stream] = set()  # those whose last work the default stream has not waited for
        self._most_active = _SPARE_STREAMS
        self.captured: list[Stream] = []  # those that are being captured
        self.awaited_by_all = FINISHED  # what the whole context has been told to wait for
        self.default = Stream(self)
        self._graphs_of_others = FINISHED  # launches in other devices' streams that have nodes on this one

    def forbid_during_capture(self) -> None:
        """For calls that concern all of its streams."""
        forbid_all([each.capture for each in self.captured if each.capture], "a stream is being captured")

    def record(self, event: Event) -> None:
        """The event happens when the work of all streams so far has."""
        event.check_device(self.queue)
        self.forbid_during_capture()
        event.task, event.captured = self.all_work(), None

    def wait_for(self, event: Event, streams: Iterable["Stream"]) -> None:
        """All later work waits for the event. `streams` must include all that the device has.

        Blocking streams wait for the default one, and streams that are made later begin behind the event.
        """
        self.forbid_during_capture()
        if event.captured and event.captured[0].streams:
            raise event.captured[0].forbid("a context cannot join a capture")
        for stream in self.default, *(each for each in streams if each.streams is self and not each.blocking):
            stream.wait_for(event)
        if event.task:
            self.awaited_by_all = self.queue.mark([self.awaited_by_all, event.task])

    def include(self, launch: Task) -> None:
        """Counts a graph's launch in another device's stream as work of this device too."""
        with self.lock:
            self._graphs_of_others = self.queue.mark([self._graphs_of_others, launch])

    def all_work(self) -> Task:
        with self.lock:
            self._forget_idle()
            return self.queue.mark([self.default.last, self._graphs_of_others, *(each.last for each in self.active)])

    def activate(self, stream: "Stream") -> None:
        if len(self.active) > self._most_active:
            self._forget_idle()
        self.active.add(stream)

    def _forget_idle(self) -> None:
        """Nothing need wait for work that ended before the host's present."""
        now_ns = self.queue.clock.now_ns
        self.active = {each for each in self.active if not each.last.done or each.last.time_ns > now_ns}
        self._most_active = 2 * len(self.active) + _SPARE_STREAMS


class Stream:
    def __init__(self, streams: Streams, blocking: bool = True, priority: int = 0) -> None:
        self.number = next(streams.numbers)
        self.blocking = blocking
        self.priority = priority
        self.attributes: Mapping[str, bytes] = {}  # hints, kept to be read back
        self.last = streams.awaited_by_all
        self.capture: Capture | None = None
        self.frontier: Mapping[Node, Edge] = {}  # what the next captured work depends on
        self.streams = streams
        self.queue = streams.queue

    @property
    def is_default(self) -> bool:
        return self is self.streams.default

    def shares_device(self, other: "Stream") -> bool:
        return self.streams is other.streams

    def submit(self, work: Work) -> None:
        """Queues work, or captures it."""
        if self.capture:
            return self._capture(work)
        _prepare(work)
        priority = work.priority if isinstance(work, KernelLaunch) else None
        with self.streams.lock:
            after = self._predecessors()
            if isinstance(work, KernelLaunch | Graph):
                self.queue.charge_launch()
            elif isinstance(work, Copy | Fill):
                self.queue.charge_transfer()
            source = Origin(self.number, self.priority if priority is None else priority, self._start)
            self.last = self._start(work, after, source)
        self.queue.pacer.note_queued(self.last)

    def launch_graph(self, graph: Executable) -> None:
        """The contexts of its nodes are each given as a default stream. An empty graph orders no streams."""
        if graph.nodes:
            self.submit(graph)
        for context in graph.contexts:
            if isinstance(context, Stream) and not self.shares_device(context):
                context.streams.include(graph.last_launch)

    def copy(self, copy: Copy, wait: bool = False) -> None:
        """Pageable memory is the caller's again on return, so a copy to it waits, and one from it is staged."""
        if self.capture and not wait:
            self.submit(copy)
        elif wait or copy.target.pageable:
            self._copy_here(copy)
        elif not copy.source.pageable:
            self.submit(copy)
        elif self.mark().done:
            self._copy_here(copy, observe=False)
        else:
            self.submit(copy.staged())

    def upload(self, address: int, content: bytes, wait: bool = False) -> None:
        self.queue.executor.space.holding(address, size := len(content))
        buffer = ctypes.create_string_buffer(content, size)
        self.copy(Copy(Region(address), Region(ctypes.addressof(buffer), on_host=True), Extent(size), buffer), wait)

    def download(self, address: int, size: int) -> bytes:
        """Waits for the stream."""
        self.queue.executor.space.holding(address, size)
        buffer = ctypes.create_string_buffer(size)
        self.copy(Copy(Region(ctypes.addressof(buffer), on_host=True), Region(address), Extent(size)), wait=True)
        return buffer.raw

    def record(self, event: Event) -> None:
        event.check_device(self.queue)
        if self.capture:
            self.captured_graph()
            event.captured = self.capture, self.frontier
        else:
            self.submit(RecordEvent(event))

    def follow(self, other: "Stream") -> None:
        """Its next work waits for what the other has been given so far."""
        other.record(event := Event(other.queue))
        self.wait_for(event)

    def wait_for(self, event: Event) -> None:
        if self.capture:
            self.captured_graph()
        if event.captured:
            self._wait_in_capture(*event.captured)
        elif event.task and self.capture:
            raise self.capture.forbid("the event is outside the capture", Status.CAPTURE_ISOLATION)
        elif event.task:
            self.submit(WaitForEvent(event))
        elif not self.capture:
            self.forbid_during_capture()

    def synchronize(self) -> None:
        self.queue.wait(self._work_so_far())

    def query(self) -> bool:
        """Whether all its work is done. As on an H100, a stream does not answer for the default stream's work."""
        return self.queue.query(self._work_so_far() if self.is_default else self.last)

    def begin_capture(self, graph: Graph, after: Mapping[Node, Edge]) -> Capture:
        require(not self.is_default, "the default stream cannot be captured", Status.CAPTURE_UNSUPPORTED)
        is_free = not (self.capture or graph.is_being_captured)
        require(is_free, "the stream or the graph is being captured already", Status.ILLEGAL_STATE)
        graph.check_members(after)
        graph.is_being_captured = True
        self._join(capture := Capture(self, graph), after)
        return capture

    def end_capture(self) -> Graph:
        if not (capture := self.capture):
            raise DeviceError(Status.ILLEGAL_STATE, "the stream is not being captured")
        if capture.origin is not self:
            raise capture.forbid("the capture began in another stream", Status.CAPTURE_UNMATCHED)
        joined = all(node.dependents or node in self.frontier for each in capture.streams for node in each.frontier)
        capture.close()
        require(capture.valid, "the capture has failed", Status.CAPTURE_INVALIDATED)
        require(joined, "a stream that joined the capture was not waited for", Status.CAPTURE_UNJOINED)
        return capture.graph

    def leave_capture(self) -> None:
        self.capture = None
        self.streams.captured.remove(self)

    def captured_graph(self) -> Graph:
        """Refuses unless the stream is being captured, and nothing has spoilt that."""
        if not self.capture:
            raise DeviceError(Status.ILLEGAL_STATE, "the stream is not being captured")
        require(self.capture.valid, "the capture has failed", Status.CAPTURE_INVALIDATED)
        return self.capture.graph

    def forbid_during_capture(self) -> None:
        """For calls on a stream that cannot be captured."""
        if self.capture:
            raise self.capture.forbid("this call cannot be captured")
        forbid_all(self.implicit_captures(), "it would wait for a captured stream", Status.CAPTURE_IMPLICIT)

    def implicit_captures(self) -> list[Capture]:
        """The captures that its next work would have to wait for, which only the default stream has."""
        others = self.streams.captured if self.is_default else ()
        return [other.capture for other in others if other.blocking and other.capture]

    def _capture(self, work: Work) -> None:
        if self.priority and isinstance(work, KernelLaunch) and work.priority is None:
            work = replace(work, priority=self.priority)
        context = self.streams.default if isinstance(work, KernelLaunch | Copy | Fill) else None
        node = self.captured_graph().add(work, self.frontier, context)
        node.attributes, self.frontier = self.attributes, {node: PLAIN_EDGE}

    def _wait_in_capture(self, capture: Capture, nodes: Mapping[Node, Edge]) -> None:
        if not (capture.streams and capture.valid):
            if self.capture:
                self.capture.valid = False
            raise DeviceError(Status.INVALID_VALUE, "the event's capture has ended or failed")
        if self.is_default:
            raise capture.forbid("the default stream cannot join a capture", Status.CAPTURE_IMPLICIT)
        if not self.capture:
            self._join(capture, {})
        elif self.capture is not capture:
            forbid_all([self.capture, capture], "the event belongs to another capture", Status.CAPTURE_MERGE)
        self.frontier = {**self.frontier, **nodes}

    def _join(self, capture: Capture, frontier: Mapping[Node, Edge]) -> None:
        self.capture, self.frontier = capture, frontier
        capture.streams.append(self)
        self.streams.captured.append(self)

    def mark(self) -> Task:
        """A task that is done when the stream's work so far is."""
        with self.streams.lock:
            self.last = self.queue.mark(self._predecessors())
            return self.last

    def _work_so_far(self) -> Task:
        """Like `mark`, but the host's question must not become default-stream work, which other streams follow."""
        if not self.is_default:
            return self.mark()
        self.forbid_during_capture()
        with self.streams.lock:
            return self.queue.mark([self.last, *(each.last for each in self.streams.active if each.blocking)])

    def _copy_here(self, copy: Copy, observe: bool = True) -> None:
        with self.streams.lock:
            self.queue.charge_transfer()
            turn = self.mark()
            task = self.last = Task(0, self.queue.pacer.wait)
        self.queue.do_here(copy, turn, task, observe)

    def _predecessors(self) -> list[Task]:
        """What this stream's next work must follow. The caller makes that work the stream's `last`."""
        streams = self.streams
        if streams.captured:
            self.forbid_during_capture()
        if self is not streams.default:
            streams.activate(self)
            return [self.last, streams.default.last] if self.blocking else [self.last]
        if not streams.active:
            return [self.last]
        blocking = [stream for stream in streams.active if stream.blocking]
        streams.active.difference_update(blocking)
        return [self.last, *(stream.last for stream in blocking)]

    def _start(self, work: Work, after: list[Task], source: Origin) -> Task:
        queue = self.queue
        if isinstance(work, RecordEvent):
            work.event.task, work.event.captured = (task := queue.mark(after)), None
            return task
        if isinstance(work, WaitForEvent):
            return queue.mark([*after, work.event.task or FINISHED])
        if isinstance(work, Batch):
            for step in work.steps:
                after = [self._start(step, after, source)]
            return queue.mark(after)
        if isinstance(work, Graph):
            return self._start_graph(work, after, source)
        if isinstance(work, Conditional) and not source.parent:
            work = work.own_copy()  # its bodies start later, and the program may change their nodes meanwhile
        return queue.submit(work, after, source)

    def _start_graph(self, graph: Graph, after: list[Task], source: Origin) -> Task:
        tasks: dict[Node, Task] = {}
        after = [*after, graph.last_launch]
        for step in graph.preparation:
            after = [self._start(step, after, source)]
        for node in graph.in_order():
            work, own, stream = node.work, source, self
            if isinstance(node.context, Stream) and not self.shares_device(node.context):
                stream = node.context  # only to reach its queue: the node joins none of its streams
                own = own._replace(start=stream._start)
            if graph.uses_node_priorities and isinstance(work, KernelLaunch):
                own = own._replace(priority=work.priority or 0)
            earlier = [tasks[each] for each in (tasks if work.serialised else node.dependencies)] or after
            tasks[node] = stream._start(work, earlier, own) if node.enabled else self.queue.mark(earlier)
        graph.last_launch = self.queue.mark([*after, *tasks.values()])
        return graph.last_launch


def _prepare(work: Work) -> None:
    """Links kernels now, so that one that cannot run is refused by the call that launches it."""
    if isinstance(work, KernelLaunch):
        work.kernel.link()
    for graph in graphs_in(work):
        for node in graph.nodes:
            _prepare(node.work)
