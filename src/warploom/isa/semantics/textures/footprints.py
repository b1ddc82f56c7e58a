"""Which texels a fetch reads, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from warploom.isa.lanes.control import counted
from warploom.isa.lanes.functions import ballot, minimum
from warploom.isa.lanes.memory import View, store
from warploom.isa.lanes.rows import Rows
from warploom.isa.lanes.types import F32, S32, U32
from warploom.isa.lanes.values import Lanes, constant, where
from warploom.isa.semantics.textures.coordinates import ONE, Axis
from warploom.isa.semantics.textures.cubes import FACES, across_edge
from warploom.isa.semantics.textures.filtering import QUAD, UNUSED, taps_at
from warploom.isa.semantics.textures.images import Image
from warploom.isa.state.textures import FRACTION_BITS, AddressMode

CORNERS = ((0, 0), (1, 0), (0, 1), (1, 1))


@dataclass
class Point:
    """Where a fetch looks: two or three coordinates, each with an offset in texels."""

    coordinates: Sequence[Lanes]
    offsets: Sequence[Lanes]
    layer: Lanes
    face: Lanes | None = None

    def saved(self) -> Lanes:
        """The address of a copy, for a routine."""
        rows = [self.layer, *self.offsets, *self.coordinates, *([] if self.face is None else [self.face])]
        return Rows.holding([row.spread() for row in rows]).address

    @classmethod
    def restored(cls, address: Lanes, axes: int, on_cube: bool) -> Self:
        layer, *rows = Rows(address, S32).take(4 + axes + on_cube)
        return cls([row.as_type(F32) for row in rows[3 : 3 + axes]], rows[:3], layer, rows[-1] if on_cube else None)


def _share(weight: Lanes, fraction: Lanes) -> Lanes:
    return weight * fraction + ONE // 2 >> FRACTION_BITS


class Cell:
    """The texels around a point, in one level. Unless it is `between` them, the first is the only one."""

    def __init__(self, image: Image, point: Point, level: Lanes, between: Lanes) -> None:
        descriptor = image.descriptor
        self.image, self.face, self.level = image, point.face, image.level(level)
        self.seamless = (descriptor.seamless != 0) & between & (point.face is not None)
        faces = 1 if point.face is None else FACES
        self.slice = (minimum(point.layer.unsigned, descriptor.extent[2] // faces - 1) * faces).signed
        self.indices, self.fractions = [], []
        for index, (coordinate, offset) in enumerate(zip(point.coordinates, point.offsets, strict=False)):
            mode = where(self.seamless, AddressMode.BORDER, descriptor.address_modes[index])
            axis = Axis(self.level.extent[index], mode, descriptor.long_axis_sizes[index])
            position = axis.position(coordinate, descriptor.normalized_coordinates != 0, between, offset)
            self.indices.append([axis.texel((position >> FRACTION_BITS) + step) for step in (0, 1)])
            self.fractions.append(where(between, axis.confined(position) & ONE - 1, 0))

    def offset(self, right: Lanes | int, down: Lanes | int, deeper: Lanes | int = 0) -> Lanes:
        """Of the texel that is zero or one step from the first, along each axis."""
        x, y, *z = (
            pair[step] if isinstance(step, int) else where(step != 0, pair[1], pair[0])
            for pair, step in zip(self.indices, (right, down, deeper), strict=False)
        )
        if self.face is None:
            return self.image.offset(self.level, x, y, z[0] if z else self.slice)
        beyond = across_edge(self.face, x, y, self.level.extent[0])
        face, x, y = (where(self.seamless, *pair) for pair in zip(beyond, (self.face, x, y), strict=True))
        return self.image.offset(self.level, x, y, self.slice + face)

    def place_offsets(self, quad: View, deeper: Lanes | int = 0) -> None:
        for corner in counted(QUAD):
            store(quad[corner].offsets.address, self.offset(corner & 1, corner >> 1, deeper))

    def place_weights(self, quad: View, weight: Lanes) -> None:
        """Shares a quad's weight among `CORNERS`, first by column."""
        across, down = self.fractions[:2]
        right = _share(weight, across)
        top_left, bottom_right = _share(weight - right, ONE - down), _share(right, down)
        shares = self._without_cube_corner([top_left, right - bottom_right, weight - right - top_left, bottom_right])
        for corner, (x, y) in enumerate(CORNERS):
            is_used = (weight != 0) & (across >= x) & (down >= y) | (shares[corner] != 0)
            store(quad[corner].weights.address, where(is_used, shares[corner], UNUSED))

    def place_whole_weight(self, quad: View, chosen: Lanes) -> None:
        shares = [where(chosen == corner, ONE, 0).signed.spread() for corner in range(QUAD)]
        for corner, share in enumerate(self._without_cube_corner(shares)):
            store(quad[corner].weights.address, where(share != 0, share, UNUSED))

    def _without_cube_corner(self, weights: list[Lanes]) -> list[Lanes]:
        """Only three texels meet where three faces do. They share the weight of the fourth."""
        if self.face is None:
            return weights
        columns, rows = ([index.unsigned >= self.level.extent[0] for index in pair] for pair in self.indices)
        missing = [self.seamless & columns[x] & rows[y] for x, y in CORNERS]
        spare = sum((where(*pair, 0) for pair in zip(missing, weights, strict=True)), constant(0, S32))
        third = _share(spare, constant(ONE // 3, S32))
        return [
            where(missing[corner], 0, weight + where(missing[QUAD - 1 - corner], spare - 2 * third, third))
            for corner, weight in enumerate(weights)
        ]


def place_taps(image: Image, point: Point, level: Lanes, taps: View) -> Lanes:
    """Fills in a quad for each level and slice that some lane blends, and gives their number."""
    is_volume, blend = len(point.coordinates) == 3, level & ONE - 1
    levels, slices = 1 + (ballot(blend != 0) & image.lanes != 0).to(U32), 1 + is_volume
    for coarser in counted(levels):
        cell = Cell(image, point, (level >> FRACTION_BITS) + coarser, image.descriptor.linear != 0)
        weight = where(coarser != 0, blend, ONE - blend)
        for step in counted(slices):
            deeper = step ^ coarser if is_volume else step  # the unit goes through the coarser level backwards
            front = _share(weight, ONE - cell.fractions[2]) if is_volume else weight
            quad = taps_at(taps[(coarser * slices + step) * QUAD].address)
            cell.place_weights(quad, where(deeper != 0, weight - front, front))
            cell.place_offsets(quad, deeper)
    return levels * slices
