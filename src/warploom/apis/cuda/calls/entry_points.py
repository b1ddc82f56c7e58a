"""Finding the driver's calls by name and version."""

from bisect import bisect_right

from warploom.apis.cuda.arguments import Int, MaybeIntOut, Size, Text, WordOut
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.headers import TOOLKIT_VERSION, exported_names
from warploom.apis.cuda.thread import PER_THREAD_STREAM, Thread
from warploom.device.status import Status, require

FOUND, NOT_FOUND, VERSION_TOO_OLD = range(3)
LEGACY_FLAG, PER_THREAD_FLAG = 1, 2


@api("cuGetProcAddress_v2", "cudaGetDriverEntryPointByVersion", before_init=True)
def find(thread: Thread, name: Text, result: WordOut, version: Int, flags: Size, outcome: MaybeIntOut) -> None:
    address, status = _look_up(thread, name, version, flags)
    result.set(address)
    outcome.set(status)


@api("cuGetProcAddress", before_init=True)
def find_or_fail(thread: Thread, name: Text, result: WordOut, version: Int, flags: Size) -> int:
    address, _ = _look_up(thread, name, version, flags)
    if address:
        result.set(address)
    return Status.SUCCESS if address else Status.NOT_FOUND


@api("cudaGetDriverEntryPoint", "cudaGetDriverEntryPoint_cuda12")
def find_current(thread: Thread, name: Text, result: WordOut, flags: Size, outcome: MaybeIntOut) -> None:
    find(thread, name, result, thread.runtime.newest if thread.runtime else TOOLKIT_VERSION, flags, outcome)


def _look_up(thread: Thread, name: str, version: int, flags: int) -> tuple[int, int]:
    require(version <= TOOLKIT_VERSION, "the driver is older than that version")
    require(flags <= LEGACY_FLAG | PER_THREAD_FLAG, "there are no such flags")
    if not (versions := exported_names().driver_versions.get(name)):
        return 0, NOT_FOUND
    if not (form := bisect_right(versions, version)):
        return 0, VERSION_TOO_OLD
    symbol = name if form == 1 else f"{name}_v{form}"
    per_thread = flags & PER_THREAD_FLAG or (not flags and thread.null_stream == PER_THREAD_STREAM)
    for suffix in ("_ptsz", "_ptds", "") if per_thread else ("",):
        if address := thread.program.entry_point(symbol + suffix):
            return address, FOUND
    return 0, NOT_FOUND
