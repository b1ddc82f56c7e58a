"""The launch attributes that streams and kernel nodes keep, as the bytes that the program gave."""

from collections.abc import Mapping
from typing import Any

from warploom.apis.cuda.arguments import enumerator
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.launch_attributes import attribute_name, attribute_settings
from warploom.apis.cuda.thread import Thread, number
from warploom.device.status import require
from warploom.device.streams import Capture, Event
from warploom.device.work.graphs import LAUNCH_ORDER_EDGE, PLAIN_EDGE, PROGRAMMATIC_EDGE, PROGRAMMATIC_START_EDGE, Node
from warploom.device.work.launches import KernelLaunch

_ATTRIBUTE, _VALUE = "cudaLaunchAttribute", "cudaLaunchAttributeValue"

# Each attribute's member of the union.
_OF_BOTH = {
    "AccessPolicyWindow": "accessPolicyWindow",
    "Priority": "priority",
    "MemSyncDomainMap": "memSyncDomainMap",
    "MemSyncDomain": "memSyncDomain",
}
OF_STREAMS = _OF_BOTH | {"SynchronizationPolicy": "syncPolicy"}
OF_NODES = _OF_BOTH | {
    "Cooperative": "cooperative",
    "ClusterDimension": "clusterDim",
    "ClusterSchedulingPolicyPreference": "clusterSchedulingPolicyPreference",
    "DeviceUpdatableKernelNode": "deviceUpdatableKernelNode",
    "PreferredSharedMemoryCarveout": "sharedMemCarveout",
}
# An H100 lets a node's last attribute be set, and not read.
SETTABLE_OF_NODES = OF_NODES | {"NvlinkUtilCentricScheduling": "nvlinkUtilCentricScheduling"}
_UNSET = {"MemSyncDomainMap": b"\0\1", "SynchronizationPolicy": b"\xff" * 4}  # the others are zero


def name_among(kept: Mapping[str, str], which: int) -> str:
    require((name := attribute_name(which)) in kept, f"the attribute {name} does not apply")
    return name


def read_value(thread: Thread, name: str, address: int) -> tuple[bytes, dict[str, Any]]:
    """The attribute's bytes, and the fields of KernelLaunch that it sets."""
    value, settings = thread.read_struct(address, _VALUE, _size(name)), {}
    if name == "SynchronizationPolicy":
        enumerator("enum cudaSynchronizationPolicy", value.syncPolicy)
    elif name != "ClusterSchedulingPolicyPreference":  # a node takes any value, unlike a launch
        settings = attribute_settings(name, value)
    return bytes_of(name, value), settings


def bytes_of(name: str, value: Any) -> bytes:
    """The bytes of the attribute's member. `value` is the union, or a pointer to it."""
    union = value if ffi().typeof(value).kind == "pointer" else ffi().addressof(value)
    size = 4 if name == "DeviceUpdatableKernelNode" else _size(name)  # the rest of that one is a result
    return bytes(ffi().buffer(union)[:size])


def write_value(thread: Thread, name: str, attributes: Mapping[str, bytes], address: int) -> None:
    thread.program.write(address, attributes.get(name, _UNSET.get(name, b"")).ljust(_size(name), b"\0"))


def give_device_node(thread: Thread, node: Node, address: int) -> None:
    """Puts in a union the name by which kernels would update the node."""
    address += ffi().offsetof(_VALUE, "deviceUpdatableKernelNode", "devNode")
    thread.write_array(address, [thread.handles.of(node)])


def keep_captured(thread: Thread, capture: Capture, configuration: Any) -> None:
    """Turns the attributes of a launch that was just captured into those of its node, and into the data of edges."""
    node = capture.graph.nodes[-1]
    address, count = number(configuration.attrs), configuration.numAttrs
    attributes = thread.read_structs(address, _ATTRIBUTE, count)
    for index in reversed(range(count)):  # of an attribute that is given twice, the first counts
        name, value = attribute_name(attributes[index].id), attributes[index].val
        if name in OF_NODES:
            node.attributes = {**node.attributes, name: bytes_of(name, value)}
            if name == "DeviceUpdatableKernelNode" and node.is_device_updatable:
                give_device_node(thread, node, address + ffi().offsetof(f"{_ATTRIBUTE}[]", index, "val"))
        elif name == "ProgrammaticStreamSerialization" and value.programmaticStreamSerializationAllowed:
            for earlier, edge in node.dependencies.items():
                if edge == PLAIN_EDGE and isinstance(earlier.work, KernelLaunch):
                    earlier.dependents[node] = node.dependencies[earlier] = PROGRAMMATIC_EDGE
        elif name in ("ProgrammaticEvent", "LaunchCompletionEvent"):
            asked = value.programmaticEvent  # the other kind begins with the same fields
            trigger = PROGRAMMATIC_START_EDGE if asked.triggerAtBlockStart else PROGRAMMATIC_EDGE
            event = thread.handles.get(number(asked.event), Event)
            event.captured = capture, {node: trigger if name == "ProgrammaticEvent" else LAUNCH_ORDER_EDGE}


def _size(name: str) -> int:
    member = (OF_STREAMS | SETTABLE_OF_NODES)[name]
    return int(ffi().sizeof(dict(ffi().typeof(_VALUE).fields)[member].type))
