"""Whether a graph can update an executable one: how their nodes pair up, and what may differ within a pair."""

from collections import deque
from enum import IntEnum

from warploom.device.memory.allocations import AddressSpace, Kind
from warploom.device.status import DeviceError, Status
from warploom.device.work.base import Batch, Work
from warploom.device.work.graphs import Conditional, Graph, Node, graphs_in
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Fill, Region


class UpdateResult(IntEnum):
    SUCCESS = 0
    TOPOLOGY_CHANGED = 2
    NODE_TYPE_CHANGED = 3
    PARAMETERS_CHANGED = 5
    NOT_SUPPORTED = 6
    FUNCTION_CHANGED = 7
    ATTRIBUTES_CHANGED = 8


class UpdateError(DeviceError):
    """The nodes are those of the new graph."""

    def __init__(
        self, result: UpdateResult, reason: str, node: Node | None = None, earlier: Node | None = None
    ) -> None:
        super().__init__(Status.GRAPH_UPDATE_FAILURE, reason)
        self.result, self.node, self.earlier = result, node, earlier


def match_nodes(graph: Graph, source: Graph) -> list[tuple[Node, Node]]:
    """Pairs the nodes of two graphs, and of the graphs within them.

    As in NVIDIA's driver, the exit nodes pair up from the newest, and then the dependencies of each pair in order.
    """
    exits, new_exits = ([node for node in reversed(each.nodes) if not node.dependents] for each in (graph, source))
    if len(graph.nodes) != len(source.nodes) or len(exits) > len(new_exits):
        raise _other_shape()
    if len(exits) < len(new_exits):
        raise _other_shape(new_exits[len(exits)])
    partners = dict(zip(exits, new_exits, strict=True))
    taken, waiting = set(new_exits), deque(partners.items())
    while waiting:
        node, partner = waiting.popleft()
        if len(node.dependencies) != len(partner.dependencies):
            raise _other_shape(partner)
        for earlier, new_earlier in zip(node.dependencies, partner.dependencies, strict=True):
            if earlier not in partners and new_earlier not in taken:
                partners[earlier] = new_earlier
                taken.add(new_earlier)
                waiting.append((earlier, new_earlier))
            is_same_edge = node.dependencies[earlier] == partner.dependencies[new_earlier]
            if partners.get(earlier) is not new_earlier or not is_same_edge:
                raise _other_shape(partner, new_earlier)
    pairs = list(partners.items())
    for node, partner in partners.items():
        if type(node.work) is type(partner.work):
            for inner in zip(graphs_in(node.work), graphs_in(partner.work), strict=False):
                pairs += match_nodes(*inner)
    return pairs


def check_change(node: Node, partner: Node, first_work: Work, space: AddressSpace) -> None:
    """Refuses unless an executable graph's node, instantiated with `first_work`, can take its partner's work."""

    def keep(is_kept: bool, what: str, result: UpdateResult = UpdateResult.PARAMETERS_CHANGED) -> None:
        if not is_kept:
            raise UpdateError(result, f"an update cannot change {what}", partner)

    keep(type(node.work) is type(partner.work), "a node's kind", UpdateResult.NODE_TYPE_CHANGED)
    match node.work, partner.work:
        case KernelLaunch() as old, KernelLaunch() as new:
            keep(node.context is partner.context, "a kernel's context", UpdateResult.FUNCTION_CHANGED)
            if new.kernel.uses_dynamic_parallelism:
                did_so = isinstance(first_work, KernelLaunch) and first_work.kernel.uses_dynamic_parallelism
                keep(did_so, "a kernel to one with dynamic parallelism", UpdateResult.FUNCTION_CHANGED)
            keep(old.cooperative == new.cooperative, "whether a kernel is cooperative", UpdateResult.ATTRIBUTES_CHANGED)
            if node.graph.uses_node_priorities:
                keep((old.priority or 0) == (new.priority or 0), "a priority", UpdateResult.ATTRIBUTES_CHANGED)
        case Copy() as old, Copy() as new:
            keep(old == new or _is_one_row(old, new), "a copy of several rows")
            keep(_same_home(space, old.source, new.source) and _same_home(space, old.target, new.target), "a device")
        case Fill() as old, Fill() as new:
            keep(_layout(old) == _layout(new) or _is_one_row(old, new), "the shape of a fill of several rows")
            keep(_same_home(space, old.target, new.target), "a device")
        case Batch() as old, Batch() as new:
            keep(old.operations == new.operations, "the operations of a batch")
        case Conditional() as old, Conditional() as new:
            is_kept = old.kind == new.kind and len(old.bodies) == len(new.bodies)
            keep(is_kept, "a conditional's form", UpdateResult.NOT_SUPPORTED)


def _other_shape(node: Node | None = None, earlier: Node | None = None) -> UpdateError:
    return UpdateError(UpdateResult.TOPOLOGY_CHANGED, "the graphs differ in shape", node, earlier)


def _is_one_row(*transfers: Copy | Fill) -> bool:
    return all(each.extent.height == each.extent.depth == 1 for each in transfers)


def _layout(fill: Fill) -> tuple[object, ...]:
    return fill.extent, fill.target.row_pitch, len(fill.element)


def _same_home(space: AddressSpace, before: Region, after: Region) -> bool:
    """Device memory must stay with its device and context. An H100 lets any other memory take its place."""
    old, new = space.find(before.address), space.find(after.address)
    if not (old and new and old.kind is new.kind is Kind.DEVICE):
        return True
    if old.is_plain and new.is_plain:
        return old.owner is new.owner
    return old.device == new.device or any(map(space.is_variable, (old, new)))  # a variable's device is unknown
