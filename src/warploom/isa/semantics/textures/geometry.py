"""The geometries that texture and surface instructions name."""

from warploom.errors import UnsupportedError
from warploom.isa.lanes.types import U32
from warploom.isa.lanes.values import Lanes, constant
from warploom.isa.state.textures import Layout

LAST_LAYER = 0xFFFF  # the number of a layer is unsigned, and saturates here
AXES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 1, "a2d": 2, "cube": 3, "acube": 3}


def layout_of(geometry: str) -> Layout:
    return Layout.CUBE if "cube" in geometry else {"3d": Layout.VOLUME, "a1d": Layout.LINES}.get(geometry, Layout.FLAT)


def split_coordinates(geometry: str, operands: list[Lanes]) -> tuple[Lanes, list[Lanes]]:
    """The layer and three coordinates. Those that the geometry lacks are zero."""
    layered, axes = geometry.startswith("a"), AXES[geometry]
    if len(operands) < layered + axes:
        raise UnsupportedError(f"a {geometry} access has {layered + axes} coordinates")
    zero = constant(0, operands[0].type).spread()
    coordinates = [*operands[layered : layered + axes], zero, zero][:3]
    return (operands[0] if layered else zero).as_type(U32), coordinates
