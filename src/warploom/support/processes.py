"""How processes end."""

import ctypes
import signal
import sys
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    """Call it in the child. The parent is the thread that started it."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_of(number: int) -> NoReturn:
    """Ends this process by a signal, so that whoever started it sees that."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    sys.exit(128 + number)
