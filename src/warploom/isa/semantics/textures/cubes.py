"""Cubemaps: from a direction to a face, and across the edges between faces."""

from collections.abc import Sequence

from warploom.isa.lanes.functions import clamp, intrinsic, is_nan
from warploom.isa.lanes.types import F32, S32
from warploom.isa.lanes.values import Lanes, where
from warploom.isa.semantics.approximate.unit import reciprocal
from warploom.isa.semantics.textures.coordinates import floor

FACES = 6
_FRACTION_BITS = 20


def on_unit_cube(direction: Sequence[Lanes]) -> list[Lanes]:
    """The step that ptxas emits ahead of the texture instruction."""
    x, y, z = map(abs, direction)
    scale = reciprocal(intrinsic("maxnum", z, intrinsic("maxnum", x, y)).unsigned).as_type(F32)
    return [each * scale for each in direction]


def face_of(direction: Sequence[Lanes]) -> Lanes:
    """Numbered +x, -x, +y, -y, +z, -z. A tie goes to the later axis, and NaN loses."""
    x, y, z = (where(is_nan(each), -1, abs(each)) for each in direction)
    axis = where((z >= x) & (z >= y), 2, where(y >= x, 1, 0)).signed
    return 2 * axis + (where(axis == 2, direction[2], where(axis == 1, direction[1], direction[0])) < 0).to(S32)


def to_face(face: Lanes, vector: Sequence[Lanes]) -> tuple[Lanes, Lanes, Lanes]:
    """A vector's components along a face's rows, down its columns, and out of the cube."""
    x, y, z = vector
    across = where(face == 0, -z, where(face == 1, z, where(face == 5, -x, x)))
    down = where(face == 2, z, where(face == 3, -z, -y))
    outward = where(face < 2, x, where(face < 4, y, z))
    return across, down, where(face & 1 == 0, outward, -outward)


def _from_face(face: Lanes, across: Lanes, down: Lanes, outward: Lanes) -> list[Lanes]:
    major = where(face & 1 == 0, outward, -outward)
    return [
        where(face < 2, major, where(face == 5, -across, across)),
        where(face >> 1 == 1, major, -down),
        where(face < 2, where(face == 0, -across, across), where(face < 4, where(face == 2, down, -down), major)),
    ]


def project(point: Sequence[Lanes]) -> tuple[Lanes, list[Lanes]]:
    """The face of a point on the unit cube, and its normalized coordinates there."""
    face = face_of(point)
    across, down, _ = to_face(face, [where(is_nan(each), 0, each) for each in point])
    return face, [floor(each * 2.0**_FRACTION_BITS) * 2.0 ** -(_FRACTION_BITS + 1) + 0.5 for each in (across, down)]


def across_edge(face: Lanes, x: Lanes, y: Lanes, size: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The face and indices of a texel that may be one step off its face, along one axis."""
    across, down = (2 * index + 1 - size for index in (x, y))  # in half texels from the centre
    is_off = (abs(across) > size) | (abs(down) > size)
    point = _from_face(face, across, down, size - is_off.to(S32))
    face = face_of(point)
    across, down, _ = to_face(face, point)
    return face, clamp(across + size >> 1, 0, size - 1), clamp(down + size >> 1, 0, size - 1)


def gradient_on_face(face: Lanes, direction: Sequence[Lanes], gradient: Sequence[Lanes]) -> tuple[list[Lanes], Lanes]:
    """How far the normalized coordinates move when the direction does, and whether that is onto another face."""
    moved = on_unit_cube([a + b for a, b in zip(direction, gradient, strict=True)])
    (*start, _), (*end, outward) = to_face(face, on_unit_cube(direction)), to_face(face, moved)
    is_across = abs(end[0]) >= abs(end[1])
    unfolded = (
        where(leaves, each * (2 - outward), each) for each, leaves in zip(end, (is_across, ~is_across), strict=True)
    )
    reached = face_of(moved)
    steps = [(b - a) * 0.5 for a, b in zip(start, unfolded, strict=True)]
    return [where(reached == face ^ 1, 1, step) for step in steps], reached != face  # the opposite one is a face away
