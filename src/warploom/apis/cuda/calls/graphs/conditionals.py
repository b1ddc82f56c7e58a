"""Conditional graph nodes. A condition's handle is the device address of its value."""

from warploom.apis.cuda.arguments import ContextHandle, GraphHandle, Unsigned, WordOut
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.thread import Thread
from warploom.device.memory.allocations import Kind
from warploom.device.status import require
from warploom.device.work.graphs import Conditional, Graph
from warploom.device.work.transfers import Extent, Fill, Region

VALUE_BYTES = 4
ASSIGN_DEFAULT_FLAG = 1
MAX_CASES = 1 << 16
_PARAMETERS = "struct cudaConditionalNodeParams"  # the driver's begins with the same layout


@api("cudaGraphConditionalHandleCreate")
def create_condition(thread: Thread, result: WordOut, graph: GraphHandle, default: Unsigned, flags: Unsigned) -> None:
    create_in_context(thread, result, graph, thread.context, default, flags)


@api("cuGraphConditionalHandleCreate")
def create_in_context(
    thread: Thread, result: WordOut, graph: GraphHandle, context: ContextHandle, default: Unsigned, flags: Unsigned
) -> None:
    """The default is assigned once in a launch, even for a condition within a loop."""
    require(flags <= ASSIGN_DEFAULT_FLAG, "there are no such flags")
    address = thread.space.allocate(VALUE_BYTES, Kind.DEVICE, context.ordinal, owner=None).address
    graph.conditions.add(address)
    if flags:
        assignment = Fill(Region(address), default.to_bytes(VALUE_BYTES, "little"), Extent(VALUE_BYTES))
        graph.enclosing_graphs()[-1].preparation.append(assignment)
    result.set(address)


def conditional_node(thread: Thread, graph: Graph, address: int) -> Conditional:
    """Gives the program the empty bodies, to fill."""
    asked = thread.read_struct(address, _PARAMETERS)
    require(0 <= asked.type <= 2 and 0 < asked.size <= (2, 1, MAX_CASES)[asked.type], "the node cannot have that form")
    enclosing = graph.enclosing_graphs()
    require(any(asked.handle in each.conditions for each in enclosing), "the condition was not made for this graph")
    used = (node.work.handle for node in enclosing[-1].all_nodes() if isinstance(node.work, Conditional))
    require(asked.handle not in used, "another node has the condition")
    bodies = [Graph() for _ in range(asked.size)]
    handles = b"".join(thread.handles.of(body).to_bytes(8, "little") for body in bodies)
    thread.write_array(address + ffi().offsetof(_PARAMETERS, "phGraph_out"), [thread.process.lend(handles)])
    value = thread.space.memory.view(asked.handle, VALUE_BYTES)
    return Conditional(("if", "while", "switch")[asked.type], asked.handle, value, bodies)
