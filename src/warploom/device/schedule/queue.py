"""One device's queued work as the host sees it: queuing, waiting, and the sticky error."""

from collections.abc import Callable, Iterable, Sequence

from warploom.device.schedule.commands import Origin
from warploom.device.schedule.dispatcher import Dispatcher
from warploom.device.schedule.executor import Executor
from warploom.device.schedule.scheduler import Scheduler
from warploom.device.status import DeviceError
from warploom.device.tasks import Task
from warploom.device.work.base import HostCall, WaitForValue, Work


class WorkQueue:
    def __init__(self, scheduler: Scheduler, executor: Executor) -> None:
        self.executor, self.pacer, self.clock = executor, scheduler.pacer, scheduler.pacer.clock
        self._scheduler, self._gpu = scheduler, Dispatcher(executor)
        self._launch_ns = executor.settings.gpu.launch.host_cycles * 1000 / executor.settings.gpu.sm.clock_mhz
        # The host learns of a failure when it next waits, so that a run's answers do not depend on a race.
        self.sticky_error: DeviceError | None = None
        scheduler.gpus = [*scheduler.gpus, self._gpu]

    @property
    def status(self) -> int:
        """The error code of the work that has run so far."""
        return self.executor.failure.status if self.executor.failure else 0

    def charge_launch(self) -> None:
        self.pacer.charge_launch(self._launch_ns)

    def charge_transfer(self) -> None:
        """The call takes as long as a launch, so a copy or fill does not overtake a short kernel of another stream."""
        self.clock.advance_to(self.clock.now_ns + self._launch_ns)

    def submit(self, work: Work, after: Sequence[Task], source: Origin) -> Task:
        if work.immediate and not (source.parent or self.pacer.backlog) and all(task.done for task in after):
            task = self.mark(after)
            task.time_ns = self._gpu.end_of(work, task.time_ns, self.executor.do(work))
            return task
        command = self._scheduler.new_command(self._gpu, work, source, 0 if source.parent else self.clock.now_ns)
        if work.is_recorded and not command.reports:
            command.reports = self.executor.reports.open()
        command.start_after(after)
        if isinstance(work, HostCall) or self.executor.space.is_shared_with_program():
            self.pacer.expect_polling()
        return command

    def do_here(self, work: Work, turn: Task, task: Task, observe: bool) -> None:
        """Does work on the calling thread once `turn` is done, and finishes `task`."""
        try:
            if observe:
                self.pacer.observe(turn, blocks=True)
            else:
                self.pacer.wait(turn)  # even if it is done, since other streams may lag behind the clock
            task.time_ns = start_ns = max(self.clock.now_ns, turn.time_ns)
            task.time_ns = self._gpu.end_of(work, start_ns, self.executor.do_for_caller(work))
        finally:
            task.finish()
        if observe:
            self._learn(task)

    def mark(self, after: Iterable[Task]) -> Task:
        return Task(self.clock.now_ns, self.pacer.wait).start_after(after)

    def mark_when(self, reached: Callable[[], bool]) -> Task:
        """A task that belongs to no stream, and is done once a condition holds."""
        return self.mark([self.submit(WaitForValue(reached), (), Origin(0, 0, self.submit))])

    def wait(self, task: Task) -> None:
        self.pacer.observe(task, blocks=True)
        self._learn(task)

    def has_reached(self, task: Task) -> bool:
        """Whether the clock has reached the task's end. If it has not, asking costs a query's time."""
        return self.clock.has_reached(task) or self.pacer.observe(task, blocks=False)

    def query(self, task: Task) -> bool:
        """Whether it has ended."""
        if has_ended := self.pacer.observe(task, blocks=False):
            self._learn(task)
        return has_ended

    def close(self) -> None:
        """Once all its work is done."""
        self.executor.flush_output()
        self.executor.simulators.clear()  # they hold much memory, and the garbage collector may come late
        self._scheduler.gpus = [gpu for gpu in self._scheduler.gpus if gpu is not self._gpu]

    def check(self) -> None:
        if self.sticky_error:
            raise self.sticky_error.with_traceback(None)

    def _learn(self, task: Task) -> None:
        """The host has seen that a task is done."""
        self.clock.advance_to(task.time_ns)
        self.clock.note_call()
        self.executor.flush_output()
        self.sticky_error = self.executor.failure
        self.check()
