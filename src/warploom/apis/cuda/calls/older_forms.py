"""Calls that CUDA 11 and 12 named or shaped otherwise, in terms of today's."""

from collections.abc import Sequence

from warploom.apis.cuda.arguments import (
    GraphHandle,
    Int,
    MaybeIntOut,
    MaybeWordOut,
    Ordinal,
    Pointer,
    Size,
    Unsigned,
    WordOut,
)
from warploom.apis.cuda.calls.devices import contexts
from warploom.apis.cuda.calls.graphs import executables
from warploom.apis.cuda.declarations import DECLARATIONS, api, argument_in, declare
from warploom.apis.cuda.nodes import ExecutableHandle
from warploom.apis.cuda.thread import Thread
from warploom.apis.cuda.versions import CUDA_11, CUDA_12, OLDER_RUNTIMES, OlderRuntime
from warploom.device.status import Status, require

# Today's call of each name, in both APIs, takes the data of edges as the argument at this place.
_EDGES_ARGUMENT = {
    "cudaGraphAddDependencies": 3,
    "cudaGraphRemoveDependencies": 3,
    "cudaGraphGetEdges": 3,
    "cudaGraphNodeGetDependencies": 2,
    "cudaGraphNodeGetDependentNodes": 2,
    "cudaGraphAddNode": 3,
    "cudaStreamUpdateCaptureDependencies": 2,
}
_RENAMED = {
    **{f"{name}_v2": name for name in (*_EDGES_ARGUMENT, "cudaMemAdvise", "cudaMemPrefetchAsync")},
    "cuMemHostRegister": "cuMemHostRegister_v2",
    "cudaStreamGetCaptureInfo_v3": "cudaStreamGetCaptureInfo",
    "cudaCreateTextureObject_cuda11": "cudaCreateTextureObject",
    "cudaGetTextureObjectTextureDesc_cuda11": "cudaGetTextureObjectTextureDesc",
}
_LAUNCHES = "cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchKernelExC", "cudaLaunchCooperativeKernel"

# These are exported so that a program loads, and is told which of them it called.
UNSUPPORTED_NAMES = (
    *("cudaBindTexture", "cudaBindTexture2D", "cudaBindTextureToArray", "cudaBindTextureToMipmappedArray"),
    *("cudaUnbindTexture", "cudaGetTextureReference", "cudaGetTextureAlignmentOffset"),
    *("cudaBindSurfaceToArray", "cudaGetSurfaceReference", "cudaLaunchCooperativeKernelMultiDevice"),
    *("cudaProfilerInitialize", "cudaSetDoubleForDevice", "cudaSetDoubleForHost"),
    *(f"cuda{verb}ExternalSemaphoresAsync_v2{stream}" for verb in ("Signal", "Wait") for stream in ("", "_ptsz")),
    *("cuEGLApiInit", "cuMemGetAttribute", "cuMemGetAttribute_v2"),  # which no header declares
)


def _older_names(name: str, runtimes: Sequence[OlderRuntime] = OLDER_RUNTIMES) -> list[str]:
    return [name + runtime.suffix for runtime in runtimes]


def _declare_without(names: Sequence[str], current: str, *places: int) -> None:
    """The arguments at those places are null."""
    declaration = DECLARATIONS[current]

    def handler(thread: Thread, *given: object) -> int | None:
        arguments = list(given)
        for place in places:
            convert = declaration.arguments[place].convert
            arguments.insert(place, convert(thread, 0) if convert else 0)
        return declaration.handler(thread, *arguments)

    kept = [argument for place, argument in enumerate(declaration.arguments) if place not in places]
    declare(names, declaration._replace(handler=handler, arguments=kept))


def _declare_batch(name: str, place: int) -> None:
    """CUDA 12 has one more argument, at that place, for the index of a copy that fails."""
    declaration = DECLARATIONS[f"cuda{name}"]

    def handler(thread: Thread, *arguments: object) -> int | None:
        return declaration.handler(thread, *arguments[:place], *arguments[place + 1 :])

    arguments = [*declaration.arguments[:place], argument_in(Pointer), *declaration.arguments[place:]]
    names = [*_older_names(f"cuda{name}", [CUDA_12]), f"cu{name}"]
    declare(names, declaration._replace(handler=handler, arguments=arguments))


for _old, _current in _RENAMED.items():
    declare([_old], DECLARATIONS[_current])
for _name, _place in _EDGES_ARGUMENT.items():
    _declare_without([*_older_names(_name), _name.replace("cuda", "cu")], _name, _place)
for _name in "MemAdvise", "MemPrefetchAsync":
    declare(_older_names(f"cuda{_name}"), DECLARATIONS[f"cu{_name}"])
for _name in _LAUNCHES:
    declare(_older_names(_name), DECLARATIONS[_name])
_declare_batch("MemcpyBatchAsync", 7)
_declare_batch("Memcpy3DBatchAsync", 2)
_CAPTURE_INFO = "cudaStreamGetCaptureInfo"
_declare_without([*_older_names(_CAPTURE_INFO), "cuStreamGetCaptureInfo"], _CAPTURE_INFO, 3, 4, 5, 6)
_declare_without(["cudaStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v2"], _CAPTURE_INFO, 5)
_declare_without(["cuStreamBeginCapture"], "cudaStreamBeginCapture", 1)
_declare_without(_older_names("cudaGetDriverEntryPoint", [CUDA_11]), "cudaGetDriverEntryPoint", 3)


@api("__cudaRegisterTexture", "__cudaRegisterSurface", deferred=True)
def register_reference(thread: Thread, _: int) -> None:
    """A program may declare a texture reference. Binding one is what fails."""


@api("cuProfilerInitialize")
def initialise_profiler(thread: Thread) -> int:
    """NVIDIA's driver no longer supports it either."""
    return Status.NOT_SUPPORTED


@api("cuCtxCreate_v3")
def create_with_affinities(
    thread: Thread, result: WordOut, affinities: Pointer, count: Int, flags: Unsigned, ordinal: Ordinal
) -> None:
    require(affinities or not count, "the affinities are null")
    require(not count, "only a device under MPS has affinities", Status.UNSUPPORTED_EXECUTION_AFFINITY)
    contexts.create(thread, result, 0, flags, ordinal)


@api("cudaGraphInstantiate_cuda11", "cuGraphInstantiate", "cuGraphInstantiate_v2")
def instantiate_with_log(
    thread: Thread, result: WordOut, graph: GraphHandle, culprit: MaybeWordOut, log: Pointer, log_bytes: Size
) -> None:
    """As on an H100, it names no node at fault. The log stays empty."""
    culprit.set(0)
    thread.write_array(log if log_bytes else 0, [0], "B")
    executables.instantiate(thread, result, graph, 0)


@api("cudaGraphExecUpdate_cuda11", "cuGraphExecUpdate")
def update_with_two_results(
    thread: Thread, executable: ExecutableHandle, graph: GraphHandle, culprit: MaybeWordOut, reason: MaybeIntOut
) -> None:
    def report(result: int, node: int, _: int) -> None:
        reason.set(result)
        culprit.set(node)

    executables.update_and_report(thread, executable, graph, report)
