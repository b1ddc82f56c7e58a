"""One row for each point, with its launches added up."""

import csv
import io
from typing import Any

from warploom.python_api.sweep.plan import SweepPlan
from warploom.python_api.sweep.runner import FORMAT, Result

Row = dict[str, Any]


def rows_of(plan: SweepPlan, results: dict[str, Result]) -> list[Row]:
    rows = []
    origin = {"format": FORMAT, **{f"warploom_{name}": value for name, value in plan.simulator.items()}}
    for point in plan.points:
        failure, measured = results[point.key]
        rows.append({**point.labels, **point.settings, "failure": failure, **measured, "point": point.key, **origin})
    return rows


def as_csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    columns = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows({name: _as_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode()


def _as_cell(value: object) -> object:
    """A CSV cell. Text stays text, where a spreadsheet would take it for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value
