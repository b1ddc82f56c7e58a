"""The shape of graphs: making, cloning and destroying them, and their edges."""

from collections.abc import Sequence

from warploom.apis.cuda.arguments import GraphHandle, NodeHandle, Out, Pointer, Size, Unsigned, WordOut
from warploom.apis.cuda.calls.graphs.user_objects import releasing
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.nodes import check_edges_plain, pack_edges, read_edges, read_nodes
from warploom.apis.cuda.thread import Thread
from warploom.device.status import Status, require
from warploom.device.work.graphs import PLAIN_EDGE, Edge, Graph, Node, graphs_in


@api("cudaGraphCreate", "cuGraphCreate")
def create(thread: Thread, result: WordOut, flags: Unsigned) -> None:
    require(not flags, "this call takes no flags")
    if not thread.in_driver:
        _ = thread.context  # the runtime makes one current, on which later calls of the driver rely
    result.set_handle(Graph())


@api("cudaGraphDestroy", "cuGraphDestroy")
def destroy(thread: Thread, graph: GraphHandle) -> None:
    require(not graph.parent, "the graph is part of another")
    require(not graph.is_being_captured, "the graph is being captured", Status.ILLEGAL_STATE)
    with releasing(thread, graph):
        drop_handles(thread, graph)


@api("cudaGraphClone", "cuGraphClone")
def clone(thread: Thread, result: WordOut, graph: GraphHandle) -> None:
    graph.check_copyable()
    result.set_handle(graph.clone())


@api("cudaGraphNodeFindInClone", "cuGraphNodeFindInClone")
def find_in_clone(thread: Thread, result: WordOut, original: NodeHandle, graph: GraphHandle) -> None:
    result.set_handle(graph.clone_of(original))


@api("cudaGraphDestroyNode", "cuGraphDestroyNode")
def destroy_node(thread: Thread, node: NodeHandle) -> None:
    with releasing(thread, *graphs_in(node.work)):
        node.graph.remove(node)
        thread.handles.drop(node)
        drop_handles(thread, *graphs_in(node.work))


@api("cudaGraphAddDependencies", "cuGraphAddDependencies_v2")
def connect(thread: Thread, graph: GraphHandle, earlier: Pointer, later: Pointer, edges: Pointer, count: Size) -> None:
    graph.connect(_read_pairs(thread, earlier, later, count), read_edges(thread, edges, count))


@api("cudaGraphRemoveDependencies", "cuGraphRemoveDependencies_v2")
def disconnect(
    thread: Thread, graph: GraphHandle, earlier: Pointer, later: Pointer, edges: Pointer, count: Size
) -> None:
    """An H100 removes an edge whatever its data, though the manual says that the data must match."""
    graph.disconnect(_read_pairs(thread, earlier, later, count))


@api("cudaGraphGetNodes", "cuGraphGetNodes")
def nodes(thread: Thread, graph: GraphHandle, result: Pointer, count: WordOut) -> None:
    _list_nodes(thread, count, (result, graph.nodes))


@api("cudaGraphGetRootNodes", "cuGraphGetRootNodes")
def roots(thread: Thread, graph: GraphHandle, result: Pointer, count: WordOut) -> None:
    _list_nodes(thread, count, (result, [node for node in graph.nodes if not node.dependencies]))


@api("cudaGraphGetEdges", "cuGraphGetEdges_v2")
def list_edges(
    thread: Thread, graph: GraphHandle, earlier: Pointer, later: Pointer, edges: Pointer, count: WordOut
) -> None:
    require(bool(earlier) == bool(later), "only one end of the edges is asked for")
    starts = [node for node in graph.nodes for _ in node.dependents]
    ends = [dependent for node in graph.nodes for dependent in node.dependents]
    _list_edge_data(thread, count, earlier, edges, [edge for node in graph.nodes for edge in node.dependents.values()])
    _list_nodes(thread, count, (earlier, starts), (later, ends))


@api("cudaGraphNodeGetDependencies", "cuGraphNodeGetDependencies_v2", side="dependencies")
@api("cudaGraphNodeGetDependentNodes", "cuGraphNodeGetDependentNodes_v2", side="dependents")
def list_neighbours(
    thread: Thread, node: NodeHandle, result: Pointer, edges: Pointer, count: WordOut, side: str
) -> None:
    neighbours: dict[Node, Edge] = getattr(node, side)
    _list_edge_data(thread, count, result, edges, list(neighbours.values()))
    _list_nodes(thread, count, (result, list(neighbours)))


def drop_handles(thread: Thread, *graphs: Graph) -> None:
    for graph in graphs:
        for thing in *graph.all_graphs(), *graph.all_nodes():
            thread.handles.drop(thing)


def _read_pairs(thread: Thread, earlier: int, later: int, count: int) -> list[tuple[Node, Node]]:
    return list(zip(read_nodes(thread, earlier, count), read_nodes(thread, later, count), strict=True))


def _list_edge_data(thread: Thread, count: Out, nodes_at: int, address: int, edges: list[Edge]) -> None:
    if not nodes_at:
        return require(not address, "the edges' data is asked for without their nodes")
    (room,) = thread.read_array(count.address, 1)
    if not address:
        check_edges_plain(edges[:room])
    elif room:
        thread.program.write(address, pack_edges([*edges[:room], *[PLAIN_EDGE] * (room - len(edges))]))


def _list_nodes(thread: Thread, count: Out, *lists: tuple[int, Sequence[Node]]) -> None:
    """With null arrays, gives the count. Otherwise the count says how long they are, and the rest is nulls."""
    available = len(lists[0][1])
    if lists[0][0]:
        (room,) = thread.read_array(count.address, 1)
        require(room, "the array has no room")
        available = min(available, room)
        for address, listed in lists:
            thread.write_array(address, [*map(thread.handles.of, listed[:room]), *[0] * (room - available)])
    count.set(available)
