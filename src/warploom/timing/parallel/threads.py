"""Shares the work of each window among host threads.

A window is two jobs: running the groups of SMs, and then serving the shards of the L2. Thread 0 leads. It offers each
job's items to the other threads, and does whatever they have not taken.
"""

from enum import IntEnum

from warploom.native.functions import native
from warploom.native.intrinsics import atomic_add, atomic_read, atomic_replace, call, yield_thread
from warploom.native.records import Array
from warploom.timing.parallel.groups import run_group
from warploom.timing.parallel.windows import (
    Machine,
    admit_grids,
    apply_and_retire,
    close_window,
    open_window,
    serve_shard,
)

# `Machine.progress` holds the job on offer, minus the number of its items that are not done, and for each item of each
# phase the last job in which a thread took it. Each has a host cache line to itself.
_STRIDE = 8
_OFFERED, _UNDONE, _TAKEN = 0, _STRIDE, 2 * _STRIDE
_OVER = -1
_SPINS_BEFORE_SLEEP = 5000
_SLEEP_MICROSECONDS = 100


class Phase(IntEnum):
    """A job's number is twice its window's, plus its phase."""

    RUN_GROUPS = 0
    SERVE_PACKETS = 1


def ready_for_threads(machine: Machine, threads: int, most_items: int) -> None:
    machine.threads, machine.progress = threads, Array.new(int, _TAKEN + 2 * most_items * _STRIDE)


@native
def _item_count(machine: Machine, phase: int) -> int:
    return machine.group_count if phase == Phase.RUN_GROUPS else machine.config.l1.shards


@native
def _work(machine: Machine, thread: int, job: int, is_shared: bool) -> None:
    """Does those items of a job that no other thread has taken.

    A thread starts with its own range of items, which is in its host cache, and then goes backwards through the rest.
    """
    phase, done = job % 2, 0
    items = _item_count(machine, phase)
    first, end = thread * items // machine.threads, (thread + 1) * items // machine.threads
    for turn in range(items):
        item = first + turn if first + turn < end else end - 1 - turn + (items if turn >= end else 0)
        if is_shared:
            index = _TAKEN + (2 * item + phase) * _STRIDE
            last_job = atomic_read(machine.progress, index)
            if last_job >= job or not atomic_replace(machine.progress, index, last_job, job):
                continue
        if phase == Phase.SERVE_PACKETS:
            serve_shard(machine, machine.workers[thread], item)
        elif machine.groups[item].next_cycle < machine.config.window_end:
            run_group(machine.config, machine.distributor, machine.workers[thread], machine.groups[item])
        done += 1
    if is_shared:
        atomic_add(machine.progress, _UNDONE, done)


@native
def _offer(machine: Machine, job: int) -> None:
    atomic_add(machine.progress, _OFFERED, job - machine.progress[_OFFERED])


@native
def _lead(machine: Machine) -> None:
    machine.needs_host = False
    admit_grids(machine)
    while not machine.needs_host and open_window(machine):
        is_shared = machine.threads > 1 and machine.is_heavy != 0
        for phase in (Phase.RUN_GROUPS, Phase.SERVE_PACKETS):
            job = 2 * machine.window_number + phase
            if is_shared:
                atomic_add(machine.progress, _UNDONE, -_item_count(machine, phase))
                _offer(machine, job)
            if phase == Phase.SERVE_PACKETS:
                apply_and_retire(machine)
            _work(machine, 0, job, is_shared)
            while is_shared and atomic_read(machine.progress, _UNDONE) != 0:
                yield_thread()
        close_window(machine)
        if machine.is_heavy and machine.could_share:
            break
    if machine.threads > 1:
        _offer(machine, _OVER)


@native
def run_thread(machine: Machine, thread: int) -> None:
    """Thread 0 returns when Python is needed or `until` is reached. The others return when it does."""
    if thread == 0:
        _lead(machine)
        return
    last_job = spins = 0
    while last_job != _OVER:
        job = atomic_read(machine.progress, _OFFERED)
        if job > last_job:
            _work(machine, thread, job, True)
            spins = 0
        elif spins < _SPINS_BEFORE_SLEEP:
            yield_thread()
            spins += 1
        else:
            call(machine.sleep, _SLEEP_MICROSECONDS)
        last_job = job
