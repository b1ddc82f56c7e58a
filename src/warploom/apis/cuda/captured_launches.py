"""What a launch's attributes become when a stream captures it: the attributes of its node, and the data of edges."""

from typing import Any

from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.kept_attributes import OF_NODES, bytes_of, give_device_node
from warploom.apis.cuda.launch_attributes import attribute_name
from warploom.apis.cuda.thread import Thread, number
from warploom.device.streams import Capture, Event
from warploom.device.work.graphs import LAUNCH_ORDER_EDGE, PLAIN_EDGE, PROGRAMMATIC_EDGE, PROGRAMMATIC_START_EDGE
from warploom.device.work.launches import KernelLaunch

_ATTRIBUTE = "cudaLaunchAttribute"


def keep_attributes(thread: Thread, capture: Capture, configuration: Any) -> None:
    """Runs once the launch is the capture's newest node, and its events have been recorded."""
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
