"""cuBLASLt with each attribute and argument in turn away from its usual value."""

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
    captured,
    contents,
    side_stream,
    small_numbers,
    stored,
)
from conformance.libraries.light import WORKSPACE_BYTES, set_attribute

SIZE, LEADING, STEP, BATCHES = 16, 32, 32 * 16, 2
# The letters of the scalars, the factors and the result, and the compute type.
PRODUCTS = ["S S S 68", "S H H 68", "S T S 68", "D D D 70", "C C C 68", "I B I 72", "S B S 68", "S E4M3 T 68"]
ATTRIBUTES = {
    "MatrixLayout": "type order rows:8 columns:8 leading:8 batches step:8 plane:8 indirect",
    "MatmulDesc": """compute scale_type pointer_mode on_a on_b on_c fill epilogue bias:8 - bias_step:8 aux:8
        aux_leading:8 aux_step:8 alpha_step:8 sm_count - a_scale:8 b_scale:8 c_scale:8 d_scale:8 d_maximum:8 aux_type
        aux_scale:8 aux_maximum:8 fast:1 bias_type - - - - a_mode b_mode c_mode d_mode aux_mode out_scale:8 out_mode""",
    "MatmulPreference": """search workspace:8 - reductions - a_alignment b_alignment c_alignment d_alignment waves - -
        kernels:8""",
    "MatrixTransformDesc": "scale_type pointer_mode on_a on_b",
}
CREATION = {"MatrixLayout": (0, 3, 4, 5), "MatmulDesc": (68, 0), "MatmulPreference": (), "MatrixTransformDesc": (0,)}
# A change is OBJECT.attribute=value, where the object is a matrix or several, `how` or `wish`; or it is argument=value.
# A value may be the name of an array. Each word is a case, and commas join its changes.
FOR_EVERY_PRODUCT = """
how.fast=0 how.fast=1 how.a_scale=two how.b_scale=two how.c_scale=two how.d_scale=two how.d_maximum=spare
how.aux_scale=two how.aux_maximum=spare how.out_scale=two how.a_scale=two,how.b_scale=two,how.a_mode=3,how.b_mode=3
how.pointer_mode=1 how.pointer_mode=2 how.pointer_mode=3 how.pointer_mode=4 how.pointer_mode=4,how.alpha_step=16
how.epilogue=2 how.epilogue=4,how.bias=bias how.epilogue=32
how.epilogue=160,how.aux=spare,how.aux_leading=32,how.aux_step=512 how.epilogue=4,how.bias=bias,how.bias_type=0
how.epilogue=4,how.bias=bias,how.bias_type=2 how.epilogue=4,how.bias=bias,how.bias_type=14
how.epilogue=4,how.bias=bias,how.bias_step=16 how.scale_type=0 how.scale_type=1 how.scale_type=2 how.scale_type=4
how.scale_type=10 how.compute=64 how.compute=69 how.compute=74 how.compute=77 how.compute=70 how.compute=72
how.compute=0 how.on_a=0 how.on_a=2 how.on_b=1 how.on_a=0,how.on_b=1 how.on_c=1 ABCD.order=1 A.order=1 B.order=1
C.order=1 D.order=1 CD.order=1 CD.order=1,how.epilogue=4,how.bias=bias CD.order=1,how.epilogue=2 A.leading=17
A.leading=20 B.leading=17 CD.leading=17 CD.leading=20 C.leading=0 C.leading=24 AB.rows=15 AB.rows=12
A.columns=15,CD.rows=15 A.columns=8,CD.rows=8 BCD.columns=15 C.type=0 C.type=2 D.type=0 D.type=2 CD.type=0 CD.type=2
A.type=29 AB.type=29 ABCD.indirect=1
"""
FOR_ONE_PRODUCT = """
captured=1 how.pointer_mode=5 how.on_a=3 how.on_a=9 how.fill=0 how.fill=1 how.fill=7 how.sm_count=-1 how.sm_count=1000
how.epilogue=0 how.epilogue=3 how.epilogue=128 how.epilogue=4 how.epilogue=160 how.bias=bias how.aux=spare
how.epilogue=160,how.aux=spare,how.aux_leading=8 how.epilogue=160,how.aux=spare,how.aux_leading=24,how.aux_step=512
how.epilogue=160,how.aux=spare,how.aux_leading=32,how.aux_step=513
how.epilogue=160,how.aux=spare,how.aux_leading=32,how.aux_step=512,how.aux_type=2
how.epilogue=160,how.aux=spare,how.aux_leading=32,how.aux_step=512,how.aux_type=0
how.epilogue=4,how.bias=bias,how.bias_type=1 how.bias_type=1 how.aux_type=1 how.alpha_step=16
how.pointer_mode=3,how.alpha_step=16 how.a_mode=3 how.a_mode=3,how.b_mode=3 how.a_mode=3,how.a_scale=two,how.b_scale=two
how.a_mode=1 how.a_mode=9 how.c_mode=3 how.d_mode=3 how.aux_mode=3 how.out_mode=2 A.batches=1 C.batches=1 D.batches=1
A.batches=3 ABCD.batches=0 ABCD.batches=-1 A.step=0 C.step=0 ABCD.step=-512 ABCD.batches=1,ABCD.step=4611686018427387904
A.indirect=1 ABCD.indirect=1,ABCD.batches=1 ABCD.indirect=1,how.epilogue=2 A.leading=0 A.leading=8 A.leading=-32
C.leading=8 CD.leading=0 A.order=7 A.plane=64 A.type=99 ABCD.batches=1,A.columns=0,CD.rows=0
ABCD.batches=1,BCD.columns=0 ABCD.batches=1,how.pointer_mode=3
ABCD.batches=1,how.a_scale=two,how.b_scale=two,how.a_mode=3,how.b_mode=3 how.c_scale=two,alpha=zero
ABCD.batches=1,how.d_scale=two ABCD.batches=1,CD.order=1,how.epilogue=4,how.bias=bias ABCD.batches=1,how.bias=bias
ABCD.batches=1,A.batches=2 AB.rows=0 A.columns=0,CD.rows=0 BCD.columns=0 C.rows=8 C.columns=1 C=D C=D,C.leading=24
C=D,C.step=0 C=0 C=0,beta=zero C=0,C_layout=0,beta=zero C_layout=0,beta=zero A_layout=0 D_layout=0 A=0 A=0,alpha=zero
A=0,B=0,AB.rows=0 D=0 alpha=0 beta=0 beta=0,how.pointer_mode=3 handle=0 how=0 workspace=0 workspace=0,workspace_bytes=0
workspace=off4 workspace=off16 workspace=off128 algorithm=zeros wish=0 wanted=0 wanted=-1 results=0 found=0
wish.search=1 wish.search=2 wish.search=99 wish.kernels=0 wish.reductions=0 wish.a_alignment=0 wish.a_alignment=1
wish.a_alignment=3 wish.a_alignment=16 wish.waves=1
"""
TRANSFORMS = """
how.on_a=0 how.on_a=2 how.on_b=1 how.on_a=3 how.on_a=9 how.pointer_mode=1 how.pointer_mode=2 how.pointer_mode=3
how.pointer_mode=4 how.pointer_mode=5 how.scale_type=1 how.scale_type=2 how.scale_type=4 how.scale_type=10
how.scale_type=14 A.type=2 B.type=2 AB.type=2 C.type=2 ABC.type=2 ABC.type=14 ABC.type=10 AB.type=3 A.batches=1
C.batches=1 ABC.batches=0 A.step=0 ABC.step=-512 A.leading=8 A.leading=0 A.rows=8 ABC.rows=8 C.rows=8 ABC.rows=0
A.order=1 C.order=1 A.order=7 A=0 A=0,alpha=zero A=0,A_layout=0,alpha=zero A_layout=0 B=0 B=0,beta=zero
B=0,B_layout=0,beta=zero B=0,B_layout=0,beta=0 B=0,B_layout=0 B_layout=0,beta=zero alpha=0 beta=0 C=0 C_layout=0
handle=0 how=0 A=C captured=1 ABC.type=3,alpha=large ABC.type=3,alpha=half,beta=half ABC.type=10,alpha=half,beta=half
A.type=2,B=0,beta=zero B.type=2,A=0,alpha=zero A.type=2,beta=zero A=0,B=0,alpha=zero,beta=zero
"""
TRANSFORMED_TYPES = 0, 1, 2, 3, 4, 5, 10, 14


def cases() -> Cases:
    for types in PRODUCTS:
        thorough = types in ("S S S 68", "S H H 68", "S E4M3 T 68")
        for changes in (FOR_EVERY_PRODUCT + FOR_ONE_PRODUCT * thorough).split():
            tolerance = 1e-2 * ("epilogue=32" in changes or "epilogue=160" in changes)
            yield Case(f"{types[0]} Lt {types} with {changes}", partial(_multiply, types, changes), tolerance)
    for changes in TRANSFORMS.split():
        yield Case(f"S Lt transform with {changes}", partial(_transform, changes))
    for scalar, source, result in product(TRANSFORMED_TYPES, repeat=3):
        changes = f"how.scale_type={scalar},AB.type={source},C.type={result}"
        yield Case(f"S Lt transform of types {changes}", partial(_transform, changes))
    for algorithm in "found", "zeros":
        yield Case(f"S Lt check of the algorithm {algorithm}", partial(_check, algorithm))
    for kind in ATTRIBUTES:
        yield Case(f"S Lt {kind} values", partial(_values, kind))
        yield Case(f"S Lt {kind} wrong calls", partial(_wrong_calls, kind))
        yield Case(f"S Lt {kind} copied", partial(_copied, kind))


def _attributes(kind: str) -> dict[str, tuple[int, str]]:
    """Each one's number and NumPy type."""
    items = (item.partition(":") for item in ATTRIBUTES[kind].split())
    return {name: (number, f"i{size or 4}") for number, (name, _, size) in enumerate(items) if name != "-"}


@cache
def _workspace() -> int:
    return created("cudaMalloc", WORKSPACE_BYTES + 256)


def _arguments(
    kind: str, how: int, letters: dict[str, str], scalar: str, changes: str
) -> tuple[dict[str, Any], list[Any]]:
    """Everything that a call is given, by name, and the arrays that it may write."""
    random, wanted = np.random.RandomState(1), dict(change.split("=") for change in changes.split(","))
    by_code = {str(code): letter for letter, (code, _) in TYPES.items()}
    for target, value in wanted.items():
        if target.endswith(".type") and value in by_code:
            letters |= dict.fromkeys(target[:-5], by_code[value])
    scalar = by_code.get(wanted.get("how.scale_type", ""), scalar)
    result = letters[max(letters)]
    arrays = {name: OnDevice(small_numbers(random, letter, BATCHES * STEP)) for name, letter in letters.items()}
    given: dict[str, Any] = {
        "handle": handle(),
        "how": how,
        "wish": created("cublasLtMatmulPreferenceCreate"),
        **arrays,
    }
    given |= {"alpha": small_numbers(random, scalar, 2 * SIZE), "beta": small_numbers(random, scalar, 2 * SIZE)}
    given |= {"wanted": 1, "results": np.zeros(96, "u1"), "found": np.full(1, 9, "i4"), "algorithm": 0}
    given |= {"workspace": _workspace(), "workspace_bytes": WORKSPACE_BYTES, "captured": 0}
    set_attribute("MatmulPreference", given["wish"], 1, WORKSPACE_BYTES, "u8")
    for name, letter in letters.items():
        given[f"{name}_layout"] = layout = created("cublasLtMatrixLayoutCreate", TYPES[letter][0], SIZE, SIZE, LEADING)
        set_attribute("MatrixLayout", layout, 5, BATCHES)
        set_attribute("MatrixLayout", layout, 6, STEP, "i8")
    bias = by_code.get(wanted.get("how.bias_type", ""), result)
    values: dict[str, Any] = arrays | {
        "zero": np.zeros(2),
        "zeros": np.zeros(8),
        "half": np.full(2, 0.5, "f4"),
        "large": np.full(2, 100, "f4"),
        **{f"off{each}": _workspace() + each for each in (4, 16, 128)},
    }
    makers = {
        "two": stored([2, 4] * SIZE, "S"),
        "bias": small_numbers(random, bias, 8 * SIZE),
        "spare": stored(np.zeros(4 * STEP), result),
    }
    values |= {name: OnDevice(content) for name, content in makers.items() if name in wanted.values()}
    for target, text in wanted.items():
        value, (owner, _, attribute) = values[text] if text in values else int(text), target.partition(".")
        if not attribute:
            given[owner] = value
        elif owner.islower():
            own_kind = kind if owner == "how" else "MatmulPreference"
            number, dtype = _attributes(own_kind)[attribute]
            set_attribute(own_kind, given[owner], number, int(value), dtype)
        for name in owner if attribute and owner.isupper() else ():
            number, dtype = _attributes("MatrixLayout")[attribute]
            set_attribute("MatrixLayout", given[f"{name}_layout"], number, value, dtype)
            members = arrays[name].address + np.arange(BATCHES)[::-1] * STEP * arrays[name].content.itemsize
            if attribute == "indirect":
                given[name] = OnDevice(members)
            elif attribute == "step" and value < 0:
                given[name] = members[0]
    for name, modes in ("alpha", "1234"), ("beta", "12"):
        if wanted.get("how.pointer_mode", "0") in modes:
            given[name] = OnDevice(given[name])
    return given, [arrays[max(letters)], *([values["spare"]] if "spare" in values else [])]


def _call(name: str, signature: str, given: dict[str, Any], outputs: list[Any]) -> list[Any]:
    run = partial(call, name, *(given[word] for word in signature.split()), side_stream())
    return captured(run, lambda: contents(*outputs)) if given["captured"] else [run(), *contents(*outputs)]


def _multiply(types: str, changes: str) -> list[Any]:
    scalar, factor, result, compute = types.split()
    how = created("cublasLtMatmulDescCreate", compute, TYPES[scalar][0])
    set_attribute("MatmulDesc", how, 3, 1)  # 8-bit products want A transposed
    given, outputs = _arguments(
        "MatmulDesc", how, {"A": factor, "B": factor, "C": result, "D": result}, scalar, changes
    )
    question = "handle how A_layout B_layout C_layout D_layout wish wanted results found"
    status = call("cublasLtMatmulAlgoGetHeuristic", *(given[word] for word in question.split()))
    operands = "alpha A A_layout B B_layout beta C C_layout D D_layout"
    found = int(np.sum(given["found"])) if not status else None
    return [
        status,
        found,
        *_call("cublasLtMatmul", f"handle how {operands} algorithm workspace workspace_bytes", given, outputs),
    ]


def _transform(changes: str) -> list[Any]:
    how = created("cublasLtMatrixTransformDescCreate", 0)
    given, outputs = _arguments("MatrixTransformDesc", how, dict.fromkeys("ABC", "S"), "S", changes)
    return _call("cublasLtMatrixTransform", "handle how alpha A A_layout beta B B_layout C C_layout", given, outputs)


def _check(algorithm: str) -> list[Any]:
    how, wish = created("cublasLtMatmulDescCreate", 68, 0), created("cublasLtMatmulPreferenceCreate")
    question = handle(), how, *[created("cublasLtMatrixLayoutCreate", 0, SIZE, SIZE, SIZE)] * 4
    chosen, found = np.zeros(96, "u1"), np.zeros(1, "i4")
    if algorithm == "found":
        must("cublasLtMatmulAlgoGetHeuristic", *question, wish, 1, chosen, found)
    set_attribute("MatmulPreference", wish, 0, 1)
    checked = call("cublasLtMatmulAlgoCheck", *question, chosen, np.zeros(96, "u1"))
    return [checked, call("cublasLtMatmulAlgoGetHeuristic", *question, wish, 1, chosen, found)]


def _values(kind: str) -> list[Any]:
    answers = []
    for (name, (number, dtype)), value in product(_attributes(kind).items(), [-1, 0, 3, 99]):
        descriptor, held = created(f"cublasLt{kind}Create", *CREATION[kind]), np.array([value], dtype)
        status = call(f"cublasLt{kind}SetAttribute", descriptor, number, held, held.nbytes)
        call(f"cublasLt{kind}GetAttribute", descriptor, number, held, held.nbytes, 0)
        answers.append(f"{name} = {value}: {status}, then {held[0]}")
    return answers


def _wrong_calls(kind: str) -> list[Any]:
    descriptor, room, size = created(f"cublasLt{kind}Create", *CREATION[kind]), np.zeros(64), np.zeros(1, "u8")
    calls: list[tuple[Any, ...]] = [
        *(("SetAttribute", descriptor, number, room, 4) for number in (-1, 99)),
        *(("GetAttribute", descriptor, number, room, 4, size) for number in (-1, 99)),
        *(("SetAttribute", descriptor, 0, *value) for value in ((0, 4), (room, 0), (room, 8))),
        *(
            ("GetAttribute", descriptor, 0, *value)
            for value in ((0, 4, size), (0, 0, 0), (room, 2, size), (room, 8, size))
        ),
        ("Init_internal", room, 8, *CREATION[kind]),
        ("Init_internal", room, 512, *CREATION[kind]),
        ("Destroy", 0),
    ]
    return [call(f"cublasLt{kind}{name}", *arguments) for name, *arguments in calls]


def _copied(kind: str) -> list[Any]:
    """A descriptor in the program's own memory is plain data."""
    must(f"cublasLt{kind}Init_internal", original := np.zeros(32), original.nbytes, *CREATION[kind])
    copy, held = original.copy(), np.zeros(2, "i4")
    must(f"cublasLt{kind}SetAttribute", copy, 0, np.ones(1, "i4"), 4)
    for index, descriptor in enumerate([original, copy]):
        must(f"cublasLt{kind}GetAttribute", descriptor, 0, held[index:], 4, 0)
    return list(held.tolist())


SUITE = suite_of(cases)
