"""Instantiated graphs: what they may hold, and how they may change."""

from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum, IntFlag
from graphlib import CycleError

from warploom.device.memory.allocations import AddressSpace
from warploom.device.status import DeviceError, Status, require
from warploom.device.work.base import Work
from warploom.device.work.graph_updates import UpdateError, UpdateResult, check_change, match_nodes
from warploom.device.work.graphs import Conditional, Graph, Node, graphs_in
from warploom.device.work.launches import KernelLaunch
from warploom.device.work.transfers import Copy, Fill

_DEVICE_LAUNCH_KINDS = KernelLaunch, Copy, Fill, Graph
_BODY_KINDS = *_DEVICE_LAUNCH_KINDS, Work, Conditional


class InstantiateFlag(IntFlag):
    AUTO_FREE = 1
    UPLOAD = 2
    DEVICE_LAUNCH = 4
    NODE_PRIORITY = 8


class InstantiateResult(IntEnum):
    SUCCESS = 0
    ERROR = 1
    INVALID_STRUCTURE = 2
    OPERATION_NOT_SUPPORTED = 3
    MULTIPLE_CONTEXTS = 4
    CONDITION_UNUSED = 5


class InstantiateError(DeviceError):
    def __init__(self, result: InstantiateResult, reason: str, node: Node | None = None) -> None:
        super().__init__(Status.INVALID_VALUE, reason)
        self.result, self.node = result, node


class Executable(Graph):
    """The program names its nodes by those of the graph that it was made from, even after an update."""

    def __init__(self, source: Graph, flags: int, space: AddressSpace) -> None:
        super().__init__()
        require(flags <= sum(InstantiateFlag), "there are no such flags")
        require(not source.parent, "the graph is part of another", Status.NOT_SUPPORTED)
        if source.executable:
            source.check_copyable()
        _check_conditionals(source)
        if flags & InstantiateFlag.DEVICE_LAUNCH:
            require(not flags & InstantiateFlag.AUTO_FREE, "a graph that kernels launch cannot free memory")
            _check_device_launch(source)
        self.copy_from(source)
        for graph in self.all_graphs():
            _check_acyclic(graph)
            graph.uses_node_priorities = bool(flags & InstantiateFlag.NODE_PRIORITY)
        self.flags = flags
        self.memory_steps = self.memory_work()
        self.contexts = {node.context for node in self.all_nodes() if node.context}
        self._space = space
        self._copies = {node.original: node for node in self.all_nodes()}
        self._first_work = {node: node.work for node in self.all_nodes()}
        self._source, source.executable = source, self

    def copy_of(self, original: Node) -> Node:
        require(original in self._copies, "the node is not in the graph that this one was made from")
        return self._copies[original]

    def change(self, node: Node, work: Work, context: object) -> None:
        """Gives one of its nodes other work of the same kind."""
        if isinstance(node.work, Graph) and isinstance(work, Graph):
            return self._take_work(node.work, work)
        try:
            check_change(node, Node(node.graph, work, context), self._first_work[node], self._space)
        except UpdateError as error:
            raise DeviceError(Status.INVALID_VALUE, str(error)) from error
        node.work = work

    def update(self, source: Graph) -> None:
        """Takes the work of a graph of the same shape."""
        require(not source.parent, "the graph is part of another")
        is_fixed = self.has_device_updatable_nodes or source.has_device_updatable_nodes
        require(not is_fixed, "kernels may update the graph's nodes", Status.NOT_SUPPORTED)
        if source.executable and source.executable is not self and source.memory_work():
            raise UpdateError(UpdateResult.NOT_SUPPORTED, "another executable graph has these allocations")
        self._take_work(self, source)
        self.memory_steps = self.memory_work()
        self.leave_source()
        self._source, source.executable = source, source.executable or self

    def leave_source(self) -> None:
        if self._source.executable is self:
            self._source.executable = None

    def _take_work(self, graph: Graph, source: Graph) -> None:
        pairs = match_nodes(graph, source)
        for node, partner in pairs:
            check_change(node, partner, self._first_work[node], self._space)
        _take_state(graph, source)
        for node, partner in pairs:
            for inner, partner_inner in zip(graphs_in(node.work), graphs_in(partner.work), strict=True):
                _take_state(inner, partner_inner)
            if isinstance(node.work, Conditional) and isinstance(partner.work, Conditional):
                node.work = replace(partner.work, bodies=node.work.bodies)
            elif not isinstance(node.work, Graph):
                node.work = partner.work


def _take_state(graph: Graph, source: Graph) -> None:
    graph.preparation, graph.attachments = list(source.preparation), source.attachments.copy()


def _check_acyclic(graph: Graph) -> None:
    try:
        graph.in_order()
    except CycleError as error:
        first = min(error.args[1], key=graph.nodes.index)
        raise InstantiateError(InstantiateResult.INVALID_STRUCTURE, "the graph has a cycle", first.original) from error


def _check_conditionals(graph: Graph) -> None:
    unused = {handle for each in graph.all_graphs() for handle in each.conditions}
    for node in graph.all_nodes():
        if isinstance(node.work, Conditional):
            unused.discard(node.work.handle)
            inner = [each for body in node.work.bodies for each in body.all_nodes()]
            _check_on_one_device([node, *inner], _BODY_KINDS, InstantiateResult.MULTIPLE_CONTEXTS)
    if unused:
        raise InstantiateError(InstantiateResult.CONDITION_UNUSED, "no node uses one of the graph's conditions")


def _check_device_launch(graph: Graph) -> None:
    _check_on_one_device(graph.all_nodes(), _DEVICE_LAUNCH_KINDS, InstantiateResult.OPERATION_NOT_SUPPORTED)
    require(any(not graphs_in(node.work) for node in graph.all_nodes()), "a graph that kernels launch cannot be empty")


def _check_on_one_device(nodes: Iterable[Node], kinds: tuple[type, ...], if_pageable: InstantiateResult) -> None:
    """For nodes that a device starts by itself, with no help from the host."""
    context = None
    for node in nodes:
        work, context = node.work, context or node.context
        if type(work) not in kinds or (isinstance(work, KernelLaunch) and work.kernel.uses_dynamic_parallelism):
            raise InstantiateError(InstantiateResult.OPERATION_NOT_SUPPORTED, "a device cannot start this node", node)
        if isinstance(work, Copy) and (work.source.pageable or work.target.pageable):
            raise InstantiateError(if_pageable, "a device cannot copy pageable memory", node)
        if node.context not in (None, context):
            raise InstantiateError(InstantiateResult.MULTIPLE_CONTEXTS, "the node belongs to another context", node)
