"""Resources of the program's that live as long as it, or any graph, refers to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated

from warploom.apis.cuda.arguments import Argument, GraphHandle, Pointer, Unsigned, WordOut, handle
from warploom.apis.cuda.calls.streams.streams import ProgramFunction
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.thread import Thread
from warploom.device import Uses
from warploom.device.memory.allocations import Allocation
from warploom.device.status import Status, require
from warploom.device.work.graphs import Graph

NO_DESTRUCTOR_SYNC_FLAG = MOVE_FLAG = 1
MAX_COUNT = 2**31 - 1


@dataclass(eq=False)
class UserObject:
    pointer: int
    destructor: int
    references: int  # the program's own
    uses: Uses = field(default_factory=Uses)


def _checked_count(thread: Thread, count: int) -> int:
    require(0 < count <= MAX_COUNT, "the count of references is not valid")
    return count


Count = Annotated[int, Argument("I", _checked_count)]
ObjectHandle = Annotated[UserObject, handle(UserObject, Status.INVALID_VALUE)]


@api("cudaUserObjectCreate", "cuUserObjectCreate")
def create(
    thread: Thread, result: WordOut, pointer: Pointer, destructor: Pointer, count: Unsigned, flags: Unsigned
) -> None:
    require(destructor and count and flags == NO_DESTRUCTOR_SYNC_FLAG, "the destructor, count or flags are not valid")
    result.set_handle(UserObject(pointer, destructor, count))


@api("cudaUserObjectRetain", "cuUserObjectRetain")
def retain(thread: Thread, owned: ObjectHandle, count: Count) -> None:
    owned.references += count


@api("cudaUserObjectRelease", "cuUserObjectRelease")
def release(thread: Thread, owned: ObjectHandle, count: Unsigned) -> None:
    require(0 < count <= owned.references, "the program does not hold that many references")
    owned.references -= count
    if not any(owned in graph.holdings() for graph in thread.handles.every(Graph)):
        _destroy_unless_retained(thread, owned)


@api("cudaGraphRetainUserObject", "cuGraphRetainUserObject")
def give_to_graph(thread: Thread, graph: GraphHandle, owned: ObjectHandle, count: Count, flags: Unsigned) -> None:
    require(flags <= MOVE_FLAG, "there are no such flags")
    require(not flags or count <= owned.references, "the program does not hold that many references")
    graph.attachments[owned] += count
    if flags:
        release(thread, owned, count)


@api("cudaGraphReleaseUserObject", "cuGraphReleaseUserObject")
def take_from_graph(thread: Thread, graph: GraphHandle, owned: ObjectHandle, count: Count) -> None:
    """As on an H100, it is no error to release more than the graph holds."""
    with releasing(thread, graph):
        graph.attachments[owned] = max(graph.attachments[owned] - count, 0)


@contextmanager
def releasing(thread: Thread, *graphs: Graph) -> Iterator[None]:
    """Wraps a change to graphs, and afterwards releases the objects and allocations that no graph holds any more."""
    holdings = [(graph, thing) for graph in graphs for thing in graph.holdings()]
    yield
    if not holdings:
        return
    for graph, thing in holdings:
        if isinstance(thing, UserObject | Allocation):
            thing.uses.add(graph, graph.last_launch)
    still_held = (graph.holdings() for graph in thread.handles.every(Graph))
    for thing in {thing for _, thing in holdings}.difference(*still_held):
        if isinstance(thing, UserObject):
            _destroy_unless_retained(thread, thing)
        elif isinstance(thing, Allocation):
            thread.process.graph_memory.abandon(thing)


def _destroy_unless_retained(thread: Thread, owned: UserObject) -> None:
    if not owned.references:
        thread.handles.drop(owned)
        thread.process.system.call_after(
            owned.uses, ProgramFunction(thread.program, owned.destructor, (owned.pointer,))
        )
