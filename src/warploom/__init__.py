"""A GPU simulator that runs unmodified CUDA programs."""

from importlib import import_module

TYPE_CHECKING = False  # as in `typing`, which takes time to import
if TYPE_CHECKING:
    from warploom.errors import WarploomError
    from warploom.python_api.commands import Run, RunError, replay, run
    from warploom.python_api.loading import Kernel, Program
    from warploom.python_api.simulator import DeviceArray, Simulator
    from warploom.results.statistics import Statistics

__version__ = "0.1.0"
__all__ = [
    "DeviceArray",
    "Kernel",
    "Program",
    "Run",
    "RunError",
    "Simulator",
    "Statistics",
    "WarploomError",
    "replay",
    "run",
]
# The lightest module comes first.
_HOMES = "errors", "results.statistics", "python_api.commands", "python_api.loading", "python_api.simulator"


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command does not wait for the API."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"warploom.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'warploom' has no attribute {name!r}")
