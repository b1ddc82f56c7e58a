import pytest

from warploom.gpus import load_gpu
from warploom.native.records import Array
from warploom.timing.memory.l2 import Route, new_l2
from warploom.timing.memory.l2_service import plan_route, serve
from warploom.timing.memory.packet import Packet, PacketKind

STEADY = ["l2.latency_spread_cycles=0", "dram.refresh_cycles=0"]
GPU = load_gpu("h100", STEADY)
LINE = 1 << 38
SECOND_GPC = 20  # an SM of it


def latency(l2, cycle, line=LINE, sm=0, kind=PacketKind.READ, sectors=1, **more):
    packet = Packet.new(line=line, cycle=cycle, sm=sm, kind=kind, sectors=sectors, **more)
    routes = Array.new(Route, 1)
    plan_route(l2, routes[0], packet)
    serve(l2, routes, 1)
    return packet.cycle - cycle


def counted(l2, name):
    return int(l2.slices.numpy(GPU.l2.slices)["counters"][name].sum())


def test_a_miss_costs_dram_and_perhaps_the_far_partition_and_then_both_sides_hit():
    misses = sorted(latency(new_l2(GPU), 1010, sm=sm) for sm in (0, SECOND_GPC))
    near = GPU.l2.hit_latency_cycles + GPU.dram.latency_cycles
    assert misses == pytest.approx([near, near + GPU.l2.far_cycles], abs=4)
    l2 = new_l2(GPU)
    times = [latency(l2, 1010 + 2048 * turn, sm=turn % 2 * SECOND_GPC) for turn in range(4)]
    assert times[2:] == [GPU.l2.hit_latency_cycles] * 2


def test_a_read_of_a_sector_on_its_way_waits_for_it_and_a_miss_fetches_two_sectors():
    l2 = new_l2(load_gpu("h100", [*STEADY, "l2.partitions=1"]))
    assert latency(l2, 1010) == latency(l2, 1110, sectors=0b10) + 100
    assert counted(l2, "dram_read_bytes") == 2 * 32


def test_one_answer_serves_four_sms_of_a_gpc_but_none_of_another():
    def sectors_looked_up(sms):
        l2 = new_l2(load_gpu("h100", [*STEADY, "l2.partitions=1"]))
        for sm in sms:
            latency(l2, 1010, sm=sm)
        return counted(l2, "l2_sectors")

    assert [sectors_looked_up(sms) for sms in (range(4), range(5), (0, SECOND_GPC), (0, 0))] == [1, 2, 2, 2]


def test_far_reads_and_far_writes_share_the_link_between_the_partitions():
    def end_of_reads(write_too):
        l2, end = new_l2(load_gpu("h100", [*STEADY, "l2.link_bytes_per_cycle=0.5", "l2.slices=2"])), 0
        for line in range(LINE, LINE + 2048):
            for sm in (0, SECOND_GPC) if write_too else ():
                latency(l2, 0, line=line + 4096, sm=sm, kind=PacketKind.WRITE, sectors=1, written=32)
            end = max(end, latency(l2, 0, line=line, sectors=15))
        return end

    assert end_of_reads(True) / end_of_reads(False) == pytest.approx(5 / 4, rel=0.1)


def test_atomics_on_one_address_follow_one_another():
    l2 = new_l2(GPU)
    times = [latency(l2, 1024, kind=PacketKind.ATOMIC, repeats=32) for _ in range(100)]
    assert times[99] - times[49] == pytest.approx(50 * 32 * GPU.l2.atomic_repeat_cycles, abs=2)


def test_writes_reach_dram_only_past_the_dirty_share_of_the_cache():
    gpu = load_gpu("h100", [*STEADY, "l2.size_kib=160", "l2.partitions=1", "l2.interleave_bytes=128"])
    l2, lines = new_l2(gpu), 160 * 8
    for line in range(lines):
        latency(l2, 1000, line=80 * 1000 + line, kind=PacketKind.WRITE, sectors=15, written=128)
    assert counted(l2, "dram_write_bytes") == lines * (1 - gpu.l2.dirty_fraction) * 128
    assert counted(l2, "dram_read_bytes") == 0


def test_a_stream_of_misses_runs_at_the_speed_of_the_bus_less_refresh():
    gpu = load_gpu("h100", ["l2.size_kib=0", "l2.slices=1", "l2.partitions=1", "dram.bus_bits=16"])
    l2, lines = new_l2(gpu), 2000
    end = max(latency(l2, 0, line=LINE + line, sectors=15) for line in range(lines))
    bytes_per_cycle = 2 * 2 * gpu.dram.clock_mhz / gpu.sm.clock_mhz
    working = 1 - gpu.dram.refresh_cycles / gpu.dram.refresh_interval_cycles
    assert end == pytest.approx(lines * 128 / bytes_per_cycle / working, rel=0.02)


def test_rows_of_one_bank_open_one_after_another():
    gpu = load_gpu("h100", [*STEADY, "l2.size_kib=0", "l2.slices=1", "l2.partitions=1", "dram.banks=1"])
    l2 = new_l2(gpu)
    times = [latency(l2, 1000, line=LINE + 1000 * row) for row in range(11)]
    assert times[10] - times[0] == pytest.approx(10 * gpu.dram.bank_cycles, abs=2)
