"""An array of rows in the host's memory. A row holds one value for every lane."""

from __future__ import annotations

from collections.abc import Sequence

from warploom.isa.lanes.memory import load, stack_bytes, store
from warploom.isa.lanes.types import U64, Type
from warploom.isa.lanes.values import Lanes
from warploom.isa.state.records import WARP_SIZE


class Rows:
    def __init__(self, address: Lanes, type: Type) -> None:
        self.address, self.type = address, type

    @staticmethod
    def reserve(count: int, type: Type) -> Rows:
        return Rows(stack_bytes(count * WARP_SIZE * type.size), type)

    @staticmethod
    def holding(values: Sequence[Lanes]) -> Rows:
        rows = Rows.reserve(len(values), values[0].type)
        rows.put(values)
        return rows

    def __add__(self, count: Lanes | int) -> Rows:
        rows = count if isinstance(count, int) else count.to(U64)
        return Rows(self.address + rows * (WARP_SIZE * self.type.size), self.type)

    def __getitem__(self, index: Lanes | int) -> Lanes:
        return load((self + index).address, self.type, WARP_SIZE)

    def __setitem__(self, index: Lanes | int, value: Lanes) -> None:
        store((self + index).address, value)

    def take(self, count: int) -> list[Lanes]:
        return [self[index] for index in range(count)]

    def put(self, values: Sequence[Lanes]) -> None:
        for index, value in enumerate(values):
            self[index] = value
