"""A function that builds work from C arguments serves the calls that add a graph's node, and that change one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from warploom.cuda.arguments import GraphHandle, NodeHandle, Out, Pointer, Size, WordOut
from warploom.cuda.declarations import Declaration, F, argument_in, arguments_of, declare
from warploom.cuda.thread import Thread
from warploom.device.graphs import Graph, Node
from warploom.device.launches import KernelLaunch
from warploom.device.status import DeviceError, Status, require
from warploom.device.work import Work

W = TypeVar("W", bound=Work)


def node_calls(
    kind: str, suffix: str = "", apis: Sequence[str] = ("cuda", "cu"), setter: str = "Params"
) -> Callable[[F], F]:
    """Declares cudaGraphAdd{kind}Node, cudaGraph{kind}NodeSetParams and cudaGraphExec{kind}NodeSetParams."""

    def register(build: F) -> F:
        def add(thread: Thread, result: Out, graph: Graph, dependencies: int, count: int, *arguments: Any) -> None:
            result.set_handle(graph.add(build(thread, *arguments), read_nodes(thread, dependencies, count)))

        def change(thread: Thread, node: Node, *arguments: Any) -> None:
            replace_work(node, build(thread, *arguments))

        def change_executable(thread: Thread, executable: Graph, node: Node, *arguments: Any) -> None:
            change(thread, executable.clone_of(node), *arguments)

        for pattern, handler, leading in (
            (f"GraphAdd{kind}Node", add, (WordOut, GraphHandle, Pointer, Size)),
            (f"Graph{kind}NodeSet{setter}", change, (NodeHandle,)),
            (f"GraphExec{kind}NodeSet{setter}", change_executable, (GraphHandle, NodeHandle)),
        ):
            arguments = [*map(argument_in, leading), *arguments_of(build)]
            declare([f"{api}{pattern}{suffix}" for api in apis], Declaration(handler, arguments))
        return build

    return register


def read_nodes(thread: Thread, address: int, count: int) -> list[Node]:
    return [thread.handles.get(handle, Node, Status.INVALID_VALUE) for handle in thread.read_array(address, count)]


def replace_work(node: Node, work: Work) -> None:
    require(type(node.work) is type(work), "the node holds another kind of work")
    if isinstance(node.work, KernelLaunch) and isinstance(work, KernelLaunch):
        work = with_attributes_of(node.work, work)
    node.work = work


def with_attributes_of(model: KernelLaunch, launch: KernelLaunch) -> KernelLaunch:
    """All that a node's parameters do not give comes from the model."""
    given = {name: getattr(launch, name) for name in ("kernel", "grid", "block", "parameters", "shared_bytes")}
    return replace(model, **given, cluster=launch.cluster if model.kernel.required_cluster else model.cluster)


def work_of(node: Node, kind: type[W]) -> W:
    if not isinstance(node.work, kind):
        raise DeviceError(Status.INVALID_VALUE, "the node holds another kind of work")
    return node.work
