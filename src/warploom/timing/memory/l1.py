"""An SM's L1, and its ports to the interconnect.

A hit's time is known at once. A miss sends a packet, which the L2 serves only after the window, so the packet joins a
list of those whose replies are awaited. All stores are written through to the L2, and local ones also allocate a line.
"""

from typing import Annotated

from warploom.native.functions import native
from warploom.native.intrinsics import address_of, count_bits, view
from warploom.native.records import Array, Record, Ref, i32
from warploom.timing.counters.records import Counters
from warploom.timing.decode.ops import OpFlags
from warploom.timing.memory.cache import ABSENT, Cache, CacheSet, Line, find, install, line_at, touch, victim
from warploom.timing.memory.l2 import L2Cache, column_of
from warploom.timing.memory.packet import Packet, PacketKind, request_flits
from warploom.timing.memory.port import Port, reserve
from warploom.timing.settings import GpuSettings
from warploom.timing.units import SECTOR_BYTES, TICK_BITS

MAX_PACKETS = 8192  # that one SM sends, or awaits, in one window
_MAX_MERGED_WRITES = 32
_NO_PACKET = -1


class L1Timing(Record):
    l2: Ref[L2Cache]
    writes_evict: int
    request_ticks: int  # for a header, or a sector
    reply_ticks: int
    shards: int  # the L2's columns are divided into this many shards, which host threads serve in parallel


class SentPacket(Record):
    """What the L1 remembers of a packet that it sent in this window.

    Until the L2 has served it, the `ready` of the line that it fills is negative: `~index` of this record.
    """

    packet: Ref[Packet]
    line: int  # the address of the `Line` that it fills, or 0
    previous: int  # the index of an earlier one that fills the same line, or _NO_PACKET
    arrival: int


class L1Cache(Record):
    cache: Cache
    gpu: Ref[GpuSettings]
    timing: Ref[L1Timing]
    sm: int
    grid_id: int  # of the grid that it is working for
    counters: Ref[Counters]  # that grid's
    origin: int  # the L2's cycle at the SM's cycle 0
    port_free: int  # in ticks
    sent: Array[SentPacket]
    sent_count: int
    awaited: Array[i32]  # indices into `sent`; each pending load has a range of these
    awaited_count: int
    packets: Array[Packet]  # MAX_PACKETS for each shard
    packet_counts: Array[int]
    write_count: int
    writes: Annotated[Array[Ref[Packet]], _MAX_MERGED_WRITES]  # a ring of the latest stores
    replies: Port


@native
def send(l1: L1Cache, kind: int, line: int, sectors: int, flits: int, cycle: int) -> Packet:
    timing = l1.timing
    l1.port_free = max(l1.port_free, cycle << TICK_BITS) + flits * timing.request_ticks
    shard = 0 if timing.shards == 1 else column_of(timing.l2, line)[0] * timing.shards // timing.l2.columns
    packet = l1.packets[shard * MAX_PACKETS + l1.packet_counts[shard]]
    l1.packet_counts[shard] += 1
    packet.line, packet.cycle, packet.sm = line, l1.origin + (l1.port_free - 1 >> TICK_BITS), l1.sm
    packet.kind, packet.sectors, packet.answered = kind, sectors, kind == PacketKind.READ
    packet.grid_id = l1.grid_id
    sent = l1.sent[l1.sent_count]
    sent.packet, sent.line, sent.previous, sent.arrival = packet, 0, _NO_PACKET, 0
    l1.sent_count += 1
    return packet


@native
def await_reply(l1: L1Cache, sent_index: int) -> None:
    l1.awaited[l1.awaited_count] = sent_index
    l1.awaited_count += 1


@native
def _send_write(l1: L1Cache, line: int, sectors: int, size: int, cycle: int) -> None:
    """A store is merged into one of the last few, if that is to the same line."""
    for index in range(max(0, l1.write_count - l1.gpu.l1.merged_writes), l1.write_count):
        packet = l1.writes[index & (_MAX_MERGED_WRITES - 1)]
        if packet.line == line:
            flits = request_flits(packet)
            packet.sectors |= sectors
            packet.written = min(packet.written + size, count_bits(packet.sectors) * SECTOR_BYTES)
            l1.port_free += max(0, request_flits(packet) - flits) * l1.timing.request_ticks
            return
    needs_mask = size < count_bits(sectors) * SECTOR_BYTES
    packet = send(l1, PacketKind.WRITE, line, sectors, count_bits(sectors) + needs_mask, cycle)
    packet.written = size
    l1.writes[l1.write_count & (_MAX_MERGED_WRITES - 1)] = packet
    l1.write_count += 1


@native
def _line_for(l1: L1Cache, lines: CacheSet, number: int) -> Line:
    way = find(l1.cache, lines, number)
    if way != ABSENT:
        touch(l1.cache, lines, way)
        return line_at(lines, way)
    way = victim(l1.cache, lines, number)
    install(l1.cache, lines, way, number)
    return line_at(lines, way)


@native
def read(l1: L1Cache, lines: CacheSet, number: int, sectors: int, flags: int, cycle: int) -> int:
    """Returns when the sectors whose time is known are there. The others' packets are added to `awaited`."""
    if flags & OpFlags.GLOBAL_LOAD:
        l1.counters.l1_load_sectors += count_bits(sectors)
    if flags & OpFlags.PAST_L1:
        send(l1, PacketKind.READ, number, sectors, 1, cycle)
        await_reply(l1, l1.sent_count - 1)
        return cycle
    line = _line_for(l1, lines, number)
    if flags & OpFlags.GLOBAL_LOAD:
        l1.counters.l1_load_hit_sectors += count_bits(sectors & line.valid)
    missing, unanswered = sectors & ~line.valid, line.ready < 0
    ready = max(cycle, line.ready) if sectors & line.arriving else cycle
    if missing:
        index = l1.sent_count
        send(l1, PacketKind.READ, number, missing, 1, cycle)
        sent = l1.sent[index]
        sent.line, sent.previous, sent.arrival = address_of(line), ~line.ready if unanswered else _NO_PACKET, line.ready
        line.arriving = missing | (line.arriving if unanswered or line.ready > cycle else 0)
        line.valid |= missing
        line.ready = ~index
        await_reply(l1, index)
    elif unanswered and sectors & line.arriving:
        await_reply(l1, ~line.ready)
    return ready


@native
def write_global(l1: L1Cache, lines: CacheSet, number: int, sectors: int, size: int, cycle: int) -> None:
    l1.counters.l1_store_sectors += count_bits(sectors)
    way = find(l1.cache, lines, number)
    if way != ABSENT:
        line = line_at(lines, way)
        l1.counters.l1_store_hit_sectors += count_bits(sectors & line.valid)
        if l1.timing.writes_evict:
            line.valid &= ~sectors
    _send_write(l1, number, sectors, size, cycle)


@native
def write_local(l1: L1Cache, lines: CacheSet, number: int, sectors: int, size: int, cycle: int) -> None:
    _line_for(l1, lines, number).valid |= sectors
    _send_write(l1, number, sectors, size, cycle)


@native
def backlog_until(l1: L1Cache) -> int:
    """The cycle from which the queue to the interconnect is no longer full."""
    return (l1.port_free >> TICK_BITS) - l1.gpu.l1.miss_queue_cycles


@native
def receive(l1: L1Cache) -> None:
    """Once the L2 has served this window's packets, works out when each reply arrives."""
    for index in range(l1.sent_count):
        sent = l1.sent[index]
        packet = sent.packet
        cycle = packet.cycle - l1.origin
        if not packet.answered:  # when the L2 is slow to accept writes, they hold up the SM's port
            l1.port_free = max(l1.port_free, (cycle - l1.gpu.interconnect.write_buffer_cycles) << TICK_BITS)
            continue
        cycle = reserve(l1.replies, cycle, max(2, count_bits(packet.sectors)) * l1.timing.reply_ticks)
        sent.arrival = max(cycle, sent.arrival if sent.previous == _NO_PACKET else l1.sent[sent.previous].arrival)
        if sent.line and view(Line, sent.line).ready == ~index:
            view(Line, sent.line).ready = sent.arrival - l1.gpu.l1.hit_latency_cycles


@native
def last_arrival(l1: L1Cache, first: int, end: int) -> int:
    """Of the replies to a range of `awaited`."""
    arrival = 0
    for index in range(first, end):
        arrival = max(arrival, l1.sent[l1.awaited[index]].arrival)
    return arrival


@native
def clear_packets(l1: L1Cache) -> None:
    l1.sent_count = l1.awaited_count = l1.write_count = 0
    for shard in range(l1.timing.shards):
        l1.packet_counts[shard] = 0
