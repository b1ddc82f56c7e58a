"""`mma.m8n8k4` on f16: four small products, each by two quads of lanes. The H100 makes them with f32 arithmetic."""

from collections.abc import Callable

from warploom.isa.lanes.types import F16, F32, U32, Type
from warploom.isa.lanes.values import Lanes, concatenate, join, split
from warploom.isa.semantics.arithmetic.formats import with_hardware_nan
from warploom.isa.semantics.arithmetic.narrowing import narrowed
from warploom.isa.semantics.tensor.mma import matrix_product
from warploom.isa.semantics.tensor.product import LINES, QUAD
from warploom.isa.semantics.tensor.shapes import require_registers
from warploom.isa.state.records import WARP_SIZE

Place = tuple[int, int]
Placement = Callable[[int, int], Place]  # where element `index` of a lane's fragment is in its matrix


def _by_lines(lane: int, index: int) -> Place:
    return lane % QUAD + lane // 16 * QUAD, index


def _across_lines(lane: int, index: int) -> Place:
    return index + lane // 16 * QUAD, lane % QUAD


def _of_singles(lane: int, index: int) -> Place:
    return (lane & 1) + (index & 2) + lane // 16 * QUAD, (index & 5) + (lane & 2)


def _reader(registers: list[Lanes], type: Type, layout: Placement) -> Callable[[list[Place]], Lanes]:
    """Gives each lane the element at its own place in its own product's matrix."""
    elements = [each.to(F32) for word in registers for each in split(word, type)]
    joined = concatenate(elements)
    positions = {
        (lane // QUAD % QUAD, layout(lane, index)): index * WARP_SIZE + lane
        for index in range(len(elements))
        for lane in range(WARP_SIZE)
    }
    return lambda places: joined.pick([positions[lane // QUAD % QUAD, place] for lane, place in enumerate(places)])


@matrix_product(
    "mma.sync.aligned.m8n8k4.alayout.blayout.dtype.f16.f16.ctype d:b32[] <- a:b32[], b:b32[], c:b32[]",
    dtype="f16 f32",
    ctype="f16 f32",
)
def multiply_in_quad_pairs(
    a: list[Lanes], b: list[Lanes], c: list[Lanes], alayout: str, blayout: str, dtype: Type, ctype: Type
) -> list[Lanes]:
    require_registers(a=(a, 2), b=(b, 2), c=(c, LINES * ctype.bits // 32))
    layouts = {F16: _by_lines, F32: _of_singles}
    of_a = _reader(a, F16, _by_lines if alayout == "row" else _across_lines)
    of_b = _reader(b, F16, _by_lines if blayout == "col" else _across_lines)
    of_c = _reader(c, ctype, layouts[ctype])
    results = []
    for index in range(LINES):
        places = [layouts[dtype](lane, index) for lane in range(WARP_SIZE)]
        p = [of_a([(i, k) for i, _ in places]) * of_b([(j, k) for _, j in places]) for k in range(QUAD)]  # exact
        if dtype == F32:
            total = 0.0 + p[0] + p[1] + p[2] + p[3] + of_c(places)
        else:
            total = narrowed(of_c(places) + (p[0] + p[1]) + (p[2] + p[3]), F16)
        results.append(with_hardware_nan(total))
    return results if dtype == F32 else [join(results[start : start + 2], U32) for start in range(0, LINES, 2)]
