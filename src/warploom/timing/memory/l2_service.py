"""Takes packets through the ports of the L2's slices, to the partition that has their line or to the host."""

from warploom.memory.layout import Zone
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, count_bits, prefetch
from warploom.native.records import Array
from warploom.timing.memory.cache import invalidate_sectors, line_at, prefetch_line, scatter, set_at, set_offset
from warploom.timing.memory.l2 import GPC_SCALE_BITS, PENDING_BITS, L2Cache, PendingRead, Route, Slice, column_of
from warploom.timing.memory.l2_lines import allocate_line, fill, look_up, read_at_home, widened, write_at_home
from warploom.timing.memory.packet import Packet, PacketKind, request_flits
from warploom.timing.memory.port import reserve
from warploom.timing.units import LINE_BITS

PARTITION_LINE_BITS = 5  # homes alternate in runs of 4 KiB
_MOST_LINK_FLITS = 5  # a line and a mask
_FIRST_HOST_LINE, _END_OF_HOST_LINES = (address >> LINE_BITS for address in Zone.PINNED.value)


@native
def _visit(l2: L2Cache, l2_slice: Slice, sectors: int, cycle: int) -> int:
    """A slice looks up one request a clock, and moves two sectors."""
    l2_slice.counters.l2_sectors += count_bits(sectors)
    return reserve(l2_slice.lookups, cycle, (count_bits(sectors) + 1 >> 1) * l2.clock_ticks)


@native
def _cross(l2: L2Cache, to: Slice, flits: int, cycle: int) -> int:
    """Requests, and the data of reads and of writes, share the link between the partitions."""
    return reserve(to.link, cycle, min(flits, _MOST_LINK_FLITS) * l2.link_ticks)


@native
def _read(l2: L2Cache, route: Route) -> int:
    near, home, sectors, cycle = route.near, route.home, route.packet.sectors, route.packet.cycle
    at_once = 2 if near.last_line == route.number else 1  # successive reads of one line are served in pairs
    near.last_line = route.number
    near.counters.l2_sectors += count_bits(sectors)
    cycle = reserve(near.lookups, cycle, l2.clock_ticks // at_once)
    cycle = reserve(near.replies, cycle, count_bits(sectors) * l2.reply_ticks // at_once)
    if address_of(near) == address_of(home):
        return read_at_home(l2, route, sectors, False, cycle)
    if near.cache.ways == 0:
        return read_at_home(l2, route, sectors, False, _visit(l2, home, sectors, cycle)) + l2.gpu.l2.far_cycles
    lines = set_at(near.cache, route.offset)
    way, _ = allocate_line(l2, near, lines, route.number, cycle)
    copy = line_at(lines, way)
    missing, ready = look_up(near, copy, sectors, cycle)
    if missing:
        missing = widened(l2, missing) & ~copy.valid
        there = _visit(l2, home, missing, _cross(l2, home, 1, cycle) + (l2.gpu.l2.far_cycles >> 1))
        back = _cross(l2, near, count_bits(missing), read_at_home(l2, route, missing, False, there))
        back += l2.gpu.l2.far_cycles + 1 >> 1
        fill(near, copy, missing, cycle, back)
        ready = max(ready, back)
    return ready


@native
def _pending_of(route: Route) -> PendingRead:
    return route.near.pending[(route.number + (route.number >> 6) * 11 + route.gpc * 37) & ((1 << PENDING_BITS) - 1)]


@native
def _read_or_join(l2: L2Cache, route: Route) -> int:
    """SMs of one GPC that want the same sectors at about the same time get them from one reply."""
    packet, pending = route.packet, _pending_of(route)
    key = (route.number << 6 | route.gpc) << 4 | packet.sectors
    apart = abs(packet.cycle - pending.ready + pending.waited)
    is_open = pending.readers < l2.gpu.interconnect.merged_reads and apart <= pending.waited
    if pending.key == key and is_open and pending.last_sm != packet.sm:
        pending.readers += 1
        pending.last_sm = packet.sm
        # Packets are not served in order of time, so this one may really have been the first.
        return max(packet.cycle, min(pending.ready, packet.cycle + pending.waited))
    ready = _read(l2, route)
    pending.key, pending.ready, pending.waited = key, ready, ready - packet.cycle
    pending.last_sm, pending.readers = packet.sm, 1
    return ready


@native
def _atomic_ticks(l2: L2Cache, route: Route) -> int:
    packet, key = route.packet, route.number << 4 | route.packet.sectors
    repeat = l2.atomic_repeat_ticks if packet.kind == PacketKind.ATOMIC else l2.float_atomic_repeat_ticks
    first = repeat if route.home.last_atomic == key else l2.clock_ticks  # it waits for an atomic on the same sectors
    route.home.last_atomic = key
    sector = l2.double_atomic_sector_ticks if packet.kind == PacketKind.DOUBLE_ATOMIC else l2.atomic_sector_ticks
    return max(first + (packet.repeats - 1) * repeat, packet.written * sector)


@native
def _modify(l2: L2Cache, route: Route) -> int:
    near, home, other, packet = route.near, route.home, route.other, route.packet
    is_far = address_of(near) != address_of(home)
    cycle = reserve(near.requests, packet.cycle, request_flits(packet) * l2.request_ticks)
    if is_far:
        cycle = _cross(l2, home, request_flits(packet), _visit(l2, near, packet.sectors, cycle))
        cycle += l2.gpu.l2.far_cycles >> 1
    if l2.partitions > 1 and other.cache.ways > 0 and not (is_far and packet.kind == PacketKind.WRITE):
        invalidate_sectors(other.cache, set_at(other.cache, route.offset), route.number, packet.sectors)
    if packet.kind == PacketKind.WRITE:
        home.counters.l2_store_sectors += count_bits(packet.sectors)
        cycle = write_at_home(l2, route, _visit(l2, home, packet.sectors, cycle))
    else:
        home.counters.l2_sectors += count_bits(packet.sectors)
        cycle = read_at_home(l2, route, packet.sectors, True, reserve(home.lookups, cycle, _atomic_ticks(l2, route)))
        cycle += l2.gpu.l2.atomic_latency_cycles
        if is_far and packet.answered:
            cycle = _cross(l2, near, count_bits(packet.sectors), cycle)
    home.busy_until = max(home.busy_until, cycle)
    return cycle + (l2.gpu.l2.far_cycles + 1 >> 1 if is_far else 0)


@native
def _reach_host(l2: L2Cache, route: Route) -> int:
    """The host's memory is not cached here. Each column's first slice has its share of the link."""
    first, packet = route.home if address_of(route.home) < address_of(route.other) else route.other, route.packet
    cycle = _visit(l2, route.near, packet.sectors, packet.cycle)
    link = first.from_host if packet.kind == PacketKind.READ else first.to_host
    cycle = reserve(link, cycle, count_bits(packet.sectors) * l2.host_sector_ticks)
    if packet.kind != PacketKind.READ:
        first.busy_until = max(first.busy_until, cycle + l2.gpu.host_link.latency_cycles)
    return cycle + l2.gpu.host_link.latency_cycles


@native
def plan_route(l2: L2Cache, route: Route, packet: Packet) -> None:
    column, route.number = column_of(l2, packet.line)
    first, other_side = column * l2.partitions, l2.partitions - 1
    side = scatter(packet.line >> PARTITION_LINE_BITS) & other_side
    route.packet, route.gpc = packet, packet.sm * l2.gpc_scale >> GPC_SCALE_BITS
    route.near = l2.slices[first + (route.gpc & other_side)]
    prefetch(address_of(_pending_of(route)))
    route.home, route.other = l2.slices[first + side], l2.slices[first + (side ^ other_side)]
    route.latency = l2.latency + (scatter(column << 10 | packet.sm) * l2.latency_spread >> 24)
    if route.home.cache.ways:
        route.offset = set_offset(route.home.cache, route.number)
        prefetch(route.home.cache.storage + route.offset)
        prefetch((route.near if packet.kind == PacketKind.READ else route.other).cache.storage + route.offset)


@native
def serve(l2: L2Cache, routes: Array[Route], count: int) -> None:
    """Sets each packet's cycle to when its reply would reach an SM whose port is idle.

    Packets come in batches, so that the host can prefetch the tags of many at once.
    """
    if routes[0].home.cache.ways:
        for index in range(count):
            route = routes[index]
            prefetch_line(route.home.cache, set_at(route.home.cache, route.offset), route.number)
            if address_of(route.near) != address_of(route.home):
                prefetch_line(route.near.cache, set_at(route.near.cache, route.offset), route.number)
    for index in range(count):
        route = routes[index]
        if _FIRST_HOST_LINE <= route.packet.line < _END_OF_HOST_LINES:
            cycle = _reach_host(l2, route)
        else:
            cycle = _read_or_join(l2, route) if route.packet.kind == PacketKind.READ else _modify(l2, route)
        route.packet.cycle = cycle + route.latency
