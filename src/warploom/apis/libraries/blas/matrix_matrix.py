"""The rest of level 3, and cuBLAS's extensions to it."""

from warploom.apis.cuda.arguments import Int, IntOut, Pointer
from warploom.apis.libraries.blas.operands import ADJOINT, ONE, PLAIN, TRANSPOSE, ZERO, Matrix, Trait, vector
from warploom.apis.libraries.blas.products import WARP
from warploom.apis.libraries.blas.routines import Blas, Count, Flag, Index, Operation, routine
from warploom.device.status import require

HERMITIAN = Trait.HERMITIAN


@routine("{T}symm_v2")
@routine("{T}hemm_v2", "CZ", traits=HERMITIAN)
def multiply_symmetric(
    blas: Blas,
    on_right: Flag,
    upper: Flag,
    m: Count,
    n: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    b: Pointer,
    ldb: Index,
    beta: Pointer,
    c: Pointer,
    ldc: Index,
    traits: Trait = Trait.NONE,
) -> None:
    size = n if on_right else m
    square, other = blas.matrix(a, lda, size).triangle(upper).having(Trait.MIRRORED | traits), blas.matrix(b, ldb, m)
    factors = (other, square) if on_right else (square, other)
    blas.multiply(m, n, size, blas.scalar(alpha), *factors, blas.scalar(beta), blas.matrix(c, ldc, m))


@routine("{T}syrkx")
@routine("{T}syr2k_v2", twice=True)
@routine("{T}syrk_v2", without="b ldb")
@routine("{T}herkx", "CZ", traits=HERMITIAN)
@routine("{T}her2k_v2", "CZ", twice=True, traits=HERMITIAN)
@routine("{T}herk_v2", "CZ", without="b ldb", traits=HERMITIAN)
def update_symmetric(
    blas: Blas,
    upper: Flag,
    operation: Operation,
    n: Count,
    k: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    b: Pointer,
    ldb: Index,
    beta: Pointer,
    c: Pointer,
    ldc: Index,
    twice: bool = False,
    traits: Trait = Trait.NONE,
) -> None:
    operation = operation and (ADJOINT if traits else TRANSPOSE)
    first = blas.matrix(a, lda, n, k, operation)
    second = None if b is None else blas.matrix(b, ldb, n, k, operation)
    target = blas.matrix(c, ldc, n).triangle(upper).having(traits)
    kept = blas.scalar(beta, blas.kind.real if traits else blas.kind)
    blas.update_triangle(target, n, k, alpha, first, second, kept, twice)


@routine("{T}trmm_v2", without="batches")
@routine("{T}trsm_v2", without="c ldc batches")
@routine("{T}trsmBatched", without="c ldc")
def apply_triangular(
    blas: Blas,
    on_right: Flag,
    upper: Flag,
    operation: Operation,
    unit: Flag,
    m: Count,
    n: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    b: Pointer,
    ldb: Index,
    c: Pointer,
    ldc: Index,
    batches: Count,
) -> None:
    """Multiplies into c, or else solves in place."""
    square = (
        blas.matrix(a, lda, n if on_right else m).triangle(upper).having(Trait.UNIT_DIAGONAL if unit else Trait.NONE)
    )
    matrices = [square.under(operation), blas.matrix(b, ldb, m), *([] if c is None else [blas.matrix(c, ldc, m)])]
    if on_right:
        m, n, matrices = n, m, [matrix.transposed() for matrix in matrices]
    if c is not None:
        square, other, result = matrices
        blas.multiply(m, n, m, blas.scalar(alpha), square, blas.copy_of(other, m, n) if b == c else other, ZERO, result)
    elif batches is None:
        blas.solve(matrices[0], matrices[1], m, n, blas.scalar(alpha))
    else:
        blas.solve(matrices[0].batched(), matrices[1].batched(), m, n, blas.scalar(alpha), batches)


@routine("{T}geam")
def add(
    blas: Blas,
    on_a: Operation,
    on_b: Operation,
    m: Count,
    n: Count,
    alpha: Pointer,
    a: Pointer,
    lda: Index,
    beta: Pointer,
    b: Pointer,
    ldb: Index,
    c: Pointer,
    ldc: Index,
) -> None:
    for address, leading, operation in (a, lda, on_a), (b, ldb, on_b):
        require(address != c or not c or (leading, operation) == (ldc, PLAIN), "a sum in place cannot move elements")
    left, right = blas.matrix(a, lda, m, n, on_a), blas.matrix(b, ldb, m, n, on_b)
    first, second = (blas.scalar(each) if each else ZERO for each in (alpha, beta))
    blas.add(blas.matrix(c, ldc, m), m, n, first, left, second, right)


@routine("{T}dgmm")
def multiply_diagonal(
    blas: Blas,
    on_right: Flag,
    m: Count,
    n: Count,
    a: Pointer,
    lda: Index,
    x: Pointer,
    incx: Index,
    c: Pointer,
    ldc: Index,
) -> None:
    diagonal = vector(x, blas.kind, n if on_right else m, incx)
    factors = diagonal.transposed() if on_right else diagonal
    blas.scale(blas.matrix(c, ldc, m), m, n, blas.matrix(a, lda, m), factors)


@routine("{T}getrfBatched")
def factor(blas: Blas, n: Count, a: Pointer, lda: Index, pivots: Pointer, singular_at: Pointer, batches: Count) -> None:
    if n == 0:  # then lda is not checked
        return
    matrices = blas.matrix(a, lda, n)
    if batches:
        blas.launch(
            blas.source, "factor_lu", blas.blocks_for(batches * WARP), matrices, pivots, singular_at, n, batches
        )


@routine("{T}getrsBatched")
def solve_factored(
    blas: Blas,
    operation: Int,
    n: Index,
    columns: Index,
    a: Pointer,
    lda: Index,
    pivots: Pointer,
    b: Pointer,
    ldb: Index,
    bad_argument: IntOut,
    batches: Count,
) -> None:
    by_place = {1: PLAIN <= operation <= ADJOINT, 2: n >= 0, 3: columns >= 0, 5: lda >= max(1, n), 8: ldb >= max(1, n)}
    wrong = next((place for place, is_valid in by_place.items() if not is_valid), 0)
    bad_argument.set(-wrong)
    require(not wrong, f"argument {wrong} is invalid")
    factors, result = blas.matrix(a, lda, n).batched(), blas.matrix(b, ldb, n).batched()
    triangles = [factors.triangle(upper=False).having(Trait.UNIT_DIAGONAL), factors.triangle(upper=True)]
    if operation == PLAIN:
        _exchange_rows(blas, result, pivots, False, n, columns, batches)
    for triangle in triangles if operation == PLAIN else reversed(triangles):
        blas.solve(triangle.under(operation), result, n, columns, ONE, batches)
    if operation != PLAIN:
        _exchange_rows(blas, result, pivots, True, n, columns, batches)


def _exchange_rows(
    blas: Blas, matrices: Matrix, pivots: int, backward: bool, rows: int, columns: int, batches: int
) -> None:
    if pivots and rows and columns and batches:
        arguments = matrices, pivots, backward, rows, columns, batches
        blas.launch(blas.source, "exchange_rows", blas.blocks_for(columns * batches), *arguments)
