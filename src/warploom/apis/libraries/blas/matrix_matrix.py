"""The rest of level 3, and cuBLAS's extensions to it."""

from warploom.apis.cuda.arguments import Int, IntOut, Pointer
from warploom.apis.libraries.blas.operands import ADJOINT, ONE, PLAIN, TRANSPOSE, ZERO, Matrix, Trait
from warploom.apis.libraries.blas.products import WARP
from warploom.apis.libraries.blas.routines import Blas, Count, Flag, Index, MatrixArg, Operation, VectorArg, routine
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
    a: MatrixArg,
    b: MatrixArg,
    beta: Pointer,
    c: MatrixArg,
    traits: Trait = Trait.NONE,
) -> None:
    size = n if on_right else m
    square, other = a.view(size).triangle(upper).having(Trait.MIRRORED | traits), b.view(m)
    factors = (other, square) if on_right else (square, other)
    blas.multiply(m, n, size, blas.scalar(alpha), *factors, blas.scalar(beta), c.view(m))


@routine("{T}syrkx")
@routine("{T}syr2k_v2", twice=True)
@routine("{T}syrk_v2", without="b")
@routine("{T}herkx", "CZ", traits=HERMITIAN)
@routine("{T}her2k_v2", "CZ", twice=True, traits=HERMITIAN)
@routine("{T}herk_v2", "CZ", without="b", traits=HERMITIAN)
def update_symmetric(
    blas: Blas,
    upper: Flag,
    operation: Operation,
    n: Count,
    k: Count,
    alpha: Pointer,
    a: MatrixArg,
    b: MatrixArg,
    beta: Pointer,
    c: MatrixArg,
    twice: bool = False,
    traits: Trait = Trait.NONE,
) -> None:
    operation = operation and (ADJOINT if traits else TRANSPOSE)
    first = a.view(n, k, operation)
    second = None if b is None else b.view(n, k, operation)
    target = c.view(n).triangle(upper).having(traits)
    kept = blas.scalar(beta, blas.kind.real if traits else blas.kind)
    blas.update_triangle(target, n, k, alpha, first, second, kept, twice)


@routine("{T}trmm_v2")
@routine("{T}trsm_v2", without="c")
@routine("{T}trsmBatched", without="c")
def apply_triangular(
    blas: Blas,
    on_right: Flag,
    upper: Flag,
    operation: Operation,
    unit: Flag,
    m: Count,
    n: Count,
    alpha: Pointer,
    a: MatrixArg,
    b: MatrixArg,
    c: MatrixArg,
    batches: Count,
) -> None:
    """Multiplies into c, or else solves in place."""
    square = a.view(n if on_right else m).triangle(upper).having(Trait.UNIT_DIAGONAL if unit else Trait.NONE)
    matrices = [square.under(operation), b.view(m), *([] if c is None else [c.view(m)])]
    if on_right:
        m, n, matrices = n, m, [matrix.transposed() for matrix in matrices]
    if c is not None:
        square, other, result = matrices
        other = blas.copy_of(other, m, n) if b.address == c.address else other
        blas.multiply(m, n, m, blas.scalar(alpha), square, other, ZERO, result)
    else:
        blas.solve(matrices[0], matrices[1], m, n, blas.scalar(alpha), batches)


@routine("{T}geam")
def add(
    blas: Blas,
    on_a: Operation,
    on_b: Operation,
    m: Count,
    n: Count,
    alpha: Pointer,
    a: MatrixArg,
    beta: Pointer,
    b: MatrixArg,
    c: MatrixArg,
) -> None:
    for term, operation in (a, on_a), (b, on_b):
        in_place = c.address and term.address == c.address
        require(not in_place or (term.leading, operation) == (c.leading, PLAIN), "a sum in place cannot move elements")
    left, right = a.view(m, n, on_a), b.view(m, n, on_b)
    first, second = (blas.scalar(each) if each else ZERO for each in (alpha, beta))
    blas.add(c.view(m), m, n, first, left, second, right)


@routine("{T}dgmm")
def multiply_diagonal(blas: Blas, on_right: Flag, m: Count, n: Count, a: MatrixArg, x: VectorArg, c: MatrixArg) -> None:
    diagonal = x.view(n if on_right else m)
    factors = diagonal.transposed() if on_right else diagonal
    blas.scale(c.view(m), m, n, a.view(m), factors)


@routine("{T}getrfBatched")
def factor(blas: Blas, n: Count, a: MatrixArg, pivots: Pointer, singular_at: Pointer, batches: Count) -> None:
    if n == 0:  # then the leading dimension is not checked
        return
    matrices, blocks = a.view(n), blas.blocks_for(batches * WARP)
    if batches:
        blas.launch(blas.source, "factor_lu", blocks, matrices, pivots, singular_at, n, batches)


@routine("{T}getrsBatched")
def solve_factored(
    blas: Blas,
    operation: Int,
    n: Index,
    columns: Index,
    a: MatrixArg,
    pivots: Pointer,
    b: MatrixArg,
    bad_argument: IntOut,
    batches: Count,
) -> None:
    by_place = {1: PLAIN <= operation <= ADJOINT, 2: n >= 0, 3: columns >= 0}
    by_place |= {5: a.leading >= max(1, n), 8: b.leading >= max(1, n)}
    wrong = next((place for place, is_valid in by_place.items() if not is_valid), 0)
    bad_argument.set(-wrong)
    require(not wrong, f"argument {wrong} is invalid")
    factors, result = a.view(n), b.view(n)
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
