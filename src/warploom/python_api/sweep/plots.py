"""For each setting that a sweep varies, how every program's cycles follow it."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from warploom.python_api.sweep.table import Row


def plots(axes: dict[str, list[Any]], rows: list[Row]) -> Iterator[tuple[str, bytes]]:
    """PNG images by name. Every other setting is at its first value, and so is the baseline."""
    for name, values in axes.items():
        cycles: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for row in rows:
            if row.get("cycles") and all(row[other] == axes[other][0] for other in axes if other != name):
                cycles[f"{row['program']} {row['arguments']}".strip()][values.index(row[name])] = row["cycles"]
        if len(values) > 1 and (series := {label: each for label, each in cycles.items() if 0 in each}):
            yield name, _bars(name, values, series)


def _bars(name: str, values: list[Any], series: dict[str, dict[int, int]]) -> bytes:
    inches = min(max(6.4, 2.5 + 0.35 * len(series) * (len(values) + 1)), 40)
    figure = Figure(figsize=(inches, 4.2), layout="constrained")
    plot = figure.subplots()
    width = 1 / (len(values) + 1)
    for index, value in enumerate(values):
        ratios = {place: each[index] / each[0] for place, each in enumerate(series.values()) if index in each}
        places = [place + (index - (len(values) - 1) / 2) * width for place in ratios]
        bars = plot.bar(places, list(ratios.values()), width, label=str(value))
        plot.bar_label(bars, fmt="%.2f", fontsize=7)
    plot.set_xticks(range(len(series)), series, rotation=20, ha="right", parse_math=False)
    plot.set_ylabel(f"cycles, relative to {values[0]}", parse_math=False)
    for text in figure.legend(title=name, loc="outside right upper").get_texts():
        text.set_parse_math(False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return image.getvalue()
