"""Does one device's work: runs launches on the simulator that the settings name, and records them."""

import math
import operator
import time
from collections import deque
from contextlib import ExitStack
from functools import partial
from random import Random

from warploom.device.allocations import AddressSpace
from warploom.device.choosing import Chooser
from warploom.device.jobs import Entry, Job, Ledger
from warploom.device.launches import NO_CLUSTER, HostKernel, KernelLaunch
from warploom.device.nested import DeviceRuntime, HostRuntime
from warploom.device.profiling import Profiler
from warploom.device.runs import Neighbours, Run
from warploom.device.settings import Observer, Settings
from warploom.device.simulators import Simulators
from warploom.device.status import DeviceError, status_of
from warploom.device.work import HostCall, Work
from warploom.engine.launch import KernelCounts, Launch, Surroundings
from warploom.engine.loader import LinkedKernel
from warploom.engine.services import no_device_runtime
from warploom.engine.threads import Thread
from warploom.native.activity import busy
from warploom.native.intrinsics import address_of
from warploom.results.records import KernelRecord
from warploom.state.records import CYCLES_PER_INSTRUCTION, WARP_SIZE

# An H100 takes this long over an empty kernel. Only a functional run needs it: a timed one counts it in cycles.
EMPTY_KERNEL_NS = 2080


def _rearranged(work: KernelLaunch, linked: LinkedKernel) -> bytes:
    """Machine code aligns a parameter within its constant bank and PTX among the parameters, which differs past 16."""
    if all(map(operator.eq, linked.parameters, work.kernel.parameters)):
        return work.parameters
    block = bytearray(linked.parameter_bytes)
    for (source, size), (target, _) in zip(work.kernel.parameters, linked.parameters, strict=True):
        block[target : target + size] = work.parameters[source : source + size]
    return bytes(block)


class Executor:
    """After a failure it does nothing more. What gives nanoseconds gives simulated ones."""

    def __init__(self, settings: Settings, observer: Observer, space: AddressSpace, ordinal: int) -> None:
        self.settings, self.ledger, self.services = settings, Ledger(), space.new_services(ordinal)
        self.simulators = Simulators(settings, observer.found)
        self.host_runtime: HostRuntime | None = None
        self.failure: DeviceError | None = None
        self.has_printed = False
        self.needed_program = False  # whether work failed because the program had gone
        self._observer, self._space, self._ordinal = observer, space, ordinal
        self._unflushed_output: deque[bytes] = deque()
        self._chooser = Chooser(settings, observer, space)
        self._profiler = Profiler()
        self._seeds = None if settings.seed is None else Random(settings.seed)
        self._runs: list[Run] = []

    @property
    def running(self) -> tuple[str, Launch] | None:
        return next(((run.work.kernel.name, run.launch) for run in self._runs.copy()), None)

    def fail(self, error: Exception) -> None:
        if not self.failure:
            self.failure = DeviceError(status_of(error), str(error))
            self.needed_program = isinstance(error, ConnectionError)
            self._space.has_faulted = True
            self._collect_output()
            self._observer.failed(error)

    def flush_output(self) -> None:
        while self._unflushed_output:
            self._observer.printed(self._unflushed_output.popleft())

    def do(self, work: Work) -> float:
        if isinstance(work, HostCall):
            self.flush_output()
        try:
            return self.do_for_caller(work)
        except Exception as error:
            self.fail(error)
            return 0

    def do_for_caller(self, work: Work) -> float:
        """An error in it is the caller's, and is not sticky."""
        if self.failure and not (isinstance(work, HostCall) and work.after_failure):
            return 0
        nanoseconds = work.run(self.settings.gpu)
        self._space.note_work(work)
        return nanoseconds

    def begin(self, job: Job, work: KernelLaunch, neighbours: Neighbours) -> Run | None:
        if self.failure:
            return None
        try:
            run = self._new_run(job, work, neighbours)
        except Exception as error:
            self.fail(error)
            return None
        self._runs.append(run)
        self.services.device_runtime = self._answer
        return run

    def run_alone(self, run: Run) -> float:
        try:
            simulator = self.simulators.borrow(run.choice.is_timed)
            try:
                simulator.prepare(run.launch.kernel)
                started = time.perf_counter()
                counts = simulator.run(run.launch)
            finally:
                self.simulators.give_back(simulator)
            run.seconds += time.perf_counter() - started
            return self.record(run, counts, run.job.time_ns)
        except Exception as error:
            self.fail(error)
            return 0

    def run_on_host(self, job: Job, work: HostKernel) -> float:
        if self.failure:
            return 0
        self._chooser.begin_on_host(work.name)
        started = time.perf_counter()
        try:
            with busy(f"computing {work.stand_in}"):
                work.compute()
        except Exception as error:
            self.fail(error)
            return 0
        record = KernelRecord(
            name=work.name,
            grid=(0, 0, 0),
            block=(0, 0, 0),
            cluster=NO_CLUSTER,
            isa="host",
            fallback=None,
            registers=0,
            shared_bytes=0,
            cycles=None,
            warp_instructions=0,
            thread_instructions=0,
            host_seconds=time.perf_counter() - started,
            metrics={},
            device=self._ordinal,
            stream=job.source.stream,
            start_ns=job.time_ns,
            duration_ns=EMPTY_KERNEL_NS,
            activity=None,
            stand_in=work.stand_in,
        )
        self._report(job, record)
        return record.duration_ns

    def record(self, run: Run, counts: KernelCounts, start_ns: float) -> float:
        counts, estimate_error = self._chooser.settle(run.choice, counts)
        detail = counts.detail if self.settings.profile else None
        work, kernel, linked = run.work, run.work.kernel, run.launch.kernel
        record = KernelRecord(
            name=kernel.name,
            grid=work.grid,
            block=work.block,
            cluster=run.launch.cluster,
            isa=linked.isa,
            fallback=kernel.link()[1],
            registers=kernel.registers,
            shared_bytes=kernel.shared_bytes + work.shared_bytes,
            cycles=counts.cycles,
            warp_instructions=counts.warp_instructions,
            thread_instructions=counts.thread_instructions,
            host_seconds=run.seconds,
            metrics=counts.metrics,
            device=self._ordinal,
            stream=run.job.source.stream,
            start_ns=start_ns,
            duration_ns=self._nanoseconds(work, counts),
            activity=detail.activity if detail else None,
            depth=run.job.queued.depth,
            estimate_error=estimate_error,
            replaced_from=kernel.replaced_from,
            stand_in=work.stand_in,
        )
        if detail:
            self._observer.kernel_profiled(self._profiler.profile(linked, detail))
        self._report(run.job, record)
        return record.duration_ns

    def end(self, run: Run) -> None:
        """It also breaks the cycles of references that a launch makes."""
        self._runs.remove(run)
        run.launch.surroundings = Surroundings()
        self._collect_output()
        if not self._runs:
            self.services.device_runtime = no_device_runtime

    def close(self, entry: Entry) -> None:
        if entry.scope and not self.failure:
            try:
                entry.scope.close()
            except Exception as error:
                self.fail(error)
        self.ledger.close(entry)

    def _new_run(self, job: Job, work: KernelLaunch, neighbours: Neighbours) -> Run:
        choice, saving = self._chooser.begin(work, self.services, job.queued.depth)
        if saving and job.entry:
            job.entry.scope = job.entry.scope or ExitStack()
            job.entry.scope.enter_context(saving)
        linked = work.kernel.link()[0]
        launch = Launch(
            linked,
            work.grid,
            work.block,
            _rearranged(work, linked),
            self.services,
            registers=work.kernel.registers,
            dynamic_shared_bytes=work.shared_bytes,
            cluster=work.cluster or NO_CLUSTER,
            cooperative=work.cooperative,
            carveout_percent=work.carveout_percent,
            seed=self._seeds.randrange(1, 1 << 60) if self._seeds else 0,
            max_instructions=self.settings.max_instructions,
        )
        return Run(job, work, launch, choice, neighbours, self._observer)

    def _report(self, job: Job, record: KernelRecord) -> None:
        assert job.entry
        self.ledger.report(job.entry, partial(self._observer.kernel_finished, record))

    def _collect_output(self) -> None:
        if output := self.services.take_output():
            self.has_printed = True
            self._unflushed_output.append(output)
        if errors := self.services.take_errors():
            self._observer.asserted(errors)

    def _answer(self, thread: Thread, *words: int) -> int:
        run = next(each for each in self._runs if each.launch.grid_address == address_of(thread.warp.grid))
        if not run.runtime:
            run.runtime = DeviceRuntime(
                run.job.queued, run.work.kernel, self.services, self.host_runtime, self._ordinal
            )
        return run.runtime.answer(thread, *words)

    def _nanoseconds(self, work: KernelLaunch, counts: KernelCounts) -> float:
        sm = self.settings.gpu.sm
        if counts.cycles is not None:
            return counts.cycles * 1000 / sm.clock_mhz
        warps = math.prod(work.grid) * -(-math.prod(work.block) // WARP_SIZE)
        rate = min(sm.count * sm.schedulers, warps / CYCLES_PER_INSTRUCTION)
        return EMPTY_KERNEL_NS + counts.warp_instructions / rate * 1000 / sm.clock_mhz
