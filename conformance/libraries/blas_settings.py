"""cuBLAS's settings, its copies, and the types and algorithms that its `Ex` routines accept."""

from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from conformance.driver import call, created, must
from conformance.libraries.answers import suite_of
from conformance.libraries.blas import handle
from conformance.libraries.client import (
    TYPES,
    Case,
    Cases,
    OnDevice,
    answer_to,
    captured,
    contents,
    side_stream,
    small_numbers,
    stored,
)

SETTINGS = {
    "PointerMode_v2": [-1, 1, 2],
    "MathMode": [-1, *range(34)],
    "AtomicsMode": [-1, 1, 2],
    "SmCountTarget": [-1, 1, 132, 133, 1000],
    "EmulationStrategy": [-1, 1, 2, 3],
}
CODES = {letter: TYPES[letter][0] for letter in "SDHTCZBI"} | {"CH": 6, "CB": 7, "CT": 15}
# Each * takes every type in turn.
TYPED = {
    "AxpyEx": "8 scalar * A * 1 B * 1 *",
    "ScalEx": "8 scalar * A * 1 *",
    "DotEx": "8 A * 1 B * 1 scalar * *",
    "DotcEx": "8 A * 1 B * 1 scalar * *",
    "Nrm2Ex": "8 A * 1 scalar * *",
    "AsumEx": "8 A * 1 scalar * *",
    "CopyEx": "8 A * 1 B * 1",
    "SwapEx": "8 A * 1 B * 1",
    "IamaxEx": "8 A * 1 scalar",
    "IaminEx": "8 A * 1 scalar",
    **dict.fromkeys(["SgemmEx", "CgemmEx", "Cgemm3mEx"], "1 0 8 8 8 scalar A * 8 A * 8 scalar B * 8"),
    **{
        f"GemmEx {compute}": f"1 0 8 8 8 scalar A * 8 A * 8 scalar B * 8 {compute} -1"
        for compute in [0, 1, 2, 4, 5, 10, 14, *range(64, 81)]
    },
}
COPY_CHANGES = [(at, value) for at in range(7) for value in ((0,) if at in (3, 5) else (-1, 0, 2))]


def cases() -> Cases:
    for name, values in SETTINGS.items():
        yield Case(f"S setting {name}", partial(_setting, name, values))
    for name in *SETTINGS, "Stream_v2", "Version_v2":
        yield Case(f"S Get{name} to null", partial(_on_handle, f"Get{name}", 0))
        yield Case(f"S Get{name} of no handle", partial(answer_to, f"cublasGet{name}", 0, np.zeros(1)))
    for name in "Create_v2", "Destroy_v2", "LtCreate", "LtDestroy", "SetStream_v2", "SetWorkspace_v2", "GetProperty":
        yield Case(f"S {name} of null", partial(answer_to, f"cublas{name}", 0, 0, 0))
    for name in "GetProperty", "LtGetProperty":
        yield Case(f"S {name} 3", partial(answer_to, f"cublas{name}", 3, np.zeros(1)))
    yield Case("S workspaces", _workspaces)
    for name in "Create_v2", "LtCreate":
        yield Case(f"S {name} captured", partial(captured, partial(call, f"cublas{name}", np.zeros(1)), list))
    yield Case(
        "S Destroy_v2 captured", lambda: captured(partial(call, "cublasDestroy_v2", created("cublasCreate_v2")), list)
    )
    for name, signature in TYPED.items():
        yield Case(f"Z types of {name}", partial(_types, name.split()[0], signature))
    for name in "GemmEx", "GemmStridedBatchedEx":
        yield Case(f"S algorithms of {name}", partial(_algorithms, name))
    for on_a, on_b, result in product([0, 1], [0, 1], "IS"):
        yield Case(f"{result} shapes of 8-bit products {on_a} {on_b}", partial(_integer_shapes, on_a, on_b, result))
    for way, shape, ending in product(["Set", "Get"], ["Matrix", "Vector"], ["", "Async"]):
        name = f"{way}{shape}{ending}"
        for change in COPY_CHANGES:
            if shape == "Matrix" or change[0]:
                yield Case(f"S {name} with {change}", partial(_copy, name, change))
        yield Case(f"S {name} captured", partial(_copy, name, None))


def _on_handle(name: str, *arguments: Any) -> list[Any]:
    return answer_to(f"cublas{name}", handle(), *arguments)


def _setting(name: str, values: list[int]) -> list[Any]:
    own, held, answers = created("cublasCreate_v2"), np.zeros(1, "i4"), []
    for value in values:
        status = call(f"cublasSet{name}", own, value)
        must(f"cublasGet{name}", own, held)
        answers.append(f"{value}: {status}, then {held[0]}")
    return [*answers, call(f"cublasSet{name}", 0, 0), call("cublasDestroy_v2", own)]


def _workspaces() -> list[Any]:
    own, area = created("cublasCreate_v2"), created("cudaMalloc", 1 << 20)
    areas = (0, 0), (0, 1024), (area, 0), (area, 1), (area + 16, 1024), (area + 128, 1024), (area + 16, 0)
    return [call("cublasSetWorkspace_v2", own, *each) for each in areas]


@cache
def _zeros() -> dict[str, Any]:
    return {"A": OnDevice(np.zeros(1024)), "B": OnDevice(np.zeros(1024)), "scalar": np.zeros(2)}


def _types(name: str, signature: str) -> list[Any]:
    """The combinations that it accepts, and how it refuses the rest. Of those with three types, few are tried."""
    must("cublasSetPointerMode_v2", handle(), 0)
    words, outcomes = signature.split(), dict[int, list[str]]()
    for letters in product(CODES, repeat=words.count("*")):
        if len(set(letters)) > 2 or ("gemm" in name.lower() and letters[0] != letters[1] and letters[0] != letters[2]):
            continue
        codes = (CODES[letter] for letter in letters)
        arguments = [next(codes) if word == "*" else _zeros().get(word, word) for word in words]
        outcomes.setdefault(call(f"cublas{name}", handle(), *arguments), []).append("-".join(letters))
    usual = max(outcomes, key=lambda status: len(outcomes[status]))
    return [usual, *(f"{status}: {' '.join(outcomes[status])}" for status in sorted(outcomes.keys() - {usual}))]


def _algorithms(name: str) -> list[Any]:
    must("cublasSetPointerMode_v2", handle(), 0)
    a, c, one = _zeros()["A"], _zeros()["B"], stored(1, "S")
    stride, batches = ([64], [2]) if "Batched" in name else ([], [])
    operands = 0, 0, 8, 8, 8, one, a, 0, 8, *stride, a, 0, 8, *stride, one, c, 0, 8, *stride, *batches, 68
    return [
        f"{each}: {call(f'cublas{name}', handle(), *operands, each)}"
        for each in (-2, -1, 0, 23, 24, 98, 99, 115, 116, 999)
    ]


def _integer_shapes(on_a: int, on_b: int, result: str) -> list[Any]:
    must("cublasSetPointerMode_v2", handle(), 0)
    usual, answers = {"m": 8, "n": 8, "k": 8, "lda": 16, "ldb": 16, "ldc": 16, "a": 0, "b": 0, "c": 0}, []
    for name, more in product(usual, [1, 2, 4]):
        m, n, k, lda, ldb, ldc, a, b, c = (usual | {name: usual[name] + more}).values()
        one, start, target = stored(1, result), _zeros()["A"].address, _zeros()["B"].address + 4 * c
        operands = one, start + a, 3, lda, start + b, 3, ldb, one, target, CODES[result], ldc
        status = call("cublasGemmEx", handle(), on_a, on_b, m, n, k, *operands, 72 if result == "I" else 68, -1)
        answers.append(f"{name} + {more}: {status}")
    return answers


def _copy(name: str, change: tuple[int, int] | None) -> list[Any]:
    host = small_numbers(np.random.RandomState(1), "S", 64)
    device = OnDevice(np.arange(64, dtype="f4"))
    source, target = (host, device) if name.startswith("Set") else (device, host)
    arguments = [3, 4, 4, source, 5, target, 6, side_stream()]
    if change:
        arguments[change[0]] = change[1]
    run = partial(call, f"cublas{name}", *arguments["Vector" in name :])
    return [run(), *contents(device, host)] if change else captured(run, lambda: contents(device, host))


SUITE = suite_of(cases)
