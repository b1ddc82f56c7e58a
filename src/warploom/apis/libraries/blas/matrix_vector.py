"""Level 2: a matrix and vectors. A family is written once, for whole, banded and packed storage alike."""

from dataclasses import dataclass
from typing import Any

from warploom.apis.cuda.arguments import Pointer
from warploom.apis.libraries.blas.operands import ADJOINT, ONE, PLAIN, TRANSPOSE, ZERO, Matrix, Trait
from warploom.apis.libraries.blas.products import Gemm
from warploom.apis.libraries.blas.routines import Blas, Count, Flag, MatrixArg, Operation, Step, VectorArg, routine
from warploom.apis.libraries.formats import BF16, F16, F32, Format
from warploom.device.status import require

HERMITIAN = Trait.HERMITIAN


@dataclass
class Vector(VectorArg):
    step: Step  # at this level it cannot be zero


def _banded(a: MatrixArg, below: int, above: int) -> Matrix:
    """Each diagonal is stored as a row."""
    require(a.leading > below + above, "the leading dimension is too small")
    return Matrix(a.address, a.kind, 1, a.leading - 1, start=above).band(below, above)


def _packed(address: int, kind: Format, n: int, upper: bool) -> Matrix:
    return Matrix(address, kind, 1, 0 if upper else n, column_curve=1 if upper else -1).triangle(upper)


def _triangle(a: MatrixArg, n: int, upper: bool, width: int | None = None) -> Matrix:
    """Packed when there is no leading dimension, and banded when there is a width."""
    if a.leading is None:
        return _packed(a.address, a.kind, n, upper)
    if width is None:
        return a.view(n).triangle(upper)
    return _banded(a, 0, width) if upper else _banded(a, width, 0)


@routine("{T}gbmv_v2")
@routine("{T}gemv_v2", without="kl ku")
@routine("{T}gemvStridedBatched", without="kl ku")
@routine("{T}gemvBatched", without="kl ku")
def multiply_general(
    blas: Blas,
    operation: Operation,
    m: Count,
    n: Count,
    kl: Count,
    ku: Count,
    alpha: Pointer,
    a: MatrixArg,
    x: Vector,
    beta: Pointer,
    y: Vector,
    batches: Count,
) -> None:
    if kl is None and m == 0:  # then the leading dimension is not checked
        return
    rows, depth = (m, n) if operation == PLAIN else (n, m)
    matrix = (a.view(m) if kl is None else _banded(a, kl, ku)).under(operation)
    source, target = x.view(depth), y.view(rows)
    if depth:
        operands = blas.scalar(alpha), matrix, source, blas.scalar(beta), target, target
        Gemm(blas.kind, rows, 1, depth, *operands, batches).submit(blas)


_MIXED_TYPES = {"HSH": (F16, F16), "HSS": (F16, F32), "TST": (BF16, BF16), "TSS": (BF16, F32)}
for _letters, (_given, _made) in _MIXED_TYPES.items():
    _types: dict[str, Any] = {"a.kind": _given, "x.kind": _given, "y.kind": _made}
    for _form in "Batched", "StridedBatched":
        routine(f"{_letters}gemv{_form}", without="kl ku", **_types)(multiply_general)


@routine("{T}sbmv_v2", "SD")
@routine("{T}symv_v2", without="k")
@routine("{T}spmv_v2", "SD", without="k a.leading")
@routine("{T}hbmv_v2", "CZ", traits=HERMITIAN)
@routine("{T}hemv_v2", "CZ", without="k", traits=HERMITIAN)
@routine("{T}hpmv_v2", "CZ", without="k a.leading", traits=HERMITIAN)
def multiply_symmetric(
    blas: Blas,
    upper: Flag,
    n: Count,
    k: Count,
    alpha: Pointer,
    a: MatrixArg,
    x: Vector,
    beta: Pointer,
    y: Vector,
    traits: Trait = Trait.NONE,
) -> None:
    if k is None and n == 0:  # then the leading dimension is not checked
        return
    matrix = _triangle(a, n, upper, k).having(Trait.MIRRORED | traits)
    source, target = x.view(n), y.view(n)
    blas.multiply(n, 1, n, blas.scalar(alpha), matrix, source, blas.scalar(beta), target)


@routine("{T}tbmv_v2")
@routine("{T}trmv_v2", without="k")
@routine("{T}tpmv_v2", without="k a.leading")
@routine("{T}tbsv_v2", inverse=True)
@routine("{T}trsv_v2", without="k", inverse=True)
@routine("{T}tpsv_v2", without="k a.leading", inverse=True)
def apply_triangular(
    blas: Blas,
    upper: Flag,
    operation: Operation,
    unit: Flag,
    n: Count,
    k: Count,
    a: MatrixArg,
    x: Vector,
    inverse: bool = False,
) -> None:
    matrix = _triangle(a, n, upper, k).having(Trait.UNIT_DIAGONAL if unit else Trait.NONE).under(operation)
    target = x.view(n)
    if inverse:
        blas.solve(matrix, target, n, 1, ONE)
    else:
        blas.multiply(n, 1, n, ONE, matrix, blas.copy_of(target, n), ZERO, target)


@routine("{T}ger_v2", "SD")
@routine("{T}geru_v2", "CZ")
@routine("{T}gerc_v2", "CZ", turn=ADJOINT)
def update_general(
    blas: Blas, m: Count, n: Count, alpha: Pointer, x: Vector, y: Vector, a: MatrixArg, turn: int = TRANSPOSE
) -> None:
    column, row = x.view(m), y.view(n).under(turn)
    blas.multiply(m, n, 1, blas.scalar(alpha), column, row, ONE, a.view(m))


@routine("{T}syr2_v2")
@routine("{T}spr2_v2", "SD", without="a.leading")
@routine("{T}syr_v2", without="y")
@routine("{T}spr_v2", "SD", without="y a.leading")
@routine("{T}her2_v2", "CZ", traits=HERMITIAN)
@routine("{T}hpr2_v2", "CZ", without="a.leading", traits=HERMITIAN)
@routine("{T}her_v2", "CZ", without="y", traits=HERMITIAN)
@routine("{T}hpr_v2", "CZ", without="y a.leading", traits=HERMITIAN)
def update_symmetric(
    blas: Blas, upper: Flag, n: Count, alpha: Pointer, x: Vector, y: Vector, a: MatrixArg, traits: Trait = Trait.NONE
) -> None:
    second = None if y is None else y.view(n)
    target = _triangle(a, n, upper).having(traits)
    blas.update_triangle(target, n, 1, alpha, x.view(n), second, ONE, twice=y is not None)


@routine("{T}tpttr")
def unpack_triangle(blas: Blas, upper: Flag, n: Count, source: Pointer, a: MatrixArg) -> None:
    blas.add(_triangle(a, n, upper), n, n, ONE, _packed(source, a.kind, n, upper))


@routine("{T}trttp")
def pack_triangle(blas: Blas, upper: Flag, n: Count, a: MatrixArg, target: Pointer) -> None:
    blas.add(_packed(target, a.kind, n, upper), n, n, ONE, _triangle(a, n, upper))
