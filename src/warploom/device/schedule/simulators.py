"""A device's simulators, made and imported only when needed."""

from collections.abc import Callable, Collection

from warploom.device.settings import Settings
from warploom.engine.simulator import Simulator
from warploom.results.findings import Finding


class Simulators:
    def __init__(self, settings: Settings, found: Callable[[Finding], None]) -> None:
        self._settings, self._found = settings, found
        self._made: dict[bool, list[Simulator]] = {False: [], True: []}

    def choose(self, is_timed: bool, taken: Collection[Simulator]) -> Simulator:
        """It is always the same one, unless that is taken by a launch that has given way."""
        made = self._made[is_timed]
        if not (simulator := next((each for each in made if each not in taken), None)):
            made.append(simulator := self._make(is_timed))
        return simulator

    def discard(self) -> None:
        """They hold much memory, and a closed device may wait long for the garbage collector."""
        self._made = {False: [], True: []}

    def _make(self, is_timed: bool) -> Simulator:
        settings = self._settings
        if is_timed:
            from warploom.timing.simulator import TimingSimulator

            return TimingSimulator(settings.gpu, settings.threads)
        if settings.debugger:
            from warploom.check.debug.simulator import DebuggedSimulator

            return DebuggedSimulator(settings.gpu, settings.debugger)
        if settings.check:
            from warploom.check.simulator import CheckedSimulator

            return CheckedSimulator(settings.gpu, settings.threads, self._found)
        from warploom.engine.functional.simulator import FunctionalSimulator

        return FunctionalSimulator(settings.gpu, settings.threads)
