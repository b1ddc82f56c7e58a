"""Plane rotations. With scalars in the host's memory, constructing one runs no kernel."""

import math

from warploom.apis.cuda.arguments import Pointer
from warploom.apis.libraries.blas.operands import Scalar
from warploom.apis.libraries.blas.routines import Blas, Index, VectorArg, routine
from warploom.apis.libraries.compiler import KernelFile
from warploom.device.status import require

GAMMA = 4096.0  # BLAS keeps a modified rotation's squared scales within GAMMA² of one
WHOLE_MATRIX = Scalar(-1)  # a modified rotation's form
PARAMETER_COUNT = 5  # its form, and its matrix by columns


@routine("{T}rot_v2")
@routine("{T}{r}rot_v2", "CZ", by_real=True)
def rotate(blas: Blas, n: Index, x: VectorArg, y: VectorArg, c: Pointer, s: Pointer, by_real: bool = False) -> None:
    cosine, sine = blas.scalar(c, blas.kind.real), blas.scalar(s, blas.kind.real if by_real else blas.kind)
    _rotate(blas, n, x, y, WHOLE_MATRIX, cosine, sine.conjugated().negated(), sine, cosine)


@routine("{T}rotm_v2", "SD")
def rotate_modified(blas: Blas, n: Index, x: VectorArg, y: VectorArg, parameters: Pointer) -> None:
    places = (parameters and parameters + index * blas.kind.size for index in range(PARAMETER_COUNT))
    _rotate(blas, n, x, y, *map(blas.scalar, places))


def _rotate(blas: Blas, n: int, x: VectorArg, y: VectorArg, *parameters: Scalar) -> None:
    if n > 0:
        blas.launch(
            KernelFile("rotations", blas.kind), "rotate", blas.blocks_for(n), x.view(n), y.view(n), n, *parameters
        )


@routine("{T}rotg_v2")
def construct_rotation(blas: Blas, a_at: Pointer, b_at: Pointer, cosine_at: Pointer, sine_at: Pointer) -> None:
    kind, addresses = blas.kind, (a_at, b_at, cosine_at, sine_at)
    require(all(addresses), "an address is null")
    if blas.on_device:
        return blas.launch(KernelFile("rotations", kind), "construct_rotation", 1, *addresses)
    a, b = blas.scalar(a_at).value, blas.scalar(b_at).value
    length = math.hypot(abs(a), abs(b))
    if kind.is_complex:
        result = a / abs(a) * length if a else b
        cosine, sine = (abs(a) / length, a / abs(a) * b.conjugate() / length) if a else (0, 1)
    else:
        result = math.copysign(length, (a if abs(a) > abs(b) else b).real) if length else 0
        cosine, sine = (a.real / result.real, b.real / result.real) if length else (1, 0)
        blas.write_number(b_at, kind, sine if abs(a) > abs(b) or not length else 1 / cosine if cosine else 1)
    blas.write_number(a_at, kind, result)
    blas.write_number(cosine_at, kind.real, cosine)
    blas.write_number(sine_at, kind, sine)


@routine("{T}rotmg_v2", "SD")
def construct_modified_rotation(
    blas: Blas, d1_at: Pointer, d2_at: Pointer, x_at: Pointer, y_at: Pointer, parameters: Pointer
) -> None:
    kind, inputs = blas.kind, (d1_at, d2_at, x_at, y_at)
    require(all(inputs) and parameters, "an address is null")
    if blas.on_device:
        return blas.launch(KernelFile("rotations", kind), "construct_modified_rotation", 1, *inputs, parameters)
    d1, d2, x, y = (blas.scalar(address).value.real for address in inputs)
    if d1 >= 0 and not d2 * y:
        return blas.write_number(parameters, kind, -2)
    form, rows, scales, x = _eliminate(d1, d2, x, y)
    for row in 0, 1:
        while scales[row] and math.isfinite(scales[row]) and not GAMMA**-2 < abs(scales[row]) < GAMMA**2:
            factor = GAMMA if abs(scales[row]) > 1 else 1 / GAMMA
            form, rows[row], scales[row] = -1, [entry * factor for entry in rows[row]], scales[row] / factor**2
            x *= 1 if row else factor
    for address, value in zip((d1_at, d2_at, x_at, parameters), (*scales, x, form), strict=True):
        blas.write_number(address, kind, value)
    for place, (row, column) in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)], 1):
        if form < 0 or (row == column) == form:  # the others are implied
            blas.write_number(parameters + place * kind.size, kind, rows[row][column])


def _eliminate(d1: float, d2: float, x: float, y: float) -> tuple[int, list[list[float]], list[float], float]:
    """The form and rows of a matrix that makes y zero, and the new scales and x."""
    weight_x, weight_y = d1 * x * x, d2 * y * y
    if d1 >= 0 and abs(weight_x) > abs(weight_y):
        growth = 1 + weight_y / weight_x
        return 0, [[1, d2 * y / (d1 * x)], [-y / x, 1]], [d1 / growth, d2 / growth], x * growth
    if d1 < 0 or weight_y <= 0:
        return -1, [[0, 0], [0, 0]], [0, 0], 0
    growth = 1 + weight_x / weight_y
    return 1, [[d1 * x / (d2 * y), 1], [-1, x / y]], [d2 / growth, d1 / growth], y * growth
