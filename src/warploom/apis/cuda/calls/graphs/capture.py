"""Capturing streams into graphs."""

import struct

from warploom.apis.cuda.arguments import GraphHandle, Int, IntOut, MaybeWordOut, Pointer, Size, StreamHandle, Unsigned
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.nodes import check_edges_plain, pack_edges, read_dependencies
from warploom.apis.cuda.thread import CAPTURE_GLOBAL, CAPTURE_RELAXED, Thread
from warploom.device.status import Status, require
from warploom.device.work.graphs import Graph

NOT_CAPTURING, ACTIVE, INVALIDATED = range(3)
SET_DEPENDENCIES_FLAG = 1


@api("cudaStreamBeginCapture", "cuStreamBeginCapture_v2")
def begin(thread: Thread, stream: StreamHandle, mode: Int) -> None:
    begin_in_graph(thread, stream, Graph(), 0, 0, 0, mode)


@api("cudaStreamBeginCaptureToGraph", "cuStreamBeginCaptureToGraph")
def begin_in_graph(
    thread: Thread, stream: StreamHandle, graph: GraphHandle, after: Pointer, edges: Pointer, count: Size, mode: Int
) -> None:
    _check_mode(mode)
    capture = stream.begin_capture(graph, read_dependencies(thread, graph, after, edges, count))
    if mode != CAPTURE_RELAXED:
        thread.process.strict_captures[capture] = thread, mode


@api("cudaStreamEndCapture", "cuStreamEndCapture")
def end(thread: Thread, stream: StreamHandle, result: MaybeWordOut) -> None:
    result.set(0)
    if (capture := stream.capture) and capture.origin is stream:
        beginner, _ = thread.process.strict_captures.pop(capture, (thread, CAPTURE_RELAXED))
        if beginner is not thread:
            capture.close()
        require(beginner is thread, "another thread began the capture", Status.CAPTURE_WRONG_THREAD)
    result.set_handle(stream.end_capture())


@api("cudaThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode")
def exchange_mode(thread: Thread, mode: IntOut) -> None:
    (wanted,) = thread.read_array(mode.address, 1, "i")
    _check_mode(wanted)
    mode.set(thread.capture_mode)
    thread.capture_mode = wanted


@api("cudaStreamIsCapturing", "cuStreamIsCapturing")
def status_of(thread: Thread, stream: StreamHandle, status: IntOut) -> None:
    require(not stream.implicit_captures(), "a blocking stream is being captured", Status.CAPTURE_IMPLICIT)
    status.set(NOT_CAPTURING if not stream.capture else ACTIVE if stream.capture.valid else INVALIDATED)


@api("cudaStreamGetCaptureInfo", "cuStreamGetCaptureInfo_v3")
def describe(
    thread: Thread,
    stream: StreamHandle,
    status: IntOut,
    number: MaybeWordOut,
    graph: MaybeWordOut,
    frontier: MaybeWordOut,
    edges: MaybeWordOut,
    count: MaybeWordOut,
) -> None:
    require(frontier.address or not edges.address, "the edges' data is asked for without their nodes")
    status_of(thread, stream, status)
    if not stream.capture:
        return
    number.set(stream.capture.number)
    graph.set_handle(stream.capture.graph)
    count.set(len(stream.frontier))
    if frontier.address:
        handles = b"".join(struct.pack("Q", thread.handles.of(node)) for node in stream.frontier)
        frontier.set(thread.process.constant(handles))
    if edges.address:
        edges.set(thread.process.constant(pack_edges(stream.frontier.values())))
    elif frontier.address:
        check_edges_plain(stream.frontier.values())


@api("cudaStreamUpdateCaptureDependencies", "cuStreamUpdateCaptureDependencies_v2")
def update_frontier(
    thread: Thread, stream: StreamHandle, nodes: Pointer, edges: Pointer, count: Size, flags: Unsigned
) -> None:
    require(flags <= SET_DEPENDENCIES_FLAG, "there are no such flags")
    given = read_dependencies(thread, stream.captured_graph(), nodes, edges, count)
    stream.frontier = given if flags else {**stream.frontier, **given}


def _check_mode(mode: int) -> None:
    require(CAPTURE_GLOBAL <= mode <= CAPTURE_RELAXED, "there is no such capture mode")
