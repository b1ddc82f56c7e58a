"""Runs the points of a plan that have no result yet, and saves each as it ends."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from warploom.errors import InputError
from warploom.files import make_folder, write_file
from warploom.results.files import read_versioned
from warploom.results.totals import Totals, totals
from warploom.sweep.plan import Plan
from warploom.sweep.point import Point, run_point
from warploom.sweep.provenance import content_key

FORMAT = 1


class Result(NamedTuple):
    failure: str | None
    totals: Totals  # a point's launches stay in its file, since a sweep may have more than memory holds


def _summed(saved: dict[str, Any]) -> Result:
    sums = totals(saved["statistics"]["kernels"]) if "statistics" in saved else {}
    if "cycles" in sums:
        sums["validated"] = saved["statistics"]["gpu"].get("validated", False)
    if "statistics" in saved:
        sums["complete"] = saved["statistics"]["complete"]
    return Result(saved["failure"], sums)


def _path(plan: Plan, point: Point) -> Path:
    return plan.output / "points" / f"{point.key}.json"


def finished_results(plan: Plan) -> dict[str, Result]:
    """By key. A point that failed is not finished: it is tried again. So is one whose inputs have changed."""
    results = {}
    distinct = {(point.files, point.words): point for point in plan.points}  # most points differ only in settings
    files = {reads: point.input_files(plan.folder) for reads, point in distinct.items()}
    for point in plan.points:
        if (path := _path(plan, point)).exists():
            result = read_versioned(path, "a sweep's point", FORMAT)
            try:
                if "statistics" in result and _has_same_inputs(files[point.files, point.words], result):
                    results[point.key] = _summed(result)
            except (KeyError, TypeError) as error:
                raise InputError(f"{path} is damaged; remove it, and its point runs again") from error
    return results


def _has_same_inputs(files: dict[str, Path], saved: dict[str, Any]) -> bool:
    inputs = {name: content_key(path) for name, path in files.items() if name not in saved["outputs"]}
    return bool(inputs == saved["inputs"])


def count_from_other_simulators(plan: Plan) -> int:
    """The saved results that another warploom measured, or one that did not record its source hash."""
    count = 0
    for path in set(plan.output.glob("points/*.json")) - {_path(plan, point) for point in plan.points}:
        with suppress(InputError):
            saved = read_versioned(path, "a sweep's point", FORMAT)
            count += "statistics" in saved and saved.get("simulator") != plan.simulator
    return count


def run_points(plan: Plan, points: list[Point], on_result: Callable[[Point, Result], None]) -> None:
    from distributed import as_completed

    from warploom.sweep.cluster import connected

    make_folder(plan.output / "points")
    with connected(plan.cluster) as client:
        pending = {
            client.submit(run_point, point, plan.folder, plan.timeout_seconds, plan.simulator, pure=False): point
            for point in points
        }
        for future in as_completed(pending, loop=client.loop):
            point = pending.pop(future)
            try:
                outcome = future.result()
            except Exception as error:  # such as a point that keeps killing its worker
                outcome = {"failure": f"{type(error).__name__}: {error}"}
            future.release()
            labels = {"program": point.program, "arguments": point.arguments, "settings": point.settings}
            result = {"format": FORMAT, "simulator": plan.simulator, **labels, **outcome}
            write_file(_path(plan, point), json.dumps(result).encode())
            on_result(point, _summed(result))
