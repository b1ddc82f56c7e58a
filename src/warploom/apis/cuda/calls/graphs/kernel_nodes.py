"""A graph's kernel nodes, and their attributes."""

import struct
from dataclasses import replace
from typing import Annotated, Any

from warploom.apis.cuda import kept_attributes as kept
from warploom.apis.cuda.arguments import Int, NodeHandle, Pointer, WordOut, current_kernel, struct_at
from warploom.apis.cuda.calls.code.launches import read_parameters
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import ffi
from warploom.apis.cuda.launch_attributes import shape_of
from warploom.apis.cuda.nodes import node_calls, with_attributes_of, work_of
from warploom.apis.cuda.process import Context
from warploom.apis.cuda.thread import Thread, number, pointer
from warploom.device.status import Status, require
from warploom.device.work.launches import KernelLaunch

_UPDATABLE = "DeviceUpdatableKernelNode"


@node_calls("Kernel")
def kernel_node(thread: Thread, asked: Annotated[Any, struct_at("struct cudaKernelNodeParams")]) -> KernelLaunch:
    """The driver's structure had the same layout in CUDA 11, and still begins with it."""
    kernel = current_kernel(thread, number(asked.func))
    parameters = read_parameters(thread, kernel, number(asked.kernelParams), number(asked.extra))
    shapes = kernel.shapes(shape_of(asked.gridDim), shape_of(asked.blockDim))
    return KernelLaunch(kernel, *shapes, parameters, asked.sharedMemBytes)


@node_calls("Kernel", "_v2", ["cu"])
def driver_kernel_node(thread: Thread, asked: Annotated[Any, struct_at("CUDA_KERNEL_NODE_PARAMS")]) -> KernelLaunch:
    """A kernel of a library comes with the context that is to run it."""
    is_given = asked.ctx and not asked.func
    context = thread.handles.get(number(asked.ctx), Context, Status.INVALID_CONTEXT) if is_given else thread.context
    asked.func = asked.func or pointer(number(asked.kern))
    thread.contexts.append(context)
    try:
        return kernel_node(thread, ffi().cast("struct cudaKernelNodeParams *", asked))
    finally:
        thread.contexts.pop()


@api("cudaGraphKernelNodeGetParams", "cuGraphKernelNodeGetParams")
def kernel_of(thread: Thread, node: NodeHandle, result: Pointer) -> None:
    launch, process = work_of(node, KernelLaunch), thread.process
    kernels = ((symbol, kernel) for context in process.contexts for symbol, kernel in context.kernels.items())
    symbol = next(symbol for symbol, kernel in kernels if kernel is launch.kernel)
    stubs = (key for key, known in symbol.binary.symbols.items() if known is symbol and isinstance(key, int))
    values = process.lend(launch.parameters)
    pointers = b"".join(struct.pack("Q", values + offset) for offset, _ in launch.kernel.parameters)
    fields = {
        "func": pointer((not thread.in_driver and next(stubs, None)) or thread.handles.of(symbol)),
        "gridDim": launch.grid,
        "blockDim": launch.block,
        "sharedMemBytes": launch.shared_bytes,
        "kernelParams": pointer(process.lend(pointers)),
    }
    thread.write_struct(result, "struct cudaKernelNodeParams", fields)


@api("cuGraphKernelNodeGetParams_v2")
def driver_kernel_of(thread: Thread, node: NodeHandle, result: Pointer) -> None:
    kernel_of(thread, node, result)
    thread.write_array(result + ffi().offsetof("CUDA_KERNEL_NODE_PARAMS", "kern"), [0, 0])


@api("cudaGraphKernelNodeSetAttribute", "cuGraphKernelNodeSetAttribute")
def set_attribute(thread: Thread, node: NodeHandle, which: Int, address: Pointer) -> None:
    launch, name = work_of(node, KernelLaunch), kept.name_among(kept.SETTABLE_OF_NODES, which)
    value, settings = kept.read_value(thread, name, address)
    if name == _UPDATABLE and any(value):
        kept.give_device_node(thread, node, address)
    elif name == _UPDATABLE:
        require(not node.is_device_updatable, "the node must stay updatable", Status.NOT_SUPPORTED)
    node.work, node.attributes = replace(launch, **settings), {**node.attributes, name: value}


@api("cudaGraphKernelNodeGetAttribute", "cuGraphKernelNodeGetAttribute")
def attribute(thread: Thread, node: NodeHandle, which: Int, result: WordOut) -> None:
    launch = work_of(node, KernelLaunch)
    values = {
        "Cooperative": struct.pack("i", launch.cooperative),
        **node.attributes,
        "ClusterDimension": struct.pack("3I", *launch.cluster or (0, 0, 0)),
        "Priority": struct.pack("i", launch.priority or 0),
    }
    kept.write_value(thread, name := kept.name_among(kept.OF_NODES, which), values, result.address)
    if name == _UPDATABLE and node.is_device_updatable:
        kept.give_device_node(thread, node, result.address)


@api("cudaGraphKernelNodeCopyAttributes", "cuGraphKernelNodeCopyAttributes")
def copy_attributes(thread: Thread, target: NodeHandle, source: NodeHandle) -> None:
    model, launch = work_of(source, KernelLaunch), work_of(target, KernelLaunch)
    require(source.context is target.context, "the nodes belong to different contexts")
    is_updatable = source.is_device_updatable or target.is_device_updatable
    require(not is_updatable, "kernels may update one of the nodes", Status.NOT_SUPPORTED)
    target.work, target.attributes = with_attributes_of(model, launch), source.attributes
