"""What the two ways of running a device's jobs have in common: `turns` and `timeline`."""

import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

from warploom.device.conditionals import Conditional
from warploom.device.executor import Executor
from warploom.device.jobs import Job
from warploom.device.nested import Queued
from warploom.device.patience import TICK_SECONDS
from warploom.device.runs import Run
from warploom.device.settings import Observer
from warploom.device.tasks import BY_HAND, Task, Worker, all_wait_for, block_on, lock
from warploom.device.work import HostCall, WaitForValue, Work

# As on hardware, a call blocks when the queue is full. A job weighs one, or more if it holds a copy's bytes.
MOST_WEIGHT = 4096
_WEIGHT_TO_SHED = 256
POLL_SECONDS = 0.0002
HOST_CALL_SECONDS = 2  # before a host function is taken to be waiting for other work
_NOTHING = Queued(Work())


class Dispatcher:
    """Its `put` is called with the tasks' lock held, which also guards its queues."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.host_ns = 0.0  # the end of the latest work that the host has waited for
        self.weight = 0  # of the jobs that have not finished
        self.runs: list[Run] = []  # launches that have begun and not ended
        self.is_abandoned = False  # by a program that is exiting, and will set no more flags
        self._are_runs_stuck = False  # as last proved
        self._gates: list[tuple[WaitForValue, Job]] = []  # streams that wait for a value in memory
        self._room: Task | None = None  # done when a full queue has shrunk
        self._is_draining = False  # whether a worker is in `_drain`
        self._idle_workers: list[Worker] = []
        self._host_worker, self.host_calls = Worker("host"), 0

    @abstractmethod
    def put(self, task: Task, /) -> None: ...

    @abstractmethod
    def give_way(self, run: Run, insists: bool) -> bool:
        """A launch may be waiting for other work. Returns whether any has had a turn."""

    @abstractmethod
    def _has_ready_jobs(self) -> bool: ...

    @abstractmethod
    def _drain(self, worker: Worker) -> None:
        """Runs jobs on that worker's thread, which it puts back among the idle ones."""

    def wait(self, task: Task) -> None:
        """For a call that needs a task done, and tells the program nothing of it."""
        block_on(task)

    def observe(self, task: Task, blocks: bool) -> None:
        """The program waits for a task, or asks whether it is done."""
        if blocks and not task.done:
            block_on(task)

    def let_run(self) -> None:
        """Work goes on although nobody waits for it."""

    def expect_polling(self) -> None:
        """The program could learn of the device's progress without a call."""

    def note_call(self, ends_silence: bool) -> None:
        """The program is about to queue work. A loop that polls may queue events and copies, which end no silence."""

    def forget(self, executor: Executor) -> None:
        """Its device has been closed."""

    def arrival_ns(self, executor: Executor) -> float:
        """When the next launch by the host reaches the device, at the earliest."""
        return 0

    def may_bypass(self) -> bool:
        """Whether a copy with nothing before it in its stream may be done at once, by whoever queued it."""
        return True

    def end_of(self, executor: Executor, work: Work, start_ns: float, nanoseconds: float) -> float:
        """Of work other than a launch. It is later if the work has to queue for the link to the host."""
        return start_ns + nanoseconds

    def add(self, job: Job, after: Sequence[Task]) -> Task:
        with lock:
            self.weight += job.weight
        return job.start_after(after)

    def throttle(self) -> None:
        """Blocks while the queue is full."""
        if self.weight > MOST_WEIGHT:
            with lock:
                room = self._room = (self._room or Task(BY_HAND)) if self.weight > MOST_WEIGHT else None
            if room:
                self.wait(room)

    def others_can_move(self, run: Run) -> bool:
        """Asked by a launch that has been proved to spin.

        A timed one rests here while only the host can help it: spinning would soon use up the cycles it may have.
        """
        deadline, has_rested = time.monotonic() + run.rest_seconds, False
        while not self._others_can_move_now(run):
            may_rest = run.choice.is_timed and not (self.is_abandoned or self._is_awaited())
            if not may_rest or self.is_idle(self._observer.program_threads()):
                return False
            if time.monotonic() > deadline:
                run.rest_seconds *= 2  # in between, the watchdog has its say
                return False
            if not run.launch.is_stuck():
                return has_rested  # the host has moved
            time.sleep(TICK_SECONDS)
            has_rested = True
        return True

    def _is_awaited(self) -> bool:
        """Whether the program is in a call that returns once some simulated time has passed."""
        return False

    def _others_can_move_now(self, run: Run) -> bool:
        can_move = (
            self._has_ready_jobs()
            or any(gate.reached() for gate, _ in self._gates)
            or not all(other is run or other.launch.is_stuck() for other in self.runs)
        )
        self._are_runs_stuck = self.is_abandoned and not can_move and run.launch.is_stuck()
        return can_move

    def waiting_jobs(self) -> int | None:
        """How many jobs wait for memory to change, or None if any can go on."""
        if (self.runs and not self._are_runs_stuck) or any(gate.reached() for gate, _ in self._gates.copy()):
            return None
        return len(self.runs) + len(self._gates)

    def is_idle(self, program_threads: int) -> bool:
        """Whether there is nothing to act but its own launches."""
        return all_wait_for(len(self.runs) + len(self._gates), program_threads)

    def start_children(self, run: Run, now_ns: float) -> None:
        """A grid may be waiting for those that it has launched, so they do not wait for its end."""
        job = run.job
        if run.runtime and (children := run.runtime.take_children()):
            helper = Job(self, job.executor, children[0], job.source._replace(parent=job), now_ns)
            helper.following = children[:0:-1]
            run.helpers = [self.add(helper, run.helpers)]

    def _start_draining(self) -> None:
        self._is_draining = True
        worker = self._idle_workers.pop() if self._idle_workers else Worker("compute")
        worker.put(Task(action=partial(self._drain, worker)))

    def _do(self, job: Job, waits_for_host: bool) -> None:
        """Anything but a launch."""
        work = job.queued.work
        if isinstance(work, HostCall):
            self._call_host(job, waits_for_host)
        elif job.executor.failure:
            self._settle(job, job.time_ns)
        elif isinstance(work, WaitForValue):
            self._gates.append((work, job))
        elif isinstance(work, Conditional) and (body := work.chosen_body()):
            job.following += [job.queued] * (work.kind == "while")
            started = [Task(time_ns=job.time_ns).start_after(())]
            self._settle(job, job.time_ns, [job.source.start(body, started, job.source._replace(parent=job))])
        else:
            self._settle(job, self.end_of(job.executor, work, job.time_ns, job.executor.do(work)))

    def _call_host(self, job: Job, waits: bool) -> None:
        def call() -> None:
            self._settle(job, job.time_ns + job.executor.do(job.queued.work))
            with lock:
                self.host_calls -= 1
            returned.set()

        returned = threading.Event()
        with lock:
            is_next, self.host_calls = self.host_calls == 0, self.host_calls + 1
        self._host_worker.put(Task(action=call))
        if waits and is_next:
            self._await_host(returned)

    def _await_host(self, returned: threading.Event) -> None:
        """A host function takes no simulated time, unless it is waiting for the program or for other work."""
        is_polling = self._observer.polling_detector()
        for _ in range(round(HOST_CALL_SECONDS / TICK_SECONDS)):
            if returned.wait(TICK_SECONDS) or is_polling():
                return

    def _open_gates(self, now_ns: float) -> bool:
        opened = [each for each in self._gates if each[1].executor.failure or each[0].reached()]
        for each in opened:
            self._gates.remove(each)
            self._settle(each[1], max(now_ns, each[1].time_ns))
        return bool(opened)

    def _end_run(self, run: Run, end_ns: float) -> None:
        self._are_runs_stuck = False
        self.runs.remove(run)
        run.job.executor.end(run)
        run.job.following += run.runtime.finish()[::-1] if run.runtime else ()
        self._settle(run.job, end_ns, run.helpers)

    def _settle(self, job: Job, end_ns: float, after: Sequence[Task] = ()) -> None:
        """Its present work has ended, and what it does next must also follow `after`."""
        job.time_ns = end_ns
        if job.following or after:
            job.queued = job.following.pop() if job.following else _NOTHING
            job.start_after(after)
            return
        if job.entry and not job.source.parent:
            job.executor.close(job.entry)
        with lock:
            self.weight -= job.weight
            room = self._room if self.weight <= MOST_WEIGHT - _WEIGHT_TO_SHED else None
            self._room = None if room else self._room
        job.finish()
        if room:
            room.time_ns = end_ns
            room.finish()
