"""cuFFT with each argument in turn at the edge of its range, and in a capture."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from conformance.driver import call, created, must
from conformance.libraries.answers import suite_of
from conformance.libraries.client import Case, Cases, OnDevice, answer_to, captured, contents, side_stream
from conformance.libraries.fourier import KINDS

TOLERANCE, INVALID_TYPE = 3e-6, 3
C2C, MIDDLE = KINDS["C2C"][0], 1024
LAYOUT = {
    "in_room": (6, 10),
    "in_step": 2,
    "in_batch": 128,
    "out_room": (5, 9),
    "out_step": 1,
    "out_batch": 64,
    "batches": 2,
}
LAYOUT_CHANGES: list[dict[str, Any]] = [
    *({name: value} for name, value in product(["in_step", "in_batch"], [0, -1, -128])),
    *({name: room} for name, room in product(["in_room", "out_room"], [(1, 10), (0, 10), (-1, 10), None])),
    *({"in_room": (6, columns)} for columns in (-1, 5, 7)),
    {"out_step": -1},
    {"out_batch": -64},
    {"out_step": 0},
    {"out_batch": 0},
    {"in_batch": 0, "out_batch": 0, "batches": 1},
    {"in_batch": -1, "out_batch": -1, "batches": 1},
    {"in_room": None, "out_room": None, "in_step": 0, "out_step": 0, "in_batch": 0, "out_batch": 0},
    {"in_room": None, "out_room": None, "in_step": -1, "in_batch": -1},
    {"batches": 0},
]
TYPE_CODES = [0, 1, 2, 14, 4, 5, 6, 15, 3]
# Each word is a call and its arguments. `odd` and `far` are further into `data`; the other names are plans.
USES = """
SetWorkArea:plan,0 SetWorkArea:plan,data SetWorkArea:unmade,data SetWorkArea:99999,data SetAutoAllocation:plan,0
SetAutoAllocation:unmade,7 SetAutoAllocation:99999,0 XtSetWorkAreaPolicy:plan,0,size XtSetWorkAreaPolicy:plan,0,0
XtSetWorkAreaPolicy:plan,1,size XtSetWorkAreaPolicy:plan,2,size XtSetWorkAreaPolicy:plan,9,size
XtSetWorkAreaPolicy:unmade,0,size SetStream:unmade,0 SetStream:99999,0 SetStream:plan,2 GetSize:plan,0
GetSize:unmade,size GetSize:99999,size Create:0 Destroy:0 Destroy:unmade Plan1d:0,8,41,1 MakePlan1d:unmade,8,41,1,0
Estimate1d:8,41,1,0 Estimate1d:0,41,1,size Estimate1d:8,41,0,size Estimate1d:8,9,1,size Estimate2d:8,0,41,size
Estimate3d:8,8,-1,41,size GetSize1d:plan,8,41,1,size GetSize1d:unmade,8,41,1,0 GetSize1d:99999,8,41,1,size
GetSize1d:unmade,0,41,1,size PlanMany:size,1,0,0,1,0,0,1,0,41,1 GetVersion:0 GetProperty:0,0 GetProperty:3,size
ExecC2C:plan,0,data,-1 ExecC2C:plan,data,0,-1 ExecC2C:plan,data,data,2 ExecC2C:plan,odd,data,-1 ExecC2C:plan,data,odd,-1
ExecZ2Z:plan,data,data,-1 ExecR2C:plan,data,data ExecC2R:plan,data,data ExecC2C:real,data,far,-1 ExecC2R:real,data,data
ExecD2Z:real,data,far ExecR2C:real,data,far ExecC2C:real,data,far,1 ExecR2C:real,odd,data ExecR2C:real,data,odd
ExecC2R:back,data,odd XtExec:plan,data,data,0 XtExec:real,data,data,1 XtExec:real,data,data,0 XtExec:back,data,data,-1
"""


def cases() -> Cases:
    for kind, changes in product(["C2C", "R2C", "C2R"], LAYOUT_CHANGES):
        yield Case(f"C {kind} with {changes}", partial(_laid_out, kind, changes), TOLERANCE)
    for use in USES.split():
        yield Case(f"C cufft{use}", partial(_use, use), TOLERANCE)
    for length in 16, 12:
        yield Case(f"C types of transforms of {length}", partial(_types, length))
    for name in "batches apart", "captured", "planned in a capture", "with no work area":
        yield Case(f"C transform {name}", partial(_arranged, name), TOLERANCE)
    for shape in (8,), (7,), (4, 6):
        yield Case(f"C C2R {shape} of an impossible spectrum", partial(_impossible_spectrum, shape), TOLERANCE)
    yield Case(
        "C rank 4",
        partial(answer_to, "cufftEstimateMany", 4, np.full(4, 2, "i4"), 0, 1, 0, 0, 1, 0, C2C, 1, np.zeros(1)),
    )


def _signal(count: int) -> OnDevice:
    return OnDevice(np.random.RandomState(1).randint(-9, 10, count).astype("f4"))


def _laid_out(kind: str, changes: dict[str, Any]) -> list[Any]:
    arguments = [np.array(each, "i4") if isinstance(each, tuple) else each or 0 for each in (LAYOUT | changes).values()]
    plan = created("cufftPlanMany", 2, np.array([4, 8], "i4"), *arguments[:-1], KINDS[kind][0], arguments[-1])
    source = OnDevice(np.ones(32 * MIDDLE, "c8")) if kind == "C2R" else _signal(64 * MIDDLE)
    target = OnDevice(np.zeros(4 * MIDDLE, "f4"))
    status = call(f"cufftExec{kind}", plan, source.address + 128 * MIDDLE, target.address + 8 * MIDDLE, -1)
    overlaps = 0 in (changes.get("out_step"), changes.get("out_batch")) and len(changes) == 1
    return [status] if overlaps else [status, target.read()]


def _use(use: str) -> list[Any]:
    name, words = use.split(":")
    data = (signal := _signal(64)).address
    known: dict[str, Any] = {
        "unmade": created("cufftCreate"),
        "data": data,
        "odd": data + 132,
        "far": data + 128,
        "size": np.zeros(1),
    }
    for word, kind in ("plan", "C2C"), ("real", "R2C"), ("back", "C2R"):
        if word in words:
            known[word] = created("cufftPlan1d", 8, KINDS[kind][0], 1)
    return [call(f"cufft{name}", *(known.get(word, word) for word in words.split(","))), signal.read()]


def _types(length: int) -> list[Any]:
    """For each status, the types of the input, the output and the work."""
    plan, outcomes = created("cufftCreate"), dict[int, list[str]]()
    for source, target, work in product(TYPE_CODES, repeat=3):
        sides = 0, 1, 0, source, 0, 1, 0, target
        status = call("cufftXtGetSizeMany", plan, 1, np.array([length]), *sides, 1, np.zeros(1), work)
        outcomes.setdefault(status, []).append(f"{source}-{target}-{work}")
    return [
        f"{status}: {len(types) if status == INVALID_TYPE else types}" for status, types in sorted(outcomes.items())
    ]


def _arranged(how: str) -> list[Any]:
    target, plan, sizes = OnDevice(np.zeros(32, "f4")), created("cufftCreate"), np.array([8])
    first, second = _signal(16).address, _signal(1 << 20).address
    source, apart = (min(first, second), abs(second - first) // 8) if how == "batches apart" else (first, 0)
    layout = sizes, 1, apart or 8, sizes, 1, 8, C2C, 1 + bool(apart)
    make = partial(call, "cufftMakePlanMany64", plan, 1, sizes, *layout, np.zeros(1))
    if how == "planned in a capture":
        return captured(make, list)
    must("cufftSetAutoAllocation", plan, how != "with no work area")
    answers = [make(), call("cufftSetStream", plan, side_stream())]
    run = partial(call, "cufftExecC2C", plan, source, target, -1)
    return answers + (captured(run, lambda: contents(target)) if how == "captured" else [run(), target.read()])


def _impossible_spectrum(shape: tuple[int, ...]) -> list[Any]:
    plan, target = created(f"cufftPlan{len(shape)}d", *shape, KINDS["C2R"][0], 1), OnDevice(np.zeros(32, "f4"))
    return [call("cufftExecC2R", plan, _signal(64), target), target.read()]


SUITE = suite_of(cases)
