"""Starts processes that may never end by themselves."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress


def _restore_interrupt():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # it is ignored in all that a script starts with `&`


@contextmanager
def running(*command, **keywords):
    """The process and its children are killed at the end, even if the test fails or times out."""
    with subprocess.Popen(command, start_new_session=True, preexec_fn=_restore_interrupt, **keywords) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
