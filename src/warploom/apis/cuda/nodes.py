"""Adding and changing the nodes of graphs, for every kind of work."""

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeAlias, TypeVar

from warploom.apis.cuda.arguments import GraphHandle, NodeHandle, Out, Pointer, Size, WordOut, handle
from warploom.apis.cuda.declarations import Declaration, F, argument_in, arguments_of, declare
from warploom.apis.cuda.thread import Thread
from warploom.device.status import DeviceError, Status, require
from warploom.device.work.base import Work
from warploom.device.work.executables import Executable
from warploom.device.work.graphs import PLAIN_EDGE, Conditional, Edge, Graph, Node, check_edge
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Fill

W = TypeVar("W", bound=Work)
ExecutableHandle: TypeAlias = Annotated[Executable, handle(Executable, Status.INVALID_VALUE)]
_EDGE = struct.Struct("3B5s")  # a cudaGraphEdgeData, which ends in reserved bytes


def node_calls(
    kind: str, suffix: str = "", apis: Sequence[str] = ("cuda", "cu"), setter: str = "Params"
) -> Callable[[F], F]:
    """Declares cudaGraphAdd{kind}Node, cudaGraph{kind}NodeSetParams and cudaGraphExec{kind}NodeSetParams."""

    def register(build: F) -> F:
        def add(thread: Thread, result: Out, graph: Graph, after: int, count: int, *arguments: Any) -> None:
            dependencies = read_dependencies(thread, graph, after, 0, count)
            result.set_handle(add_node(thread, graph, dependencies, build(thread, *arguments), arguments[-1]))

        def change(thread: Thread, node: Node, *arguments: Any) -> None:
            change_node(thread, node, build(thread, *arguments), arguments[-1])

        def change_executable(thread: Thread, executable: Executable, node: Node, *arguments: Any) -> None:
            change_in_executable(thread, executable, node, build(thread, *arguments))

        for pattern, handler, leading in (
            (f"GraphAdd{kind}Node", add, (WordOut, GraphHandle, Pointer, Size)),
            (f"Graph{kind}NodeSet{setter}", change, (NodeHandle,)),
            (f"GraphExec{kind}NodeSet{setter}", change_executable, (ExecutableHandle, NodeHandle)),
        ):
            handler.__module__ = build.__module__  # for the catalogue
            arguments = [*map(argument_in, leading), *arguments_of(build)]
            declare([f"{api}{pattern}{suffix}" for api in apis], Declaration(handler, arguments))
        return build

    return register


def add_node(thread: Thread, graph: Graph, after: dict[Node, Edge], work: Work, parameters: object = None) -> Node:
    _check_not_empty(work)
    for earlier, edge in after.items():
        check_edge(earlier.work, work, edge)
    node = graph.add(work, after, _context_of(thread, work))
    node.parameters = parameters
    return node


def change_node(thread: Thread, node: Node, work: Work, parameters: object = None) -> None:
    node.set_work(_as_replacement(node, work))
    node.context, node.parameters = _context_of(thread, work), parameters


def change_in_executable(thread: Thread, executable: Executable, original: Node, work: Work) -> None:
    node = executable.copy_of(original)
    executable.change(node, _as_replacement(node, work), _context_of(thread, work))


def with_attributes_of(model: KernelLaunch, launch: KernelLaunch) -> KernelLaunch:
    """All that a node's parameters do not give comes from the model."""
    given = {name: getattr(launch, name) for name in ("kernel", "grid", "block", "parameters", "shared_bytes")}
    return replace(model, **given, cluster=launch.cluster if model.kernel.required_cluster else model.cluster)


def work_of(node: Node, kind: type[W]) -> W:
    if not isinstance(node.work, kind):
        raise DeviceError(Status.INVALID_VALUE, "the node holds another kind of work")
    return node.work


def read_nodes(thread: Thread, address: int, count: int) -> list[Node]:
    return [thread.handles.get(each, Node, Status.INVALID_VALUE) for each in thread.read_array(address, count)]


def read_edges(thread: Thread, address: int, count: int) -> list[Edge]:
    """A null address stands for plain edges."""
    if not address:
        return [PLAIN_EDGE] * count
    asked = [_EDGE.unpack(word.to_bytes(_EDGE.size, "little")) for word in thread.read_array(address, count)]
    require(not any(any(reserved) for *_, reserved in asked), "an edge's reserved bytes are not zero")
    return [Edge(*fields) for *fields, _ in asked]


def read_dependencies(thread: Thread, graph: Graph, nodes: int, edges: int, count: int) -> dict[Node, Edge]:
    dependencies = dict(zip(read_nodes(thread, nodes, count), read_edges(thread, edges, count), strict=True))
    require(len(dependencies) == count, "a dependency is given twice")
    graph.check_members(dependencies)
    return dependencies


def pack_edges(edges: Iterable[Edge]) -> bytes:
    return b"".join(_EDGE.pack(*edge, b"") for edge in edges)


def check_edges_plain(edges: Iterable[Edge]) -> None:
    """For a query that has no place for their data."""
    require(all(edge == PLAIN_EDGE for edge in edges), "the edges' data would be lost", Status.LOSSY_QUERY)


def _as_replacement(node: Node, work: Work) -> Work:
    require(type(node.work) is type(work), "the node holds another kind of work")
    _check_not_empty(work)
    if isinstance(node.work, KernelLaunch) and isinstance(work, KernelLaunch):
        return with_attributes_of(node.work, work)
    return work


def _check_not_empty(work: Work) -> None:
    require(not isinstance(work, Copy | Fill) or work.extent.size, "a node cannot copy or fill no bytes")


def _context_of(thread: Thread, work: Work) -> object:
    """A node runs where its kernel was loaded, or else in the context that is current when it is made."""
    if isinstance(work, KernelLaunch):
        contexts = thread.process.contexts
        return next(each.device.default_stream for each in contexts if work.kernel in each.kernels.values())
    needs_device = isinstance(work, Copy | Fill | Conditional)
    return thread.device.default_stream if needs_device and (thread.contexts or not thread.in_driver) else None
