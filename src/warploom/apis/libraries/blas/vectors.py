"""Level 1: routines over vectors. An `Ex` form checks its types, and then is the plain routine of its vectors' type."""

from warploom.apis.cuda.arguments import Pointer
from warploom.apis.libraries.blas.operands import ONE, vector
from warploom.apis.libraries.blas.routines import (
    MAPPING_ERROR,
    Blas,
    DataType,
    Index,
    Reduction,
    routine,
    typed_routine,
)
from warploom.apis.libraries.formats import BF16, C32, C64, F16, F32, F64, I32, I64, Format
from warploom.apis.libraries.stand_in import RefusalError
from warploom.device.status import Status, require

_ELEMENTS = F16, BF16, F32, F64, C32, C64


def _of_type(blas: Blas, kind: Format, others_fit: bool = True) -> Blas:
    require(kind in _ELEMENTS and others_fit, "these types do not go together", Status.NOT_SUPPORTED)
    blas.kind = kind
    return blas


@routine("{T}axpy_v2")
def add_multiple(blas: Blas, n: Index, alpha: Pointer, x: Pointer, incx: Index, y: Pointer, incy: Index) -> None:
    target = vector(y, blas.kind, n, incy)
    blas.add(target, n, 1, blas.scalar(alpha, blas.kind.widened), vector(x, blas.kind, n, incx), ONE, target)


@typed_routine("AxpyEx")
def add_typed_multiple(
    blas: Blas,
    n: Index,
    alpha: Pointer,
    alpha_type: DataType,
    x: Pointer,
    x_type: DataType,
    incx: Index,
    y: Pointer,
    y_type: DataType,
    incy: Index,
    work_type: DataType,
) -> None:
    fit = y_type == x_type and alpha_type == work_type == x_type.widened
    add_multiple(_of_type(blas, x_type, fit), n, alpha, x, incx, y, incy)


@routine("{T}scal_v2")
@routine("{T}{r}scal_v2", "CZ", by_real=True)
def scale(blas: Blas, n: Index, alpha: Pointer, x: Pointer, incx: Index, by_real: bool = False) -> None:
    if n > 0 and incx > 0:
        target = vector(x, blas.kind, n, incx)
        blas.scale(target, n, 1, target, alpha=blas.scalar(alpha, blas.kind.real if by_real else blas.kind.widened))


@typed_routine("ScalEx")
def scale_typed(
    blas: Blas,
    n: Index,
    alpha: Pointer,
    alpha_type: DataType,
    x: Pointer,
    x_type: DataType,
    incx: Index,
    work_type: DataType,
) -> None:
    scale(_of_type(blas, x_type, alpha_type == work_type == x_type.widened), n, alpha, x, incx)


@routine("{T}copy_v2")
@routine("{T}swap_v2", both_ways=True)
def copy(blas: Blas, n: Index, x: Pointer, incx: Index, y: Pointer, incy: Index, both_ways: bool = False) -> None:
    source, target = vector(x, blas.kind, n, incx), vector(y, blas.kind, n, incy)
    former = blas.copy_of(target, n) if both_ways else None
    blas.add(target, n, 1, ONE, source)
    if former:
        blas.add(source, n, 1, ONE, former)


@typed_routine("CopyEx")
@typed_routine("SwapEx", both_ways=True)
def copy_typed(
    blas: Blas,
    n: Index,
    x: Pointer,
    x_type: DataType,
    incx: Index,
    y: Pointer,
    y_type: DataType,
    incy: Index,
    both_ways: bool = False,
) -> None:
    copy(_of_type(blas, x_type, y_type == x_type), n, x, incx, y, incy, both_ways)


@routine("{T}dot_v2", "SD")
@routine("{T}dotu_v2", "CZ")
@routine("{T}dotc_v2", "CZ", conjugate=True)
def dot(
    blas: Blas, n: Index, x: Pointer, incx: Index, y: Pointer, incy: Index, result: Pointer, conjugate: bool = False
) -> None:
    if not result:
        raise RefusalError(MAPPING_ERROR)
    left, right = vector(x, blas.kind, n, incx).conjugated(conjugate), vector(y, blas.kind, n, incy)
    blas.reduce(Reduction.DOT, n, left, result, blas.kind, right)


@typed_routine("DotEx")
@typed_routine("DotcEx", conjugate=True)
def dot_typed(
    blas: Blas,
    n: Index,
    x: Pointer,
    x_type: DataType,
    incx: Index,
    y: Pointer,
    y_type: DataType,
    incy: Index,
    result: Pointer,
    result_type: DataType,
    work_type: DataType,
    conjugate: bool = False,
) -> None:
    fit = y_type == result_type == x_type and work_type == x_type.widened
    dot(_of_type(blas, x_type, fit), n, x, incx, y, incy, result, conjugate)


@routine("{T}nrm2_v2", "SD", what=Reduction.NORM)
@routine("{R}{t}nrm2_v2", "CZ", what=Reduction.NORM)
@routine("{T}asum_v2", "SD", what=Reduction.SUM_OF_MAGNITUDES)
@routine("{R}{t}asum_v2", "CZ", what=Reduction.SUM_OF_MAGNITUDES)
def measure(
    blas: Blas, n: Index, x: Pointer, incx: Index, result: Pointer, what: Reduction, kind: Format | None = None
) -> None:
    """`kind` is the result's."""
    blas.reduce(what, n * (incx > 0), vector(x, blas.kind, n, incx), result, kind or blas.kind.real)


@typed_routine("Nrm2Ex", what=Reduction.NORM)
@typed_routine("AsumEx", what=Reduction.SUM_OF_MAGNITUDES)
def measure_typed(
    blas: Blas,
    n: Index,
    x: Pointer,
    x_type: DataType,
    incx: Index,
    result: Pointer,
    result_type: DataType,
    work_type: DataType,
    what: Reduction,
) -> None:
    wide = x_type.widened
    expected = (x_type.real, wide.real) if what is Reduction.NORM else (wide.real, wide)
    measure(_of_type(blas, x_type, (result_type, work_type) == expected), n, x, incx, result, what, result_type)


@routine("I{t}amax_v2", what=Reduction.PLACE_OF_LARGEST)
@routine("I{t}amin_v2", what=Reduction.PLACE_OF_SMALLEST)
def find(blas: Blas, n: Index, x: Pointer, incx: Index, result: Pointer, what: Reduction) -> None:
    measure(blas, n, x, incx, result, what, I64 if blas.name.endswith("_64") else I32)


@typed_routine("IamaxEx", what=Reduction.PLACE_OF_LARGEST)
@typed_routine("IaminEx", what=Reduction.PLACE_OF_SMALLEST)
def find_typed(
    blas: Blas, n: Index, x: Pointer, x_type: DataType, incx: Index, result: Pointer, what: Reduction
) -> None:
    find(_of_type(blas, x_type), n, x, incx, result, what)
