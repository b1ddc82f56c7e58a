"""The one routine behind `mma`, `wmma` and `wgmma`: it adds the product of A and several tiles of B to their sums."""

from collections.abc import Sequence

from warploom.isa.lanes.control import Variable, counted, routine
from warploom.isa.lanes.functions import count_bits, intrinsic
from warploom.isa.lanes.rows import Rows
from warploom.isa.lanes.types import F32, F64, S32, TYPES, U32, Type
from warploom.isa.lanes.values import Lanes, constant, split
from warploom.isa.semantics.arithmetic.floating import evaluate
from warploom.isa.semantics.arithmetic.logic import combined
from warploom.isa.semantics.tensor.fused import FusedSums
from warploom.isa.semantics.tensor.product import Product, Table, by_depth, terms


def add_integers(sums: Lanes, more: Lanes, mode: str | None) -> Lanes:
    return intrinsic("sadd.sat", sums.signed, more) if mode == "satfinite" else sums.signed + more


class ChainedSums:
    """Adds one term after another, as doubles need. Integers can too: their sums are small enough for an f32."""

    def __init__(self, product: Product, a: Rows, metadata: Rows) -> None:
        self.product, self.metadata = product, metadata
        self.type = {"f64": F64, "b1": U32}.get(product.a, F32)
        self.values = Table(product, self.type)
        for register in range(product.a_registers):
            for index, element in enumerate(split(a[register], self._stored(product.a))):
                self.values.set_a(register, index, element.to(self.type))

    @staticmethod
    def _stored(element: str) -> Type:
        return TYPES.get(element, U32)

    def _step(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        if self.type == F64:
            return evaluate("fma", [a, b, total], self.product.mode, ftz=False)
        if self.type == U32:
            return total + count_bits(combined(a, self.product.mode, b))
        return intrinsic("fmuladd", a, b, total)

    def add_tile(self, b: Rows, sums: Rows) -> None:
        product = self.product
        for register in range(product.b_registers):
            self.values.set_b(register, by_depth(b[register].as_type(self._stored(product.b))).to(self.type))
        addends = sums.take(product.sum_registers)
        zero = constant(0, self.type).spread()
        totals = [Variable(addend.as_type(F64) if self.type == F64 else zero) for addend in addends]
        for term in terms(product, self.metadata):
            for total, factors in zip(totals, term.factors(self.values), strict=True):
                total.value = self._step(total.value, *factors)
        for register, (addend, total) in enumerate(zip(addends, totals, strict=True)):
            sums[register] = (
                total.value if self.type == F64 else add_integers(addend, total.value.to(S32), product.mode)
            )


@routine
def _add_products(a: Lanes, metadata: Lanes, b: Lanes, sums: Lanes, tiles: Lanes, *, product: Product) -> None:
    word = product.word
    kind = FusedSums if product.sums in ("f16", "f32") else ChainedSums
    multiplier = kind(product, Rows(a, word), Rows(metadata, U32))
    for tile in counted(tiles):
        multiplier.add_tile(Rows(b, word) + tile * product.b_registers, Rows(sums, word) + tile * product.sum_registers)


def add_products(product: Product, a: Rows, b: Rows, sums: Rows, tiles: int, metadata: Sequence[Lanes] = ()) -> None:
    described = Rows.holding(metadata) if metadata else a
    _add_products(a.address, described.address, b.address, sums.address, constant(tiles, U32), product=product)


def multiply_add(
    product: Product, a: Sequence[Lanes], b: Sequence[Lanes], c: Sequence[Lanes], metadata: Sequence[Lanes] = ()
) -> list[Lanes]:
    """`add_products`, from registers to registers."""
    sums = Rows.holding([each.unsigned for each in c])
    add_products(product, Rows.holding(a), Rows.holding(b), sums, len(b) // product.b_registers, metadata)
    return sums.take(len(c))
