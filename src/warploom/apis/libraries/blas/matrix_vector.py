"""Level 2: a matrix and vectors. A family is written once, for whole, banded and packed storage alike."""

from warploom.apis.cuda.arguments import Pointer
from warploom.apis.libraries.blas.operands import ADJOINT, ONE, PLAIN, TRANSPOSE, ZERO, Matrix, Trait, vector
from warploom.apis.libraries.blas.products import Gemm
from warploom.apis.libraries.blas.routines import Blas, Count, Flag, Index, Operation, Step, Stride, routine
from warploom.apis.libraries.formats import BF16, F16, F32, Format
from warploom.device.status import require

HERMITIAN = Trait.HERMITIAN


def _banded(blas: Blas, address: int, leading: int, below: int, above: int) -> Matrix:
    """Each diagonal is stored as a row."""
    require(leading > below + above, "the leading dimension is too small")
    return Matrix(address, blas.kind, 1, leading - 1, start=above).band(below, above)


def _triangle(blas: Blas, address: int, n: int, upper: bool, leading: int | None, width: int | None = None) -> Matrix:
    """Packed when there is no leading dimension, and banded when there is a width."""
    if leading is None:
        return Matrix(address, blas.kind, 1, 0 if upper else n, column_curve=1 if upper else -1).triangle(upper)
    if width is None:
        return blas.matrix(address, leading, n).triangle(upper)
    return _banded(blas, address, leading, *((0, width) if upper else (width, 0)))


_STRIDES = "stride_a stride_x stride_y"


@routine("{T}gbmv_v2", without=f"{_STRIDES} batches")
@routine("{T}gemv_v2", without=f"kl ku {_STRIDES} batches")
@routine("{T}gemvStridedBatched", without="kl ku")
@routine("{T}gemvBatched", without=f"kl ku {_STRIDES}")
def multiply_general(
    blas: Blas,
    operation: Operation,
    m: Count,
    n: Count,
    kl: Count,
    ku: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    stride_a: Stride,
    x: Pointer,
    incx: Step,
    stride_x: Stride,
    beta: Pointer,
    y: Pointer,
    incy: Step,
    stride_y: Stride,
    batches: Count,
    types: tuple[Format, Format] | None = None,
) -> None:
    if kl is None and m == 0:  # then lda is not checked
        return
    given, made = types or (blas.kind, blas.kind)
    rows, depth = (m, n) if operation == PLAIN else (n, m)
    matrix = (blas.matrix(a, lda, m, kind=given) if kl is None else _banded(blas, a, lda, kl, ku)).under(operation)
    source, target = vector(x, given, depth, incx), vector(y, made, rows, incy)
    if batches is not None:
        matrix, source, target = matrix.batched(stride_a), source.batched(stride_x), target.batched(stride_y)
    if depth:
        operands = blas.scalar(alpha), matrix, source, blas.scalar(beta), target, target
        Gemm(blas.kind, rows, 1, depth, *operands, 1 if batches is None else batches).submit(blas)


for _letters, _types in {"HSH": (F16, F16), "HSS": (F16, F32), "TST": (BF16, BF16), "TSS": (BF16, F32)}.items():
    routine(f"{_letters}gemvStridedBatched", without="kl ku", types=_types)(multiply_general)
    routine(f"{_letters}gemvBatched", without=f"kl ku {_STRIDES}", types=_types)(multiply_general)


@routine("{T}sbmv_v2", "SD")
@routine("{T}symv_v2", without="k")
@routine("{T}spmv_v2", "SD", without="k lda")
@routine("{T}hbmv_v2", "CZ", traits=HERMITIAN)
@routine("{T}hemv_v2", "CZ", without="k", traits=HERMITIAN)
@routine("{T}hpmv_v2", "CZ", without="k lda", traits=HERMITIAN)
def multiply_symmetric(
    blas: Blas,
    upper: Flag,
    n: Count,
    k: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    x: Pointer,
    incx: Step,
    beta: Pointer,
    y: Pointer,
    incy: Step,
    traits: Trait = Trait.NONE,
) -> None:
    if k is None and n == 0:  # then lda is not checked
        return
    matrix = _triangle(blas, a, n, upper, lda, k).having(Trait.MIRRORED | traits)
    source, target = vector(x, blas.kind, n, incx), vector(y, blas.kind, n, incy)
    blas.multiply(n, 1, n, blas.scalar(alpha), matrix, source, blas.scalar(beta), target)


@routine("{T}tbmv_v2")
@routine("{T}trmv_v2", without="k")
@routine("{T}tpmv_v2", without="k lda")
@routine("{T}tbsv_v2", inverse=True)
@routine("{T}trsv_v2", without="k", inverse=True)
@routine("{T}tpsv_v2", without="k lda", inverse=True)
def apply_triangular(
    blas: Blas,
    upper: Flag,
    operation: Operation,
    unit: Flag,
    n: Count,
    k: Count,
    a: Pointer,
    lda: Index,
    x: Pointer,
    incx: Step,
    inverse: bool = False,
) -> None:
    matrix = _triangle(blas, a, n, upper, lda, k).having(Trait.UNIT_DIAGONAL if unit else Trait.NONE).under(operation)
    target = vector(x, blas.kind, n, incx)
    if inverse:
        blas.solve(matrix, target, n, 1, ONE)
    else:
        blas.multiply(n, 1, n, ONE, matrix, blas.copy_of(target, n), ZERO, target)


@routine("{T}ger_v2", "SD")
@routine("{T}geru_v2", "CZ")
@routine("{T}gerc_v2", "CZ", turn=ADJOINT)
def update_general(
    blas: Blas,
    m: Count,
    n: Count,
    alpha: Pointer,
    x: Pointer,
    incx: Step,
    y: Pointer,
    incy: Step,
    a: Pointer,
    lda: Index,
    turn: int = TRANSPOSE,
) -> None:
    column, row = vector(x, blas.kind, m, incx), vector(y, blas.kind, n, incy).under(turn)
    blas.multiply(m, n, 1, blas.scalar(alpha), column, row, ONE, blas.matrix(a, lda, m))


@routine("{T}syr2_v2")
@routine("{T}spr2_v2", "SD", without="lda")
@routine("{T}syr_v2", without="y incy")
@routine("{T}spr_v2", "SD", without="y incy lda")
@routine("{T}her2_v2", "CZ", traits=HERMITIAN)
@routine("{T}hpr2_v2", "CZ", without="lda", traits=HERMITIAN)
@routine("{T}her_v2", "CZ", without="y incy", traits=HERMITIAN)
@routine("{T}hpr_v2", "CZ", without="y incy lda", traits=HERMITIAN)
def update_symmetric(
    blas: Blas,
    upper: Flag,
    n: Count,
    alpha: Pointer,
    x: Pointer,
    incx: Step,
    y: Pointer,
    incy: Step,
    a: Pointer,
    lda: Index,
    traits: Trait = Trait.NONE,
) -> None:
    second = None if y is None else vector(y, blas.kind, n, incy)
    target = _triangle(blas, a, n, upper, lda).having(traits)
    blas.update_triangle(target, n, 1, alpha, vector(x, blas.kind, n, incx), second, ONE, twice=y is not None)


@routine("{T}tpttr")
def unpack_triangle(blas: Blas, upper: Flag, n: Count, source: Pointer, a: Pointer, lda: Index) -> None:
    blas.add(_triangle(blas, a, n, upper, lda), n, n, ONE, _triangle(blas, source, n, upper, None))


@routine("{T}trttp")
def pack_triangle(blas: Blas, upper: Flag, n: Count, a: Pointer, lda: Index, target: Pointer) -> None:
    blas.add(_triangle(blas, target, n, upper, None), n, n, ONE, _triangle(blas, a, n, upper, lda))
