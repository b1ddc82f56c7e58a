"""The accesses that wait for the end of the window, which keeps results the same for any number of host threads.

While SMs run a window in parallel, global memory does not change: stores, atomics and calls to the host wait here, and
are applied between windows in a fixed order. A load is applied at once, and `forwarding` shows it its own SM's stores.
"""

from typing import Annotated

from warploom.isa.state.records import AddressLog, Request
from warploom.native.functions import native
from warploom.native.intrinsics import view
from warploom.native.records import Array, Record, Ref, i32

MAX_DEFERRED = 4096
REQUEST_STORAGE_BYTES = 1 << 20
_FILTER_BITS = 10
_WINDOW_MASK = 0xFFFF
_LINE_SHIFT = 20


class DeferredAccess(Record):
    slot: int  # the address of its warp's `WarpSlot`
    request: Ref[Request]
    first_span: int  # its part of the address log
    last_span: int
    group: int  # of a bulk copy, the address of the tag that it keeps busy; else 0
    issued: int  # the cycle of a bulk copy
    written_bytes: i32  # by each lane, if it writes global memory at its lanes' addresses
    has_words: i32  # whether its request holds the words that it writes


class DeferredQueue(Record):
    """Of one group of SMs."""

    accesses: Array[DeferredAccess]
    count: int
    address_log: Ref[AddressLog]
    storage: int  # the address of their requests
    used_bytes: int
    window: int
    store_buffer: int  # the address of a `StoreBuffer`
    buffered: int  # how many of the accesses are in that
    writes_anywhere: int  # whether one of them writes addresses that are not known yet
    # A hashed filter of the sectors that they write. An entry has a line (0 if several share the entry), a window's
    # number and a bit for each sector. Entries of earlier windows count as empty, so it never needs clearing.
    written: Annotated[Array[int], 1 << _FILTER_BITS]


@native
def _filter_index(line: int) -> int:
    return (line ^ line >> _FILTER_BITS ^ line >> 2 * _FILTER_BITS) & ((1 << _FILTER_BITS) - 1)


@native
def mark_written(queue: DeferredQueue, line: int, sectors: int) -> None:
    index = _filter_index(line)
    entry = queue.written[index]
    if entry >> 4 & _WINDOW_MASK == queue.window:
        sectors |= entry & 15
        line = line if entry >> _LINE_SHIFT == line else 0
    queue.written[index] = line << _LINE_SHIFT | queue.window << 4 | sectors


@native
def may_be_written(queue: DeferredQueue, line: int, sectors: int) -> bool:
    entry = queue.written[_filter_index(line)]
    is_line = entry >> _LINE_SHIFT == line or entry >> _LINE_SHIFT == 0
    return entry >> 4 & _WINDOW_MASK == queue.window and entry & sectors != 0 and is_line


@native
def next_request(queue: DeferredQueue) -> Request:
    """Where the engine saves a memory instruction's operands. The next one overwrites them, unless it is deferred."""
    return view(Request, queue.storage + queue.used_bytes)


@native
def defer(queue: DeferredQueue, slot: int, request_bytes: int) -> DeferredAccess:
    access = queue.accesses[queue.count]
    access.slot, access.request, access.group, access.written_bytes = slot, next_request(queue), 0, 0
    queue.count += 1
    queue.used_bytes += request_bytes
    return access


@native
def clear_deferred(queue: DeferredQueue) -> None:
    queue.count = queue.buffered = queue.used_bytes = queue.writes_anywhere = queue.address_log.count = 0
    queue.window = (queue.window + 1) & _WINDOW_MASK
