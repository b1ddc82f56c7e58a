"""A DRAM channel: banks that take time to open a row, one data bus, and refresh."""

from warploom.gpus import Gpu
from warploom.native.functions import native
from warploom.native.records import Array, Record, Ref
from warploom.timing.counters.records import Counters
from warploom.timing.memory.cache import scatter
from warploom.timing.memory.port import Port, reserve
from warploom.timing.settings import GpuSettings
from warploom.timing.units import SECTOR_BYTES, TICK_BITS, ticks

BURST_SECTORS = 2
_BANK_SALT = 0x5A17_0000  # the same hash has chosen the channel, so strided rows would share a few banks


class DramTiming(Record):
    gpu: Ref[GpuSettings]
    sector_ticks: int
    turnaround_ticks: int
    write_burst_ticks: int
    in_order: int


class Bank(Record):
    row: int
    busy_from: int
    busy_until: int


class DramChannel(Record):
    banks: Array[Bank]
    refresh_phase: int
    queued_write_ticks: int  # writes wait to go in a burst, as turning the bus round takes time
    has_read: int  # since the last burst
    bus: Port


def set_dram_timing(timing: DramTiming, gpu: Gpu) -> None:
    dram = gpu.dram
    channel_bytes_per_cycle = dram.bus_bits / 8 * 2 * dram.clock_mhz / gpu.sm.clock_mhz / gpu.l2.slices
    timing.sector_ticks = ticks(SECTOR_BYTES / channel_bytes_per_cycle)
    timing.write_burst_ticks = dram.write_burst_bytes * timing.sector_ticks // SECTOR_BYTES
    timing.in_order = dram.scheduler == "fifo"
    timing.turnaround_ticks = ticks(dram.turnaround_cycles)


@native
def _open_row(bank: Bank, bank_cycles: int, row: int, cycle: int) -> int:
    """When a row can be used. As under FR-FCFS, a request for the row that is queued last is served along with it."""
    if row == bank.row and cycle < bank.busy_until + bank_cycles:
        return max(cycle, bank.busy_until - bank_cycles)
    if cycle + bank_cycles <= bank.busy_from:
        return cycle  # simulated later than the bank's other requests, but over before they begin
    if cycle > bank.busy_until:
        bank.busy_from = bank.busy_until = cycle
    bank.row = row
    bank.busy_until += bank_cycles
    return bank.busy_until - bank_cycles


@native
def transfer(
    timing: DramTiming, channel: DramChannel, counters: Counters, row: int, sectors: int, writing: bool, cycle: int
) -> int:
    """Reads or writes sectors of a row. Returns the cycle in which the data is at the L2, or written."""
    # The banks and the bus count only working cycles, so times are converted here and back at the end.
    dram = timing.gpu.dram
    working = dram.refresh_interval_cycles - dram.refresh_cycles
    periods, into_period = divmod(cycle + channel.refresh_phase, dram.refresh_interval_cycles)
    start = periods * working + max(0, into_period - dram.refresh_cycles)
    opened = _open_row(channel.banks[scatter(row + _BANK_SALT) * dram.banks >> 24], dram.bank_cycles, row, start)
    length = max(sectors, BURST_SECTORS) * timing.sector_ticks
    if timing.in_order:  # whatever is behind it waits for its bank too
        length += min(opened - start, dram.bank_cycles) << TICK_BITS
    if writing:
        counters.dram_write_bytes += sectors * SECTOR_BYTES
        channel.queued_write_ticks += length
        length = 0
        if channel.queued_write_ticks >= timing.write_burst_ticks:
            length = channel.queued_write_ticks + (timing.turnaround_ticks if channel.has_read else 0)
            channel.queued_write_ticks, channel.has_read = 0, False
    else:
        counters.dram_read_bytes += sectors * SECTOR_BYTES
        channel.has_read = True
    end = reserve(channel.bus, opened, length)
    return end + (end // working + 1) * dram.refresh_cycles - channel.refresh_phase + dram.latency_cycles
