"""A real GPU drops its work when the program exits. Here it finishes if it can, so that it is measured."""

import time
from collections.abc import Sequence

from warploom.binary.signatures import short_name
from warploom.device.device import Device
from warploom.device.tasks import all_wait_for

HOST_FUNCTION_SECONDS = 5  # a host function may be waiting for a thread that has exited, and nothing can prove that
EXPLAIN_SECONDS = 10
_LOOK_SECONDS = 0.002


def finish_work(devices: Sequence[Device]) -> None:
    """Returns when the work is done, or is proved to wait for the program."""
    work = [device.streams.all_work() for device in devices]
    dispatchers = {device.scheduler.dispatcher for device in devices}
    for dispatcher in dispatchers:
        dispatcher.is_abandoned = True
        dispatcher.let_run()
    looks = looks_at_host_function = 0
    while not all(task.done for task in work):
        looks += 1
        calling = sum(each.host_calls for each in dispatchers)
        waiting = [each.waiting_jobs() for each in dispatchers]
        is_blocked = None not in waiting and all_wait_for(sum(filter(None, waiting)) + 2 * calling, 0)
        looks_at_host_function = looks_at_host_function + 1 if is_blocked and calling else 0
        is_blocked &= not calling or looks_at_host_function * _LOOK_SECONDS > HOST_FUNCTION_SECONDS
        if is_blocked and not devices[0].settings.debugger and not all(task.done for task in work):
            break
        if looks == round(EXPLAIN_SECONDS / _LOOK_SECONDS) and not devices[0].settings.debugger:
            devices[0].observer.notice("the program has exited, and its kernels are still running; Ctrl-C drops them")
        time.sleep(_LOOK_SECONDS)
    for device in devices:
        device.scheduler.executor.flush_output()


def drop_work(device: Device) -> None:
    """Reports the launches that have finished, and says so if there is other work."""
    executor = device.scheduler.executor
    executor.ledger.release_all()
    if executor.needed_program or not device.streams.all_work().done:
        name = short_name(running[0]) if (running := executor.running) else "its work"
        device.observer.dropped(f"the program exited without waiting for {name}, which was dropped")
