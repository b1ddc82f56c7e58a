"""Which addresses of a pool are free, and for whom."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from warploom.device.streams import Event, Stream

CHUNK_BYTES = 32 << 20  # an H100's pools take and release memory in these units


class QueuedFree:
    """A free that the host has not seen happen. Earlier work in its stream may still use the memory."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.event = Event(stream.queue)
        self.task = self.event.task = stream.mark()
        self.followers: set[Stream | Event] = set()  # those that events have put after it

    def precedes(self, later: Stream | Event) -> bool:
        """Whether an event, or a stream's next work, comes after it."""
        if later is self.stream or later in self.followers:
            return True
        default = self.stream.streams.default
        is_sibling = isinstance(later, Stream) and later.streams is self.stream.streams and later.blocking
        return is_sibling and self.stream.blocking and default in (later, self.stream)


class Hole(NamedTuple):
    start: int
    end: int
    free: QueuedFree | None = None  # None if nothing uses it any more


class Segment:
    """A range of addresses that holds many blocks. Only its `chunks` count as memory. Places in it are offsets."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.address = 0  # 0 while nothing backs it
        self.chunks: set[int] = set()
        self.holes = [Hole(0, size)]

    def find(self, size: int, is_usable: Callable[[QueuedFree], bool], spare_chunks: int) -> int | None:
        """The first place in usable holes that needs at most so many new chunks."""
        start = end = -1
        for hole in self.holes:
            if not hole.free or is_usable(hole.free):
                start, end = start if hole.start == end else hole.start, hole.end
                if start + size <= end and len(_chunks_under(start, size) - self.chunks) <= spare_chunks:
                    return start
        return None

    def take(self, start: int, size: int) -> list[QueuedFree]:
        """For a place that `find` gave. Returns the frees that the block's first use must follow."""
        first, end = bisect_left(self.holes, (start,)), start + size
        covered = self.holes[first : bisect_left(self.holes, (end,))]
        self.holes[first : first + len(covered)] = [covered[-1]._replace(start=end)] if end < covered[-1].end else []
        self.chunks |= _chunks_under(start, size)
        return [hole.free for hole in covered if hole.free]

    def give_back(self, start: int, size: int, free: QueuedFree | None) -> None:
        """Neighbours that the same stream freed earlier join the new hole."""
        first = last = bisect_left(self.holes, (start,))
        end, stream = start + size, free and free.stream
        if first and (below := self.holes[first - 1]).end == start and (below.free and below.free.stream) is stream:
            first, start = first - 1, below.start
        for above in self.holes[last : last + 1]:
            if above.start == end and (above.free and above.free.stream) is stream:
                last, end = last + 1, above.end
        self.holes[first:last] = [Hole(start, end, free)]

    def settle(self, has_happened: Callable[[QueuedFree], bool]) -> None:
        for hole in [each for each in self.holes if each.free and has_happened(each.free)]:
            del self.holes[bisect_left(self.holes, (hole.start,))]
            self.give_back(hole.start, hole.end - hole.start, None)

    def idle_chunks(self) -> list[int]:
        """The highest first."""
        spans = (range(-(-start // CHUNK_BYTES), end // CHUNK_BYTES) for start, end, free in self.holes if not free)
        return [chunk for span in spans for chunk in span if chunk in self.chunks][::-1]


def _chunks_under(start: int, size: int) -> set[int]:
    return set(range(start // CHUNK_BYTES, (start + size - 1) // CHUNK_BYTES + 1))
