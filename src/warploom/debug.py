"""The debugger's Python interface."""

from warploom.check.debug.debugger import Debugger
from warploom.check.debug.stop import Stop

__all__ = ["Debugger", "Stop"]
