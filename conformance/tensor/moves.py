"""`ldmatrix`, `stmatrix` and `movmatrix`."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from conformance.tensor.case import Case, Registers, random_bytes, suite_of
from conformance.values import Dice

ROWS = 64


def move(opcode: str, count: int, transposed: str, space: str) -> Case:
    name, stores = f"{opcode}.sync.aligned.m8n8.x{count}{transposed}{space}.b16", opcode == "stmatrix"
    group = Registers("r", count)

    def draw(trial: int) -> bytes:
        rows = np.argsort(Dice(f"rows {trial}", ROWS).words())[:32]
        return (16 * rows).astype("<u4").tobytes() + random_bytes(name, 128 * count * stores + 16 * ROWS)

    address = "cvt.u64.u32 %at, %row0; add.u64 %at, %at, %tile;" + ("" if space else " cvta.shared.u64 %at, %at;")
    return Case(
        name=name,
        statements=f"{address} {name} {f'[%at], {group}' if stores else f'{group}, [%at]'};",
        draw=draw,
        given=(Registers("row", 1), *[group] * stores),
        results=() if stores else (group,),
        trials=2,
        shared_bytes=16 * ROWS,
        writes="shared" * stores,
    )


def cases() -> Iterator[Case]:
    for arguments in product(("ldmatrix", "stmatrix"), (1, 2, 4), ("", ".trans"), ("", ".shared", ".shared::cta")):
        yield move(*arguments)
    name = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield Case(name, f"{name} %d0, %a0;", lambda _: random_bytes(name, 128), (Registers("a", 1),), (Registers("d", 1),))


SUITE = suite_of(cases)
