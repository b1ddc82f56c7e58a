"""The L2: slices in one or two partitions, each with a DRAM channel behind it.

A line has its home in one partition. An SM reaches it through the matching slice of its own partition, which keeps a
copy of what it reads. A slice and its match in the other partition are called a column. Columns share nothing, so host
threads can serve them in parallel.
"""

from typing import Annotated

import numpy as np

from warploom.gpus import Gpu
from warploom.native.functions import native
from warploom.native.intrinsics import address_of
from warploom.native.records import Array, Record, Ref, i32, size_of, u8, u16
from warploom.timing.counters.records import Counters
from warploom.timing.memory.cache import Cache, configure, shape_for, spread, storage_bytes
from warploom.timing.memory.dram import Bank, DramChannel, DramTiming, set_dram_timing
from warploom.timing.memory.packet import Packet
from warploom.timing.memory.port import Port
from warploom.timing.pools import fresh_bytes
from warploom.timing.settings import GpuSettings, native_settings
from warploom.timing.units import LINE_BITS, SECTOR_BYTES, ticks

ROUTE_BATCH = 24
PENDING_BITS = 8
GPC_SCALE_BITS = 16


class PendingRead(Record):
    """A read that other SMs of its GPC can join."""

    key: int  # its line, GPC and sectors
    ready: int
    waited: i32  # cycles from when it was sent until `ready`
    last_sm: u16
    readers: u16


class Slice(Record):
    ALIGNMENT = 64
    cache: Cache
    last_line: int  # that was read
    last_atomic: int  # its line and sectors
    # `flush_traffic` moves these three to the `Traffic` whose address is `grid_traffic`.
    partial_lines: int  # that have a sector written in part
    busy_until: int  # when it has taken the last write
    counters: Counters
    grid_traffic: int
    lookups: Port
    requests: Port  # its ports on the interconnect
    replies: Port
    link: Port  # from the other partition
    channel: DramChannel
    from_host: Port
    to_host: Port
    pending: Annotated[Array[PendingRead], 1 << PENDING_BITS]


class Route(Record):
    """Where a packet goes."""

    packet: Ref[Packet]
    near: Ref[Slice]  # in its SM's partition
    home: Ref[Slice]
    other: Ref[Slice]  # the other slice of its home's column, which may have a copy
    number: int  # of its line, in the column
    offset: int  # of its set
    latency: int
    gpc: int


class L2Cache(Record):
    gpu: Ref[GpuSettings]
    slices: Array[Slice]  # by column, then partition
    columns: int
    partitions: int
    interleave_bits: int  # in lines
    fetch_sectors: int
    dirty_ways: int
    latency: int  # to the nearest slice
    latency_spread: int
    clock_ticks: int
    request_ticks: int  # for a sector
    reply_ticks: int
    link_ticks: int
    gpc_scale: int  # GPCs for each SM, in fixed point
    host_sector_ticks: int
    atomic_sector_ticks: int
    double_atomic_sector_ticks: int
    atomic_repeat_ticks: int
    float_atomic_repeat_ticks: int
    dram: DramTiming
    storage: Array[int]
    banks: Array[Bank]


def gpc_scale(gpu: Gpu, sms_in_use: int) -> int:
    """A grid too small for all SMs is spread over the GPCs, with neighbouring blocks together."""
    return (gpu.interconnect.gpcs << GPC_SCALE_BITS) // max(gpu.interconnect.gpcs, sms_in_use)


def new_l2(gpu: Gpu) -> L2Cache:
    l2 = gpu.l2
    set_count, ways = shape_for(l2.size_kib * 1024 // l2.slices, l2.ways)
    slice_bytes = storage_bytes(set_count, ways)
    spread_cycles = min(l2.latency_spread_cycles, l2.hit_latency_cycles)
    unit = L2Cache.new(
        gpu=native_settings(gpu),
        slices=Array.new(Slice, l2.slices),
        columns=l2.slices // l2.partitions,
        partitions=l2.partitions,
        interleave_bits=l2.interleave_bytes.bit_length() - 1 - LINE_BITS,
        fetch_sectors=l2.fetch_bytes // SECTOR_BYTES,
        dirty_ways=int(ways * l2.dirty_fraction),
        latency=l2.hit_latency_cycles - spread_cycles // 2,
        latency_spread=spread_cycles,
        clock_ticks=ticks(l2.lookup_cycles),
        request_ticks=ticks(SECTOR_BYTES / l2.request_bytes_per_cycle),
        reply_ticks=ticks(SECTOR_BYTES / l2.reply_bytes_per_cycle),
        link_ticks=ticks(SECTOR_BYTES / l2.link_bytes_per_cycle),
        gpc_scale=gpc_scale(gpu, gpu.sm.count),
        host_sector_ticks=ticks(SECTOR_BYTES * l2.slices / l2.partitions / gpu.host_link.bytes_per_cycle),
        atomic_sector_ticks=ticks(l2.atomic_sector_cycles),
        double_atomic_sector_ticks=ticks(l2.double_atomic_sector_cycles),
        atomic_repeat_ticks=ticks(l2.atomic_repeat_cycles),
        float_atomic_repeat_ticks=ticks(l2.float_atomic_repeat_cycles),
        storage=Array.holding(u8, fresh_bytes(l2.slices * slice_bytes, dense=True)),
        banks=Array.new(Bank, l2.slices * gpu.dram.banks),
    )
    unit.dram.gpu = unit.gpu
    set_dram_timing(unit.dram, gpu)
    slices, index = unit.slices.numpy(l2.slices), np.arange(l2.slices)
    caches, channels = slices["cache"], slices["channel"]
    caches["storage"] = address_of(unit.storage) + index * slice_bytes
    configure(caches, (set_count, ways), l2)
    channels["banks"] = address_of(unit.banks) + index * gpu.dram.banks * size_of(Bank)
    # A partition's channels refresh together, and a launch starts halfway between two refreshes.
    channels["refresh_phase"] = (
        (2 * (index % l2.partitions) + 1) * gpu.dram.refresh_interval_cycles // (2 * l2.partitions)
    )
    return unit


@native
def column_of(l2: L2Cache, line: int) -> tuple[int, int]:
    """A line's column, and its number among that column's lines."""
    column, turn = spread(line >> l2.interleave_bits, l2.columns)
    return column, turn << l2.interleave_bits | line & ((1 << l2.interleave_bits) - 1)
