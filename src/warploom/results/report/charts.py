"""The geometry of the report's charts. Every coordinate is a percentage of its plot."""

from heapq import heappop, heappush
from math import ceil, floor, inf, log10
from typing import Any, NamedTuple

from warploom.results.bottlenecks import dram_bytes, dram_bytes_per_cycle
from warploom.results.totals import Launch, Totals
from warploom.results.trace import ACTIVITY_SERIES, activity_rates

MAX_BARS = 3000
_LEAST_BAR = 0.15
_MOST_INTENSE = 500


class Bar(NamedTuple):
    kernel: str
    left: float
    width: float
    microseconds: float


class Timeline:
    """Of very many launches, the longest are kept and drawn."""

    def __init__(self) -> None:
        self._longest: list[tuple[float, float, str, tuple[int, int, int]]] = []  # a heap
        self._start_ns, self._end_ns = inf, 0.0
        self.left_out = 0

    def add(self, launch: Launch) -> None:
        start, duration = launch["start_ns"], launch["duration_ns"]
        self._start_ns, self._end_ns = min(self._start_ns, start), max(self._end_ns, start + duration)
        track = launch["process"], launch["device"], launch["stream"]
        heappush(self._longest, (duration, start, launch["name"], track))
        if len(self._longest) > MAX_BARS:
            heappop(self._longest)
            self.left_out += 1

    @property
    def microseconds(self) -> float:
        return (self._end_ns - self._start_ns or 1) / 1000

    def tracks(self) -> dict[str, list[Bar]]:
        has_many_gpus = len({place[:2] for *_, place in self._longest}) > 1
        percent_per_ns = 0.1 / self.microseconds
        tracks: dict[str, list[Bar]] = {}
        for duration, start, kernel, (process, device, stream) in sorted(self._longest, key=lambda each: each[3]):
            left, width = (start - self._start_ns) * percent_per_ns, max(duration * percent_per_ns, _LEAST_BAR)
            owner = f"process {process}, GPU {device}, " if has_many_gpus else ""
            tracks.setdefault(f"{owner}stream {stream}", []).append(Bar(kernel, left, width, duration / 1000))
        return tracks


class _LogAxis:
    def __init__(self, values: list[float]) -> None:
        self._low, self._high = floor(log10(min(values) / 1.5)), ceil(log10(max(values) * 1.5))
        self.ticks = {self.place(10.0**power): f"{10.0**power:g}" for power in range(self._low, self._high + 1)}
        self.lowest, self.highest = 10.0**self._low, 10.0**self._high

    def place(self, value: float) -> float:
        return 100 * (log10(value) - self._low) / (self._high - self._low)


class Roofline(NamedTuple):
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    roof: list[tuple[float, float]]
    points: dict[str, tuple[float, float]]


def roofline(gpu: dict[str, Any], kernels: dict[str, Totals]) -> Roofline:
    """Warp instructions a cycle against those for each DRAM byte. Little DRAM traffic puts a kernel at the right."""
    peak, bandwidth = gpu["sm"]["count"] * gpu["sm"]["schedulers"], dram_bytes_per_cycle(gpu)
    points = {
        name: (min(sums["warp_instructions"] / max(dram_bytes(sums), 1), _MOST_INTENSE), sums["ipc"])
        for name, sums in kernels.items()
        if sums["warp_instructions"]
    }
    ridge = peak / bandwidth
    x = _LogAxis([ridge / 4, ridge, *(intensity for intensity, _ in points.values())])
    y = _LogAxis([peak, 1.5 * x.lowest * bandwidth, *(rate for _, rate in points.values())])
    corners = ((x.lowest, x.lowest * bandwidth), (ridge, peak), (x.highest, peak))
    placed = {name: (x.place(intensity), y.place(rate)) for name, (intensity, rate) in points.items()}
    return Roofline(x.ticks, y.ticks, [(x.place(across), y.place(up)) for across, up in corners], placed)


class Series(NamedTuple):
    name: str
    peak: float
    outline: str
    cycles: int


def activity(launch: Launch) -> list[Series]:
    stretches, series = list(activity_rates(launch)), []
    for index, name in enumerate(ACTIVITY_SERIES if stretches else ()):
        peak, end = max(rates[index] for _, _, rates in stretches), stretches[-1][1]
        corners = (
            f"{100 * cycle / end:.2f},{100 - 100 * rates[index] / (peak or 1):.1f}"
            for first, last, rates in stretches
            for cycle in (first, last)
        )
        series.append(Series(name, peak, f"0,100 {' '.join(corners)} 100,100", end))
    return series
