"""An SM's caches of instructions and constants, backed by a larger cache that a launch preloads."""

from typing import Annotated

from warploom.gpus import Gpu
from warploom.native.functions import native
from warploom.native.records import Array, Record, i32
from warploom.timing.decode.ops import BANK_LINE_BITS, CONSTANT_LINE_BITS

INSTRUCTIONS_PER_LINE_BITS = 3
_BACKING_LINE_BITS = 2  # the larger cache reads four constant lines at a time
_INSTRUCTION_LINES_A_KIB = 8
_PREFETCHED_LINES = 6
_UNIFORM_LINES = 4


class FetchLine(Record):
    line: int  # counted from 1, so that 0 is an empty entry
    ready: int


class FetchTiming(Record):
    instruction_mask: int  # the entries of each direct-mapped cache, less one
    backing_mask: int
    constant_mask: int
    preloaded_lines: int
    instruction_miss: int
    instruction_stream: int
    constant_miss: int
    uniform_miss: int
    l2_latency: int  # what a miss in the larger cache adds
    first_use_latency: int  # what it adds for a line that the launch has not used before


class FetchUnit(Record):
    instructions: Array[FetchLine]
    backing: Array[i32]  # the larger cache's lines of instructions; 0 for the one that was preloaded
    furthest_line: int
    constants: Array[FetchLine]
    backed: Array[int]  # a bit for each of the larger cache's lines of constants that this SM has asked for
    newest_backed: FetchLine


class UniformCache(Record):
    """The last few lines of constants that a scheduler read at a uniform register's address, newest first."""

    lines: Annotated[Array[i32], _UNIFORM_LINES]
    ready: int  # of the newest


BACKED_WORDS = 32 << (BANK_LINE_BITS - _BACKING_LINE_BITS - 6)


def _power_of_two_mask(count: int) -> int:
    return (1 << count.bit_length() - 1) - 1


def set_fetch_timing(timing: FetchTiming, gpu: Gpu) -> None:
    code, constants = gpu.instruction_cache, gpu.constant_cache
    timing.instruction_mask = _power_of_two_mask(code.size_kib * _INSTRUCTION_LINES_A_KIB)
    timing.backing_mask = _power_of_two_mask(code.backing_kib * _INSTRUCTION_LINES_A_KIB)
    timing.constant_mask = _power_of_two_mask(constants.size_kib * 1024 >> CONSTANT_LINE_BITS)
    timing.preloaded_lines = min(code.preloaded_kib, code.backing_kib) * _INSTRUCTION_LINES_A_KIB
    timing.instruction_miss, timing.constant_miss = code.miss_cycles, constants.miss_cycles
    timing.uniform_miss = constants.uniform_miss_cycles
    timing.l2_latency = timing.first_use_latency = gpu.l2.hit_latency_cycles
    if gpu.memory.flush_between_kernels:
        timing.first_use_latency += gpu.dram.latency_cycles + gpu.l2.far_cycles // 2


@native
def _backing_delay(unit: FetchUnit, timing: FetchTiming, line: int) -> int:
    held, is_new = unit.backing[line & timing.backing_mask], line > unit.furthest_line
    if held == line or (held == 0 and line <= timing.preloaded_lines):
        return 0
    unit.backing[line & timing.backing_mask], unit.furthest_line = line, max(line, unit.furthest_line)
    return timing.first_use_latency if is_new or held == 0 else timing.l2_latency


@native
def fetch_instruction(unit: FetchUnit, timing: FetchTiming, pc: int, cycle: int) -> int:
    """The cycle from which the instruction is there, when it is wanted at `cycle`."""
    line = (pc >> INSTRUCTIONS_PER_LINE_BITS) + 1
    entry = unit.instructions[line & timing.instruction_mask]
    if entry.line != line:
        before, delay = unit.instructions[(line - 1) & timing.instruction_mask], _backing_delay(unit, timing, line)
        if before.line == line - 1:
            interval = max(timing.instruction_stream, delay // _PREFETCHED_LINES)
            entry.ready = max(before.ready, cycle - _PREFETCHED_LINES * interval) + interval
        else:
            entry.ready = cycle + timing.instruction_miss + delay
        entry.line = line
    return entry.ready


@native
def _backed_constant(unit: FetchUnit, timing: FetchTiming, line: int, cycle: int) -> int:
    """When a line of constants arrives: at `cycle`, or later if the larger cache misses too."""
    backing, newest = (line - 1) >> _BACKING_LINE_BITS, unit.newest_backed
    word, bit = backing >> 6 & (BACKED_WORDS - 1), 1 << (backing & 63)
    if line > 1 << BANK_LINE_BITS and not unit.backed[word] & bit:  # bank 0 comes with the launch
        unit.backed[word] |= bit
        newest.line, newest.ready = backing, cycle + timing.first_use_latency
    return max(cycle, newest.ready) if newest.line == backing else cycle


@native
def fetch_constant(unit: FetchUnit, timing: FetchTiming, line: int, cycle: int) -> int:
    entry = unit.constants[line & timing.constant_mask]
    if entry.line != line:
        entry.line, entry.ready = line, _backed_constant(unit, timing, line, cycle + timing.constant_miss)
    return entry.ready


@native
def fetch_uniform(unit: FetchUnit, timing: FetchTiming, cache: UniformCache, line: int, cycle: int) -> int:
    lines = cache.lines
    if lines[0] == line:
        return cache.ready
    if lines[1] == line or lines[2] == line or lines[3] == line:
        return cycle
    lines[0], lines[1], lines[2], lines[3] = line, lines[0], lines[1], lines[2]
    cache.ready = _backed_constant(unit, timing, line, cycle + timing.uniform_miss)
    return cache.ready
