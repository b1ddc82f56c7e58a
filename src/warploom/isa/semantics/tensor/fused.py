"""How the H100's tensor cores add floating-point products.

Products are exact, and are not normalised: a product's exponent is the sum of its factors'. All of them and the
accumulator are aligned to the largest exponent, cut toward zero to a fixed number of fraction bits, and added at once.
"""

from warploom.isa.lanes.control import Variable, when
from warploom.isa.lanes.function import builder
from warploom.isa.lanes.functions import ballot, clamp, intrinsic, maximum, minimum
from warploom.isa.lanes.rows import Rows
from warploom.isa.lanes.types import F16, F32, F64, S32, TYPES, U32, U64, Type
from warploom.isa.lanes.values import Lanes, constant, join, shaped, split, where
from warploom.isa.semantics.arithmetic.convert import TF32_UNIT, byte_float_to_half
from warploom.isa.semantics.arithmetic.formats import encoding, magnitude, with_hardware_nan
from warploom.isa.semantics.arithmetic.narrowing import narrowed
from warploom.isa.semantics.tensor.product import Product, Table, by_depth, terms

FRACTION_BITS = 25
BYTE_FLOAT_FRACTION_BITS = 13  # of the terms, and of an f32 result too
LEAST_ALIGNMENT = {"f32": -133, "f16": -21}  # by accumulator: nothing is aligned to a smaller exponent

# Stand-in exponents, far enough out that adding another one leaves them recognisable.
_OF_ZERO, _OF_NON_FINITE = -1 << 10, 1 << 12
_SINGLE, _DOUBLE = encoding(F32), encoding(F64)


def _single(element: Lanes) -> Lanes:
    if element.type.name == "tf32":
        return (element.unsigned & -TF32_UNIT).as_type(F32)
    return (byte_float_to_half(element) if element.type.bits == 8 else element).to(F32)


def _exponent(value: Lanes, source: Type) -> Lanes:
    """The exponent that an f32 `value` had in its `source` format, where subnormals share the least one."""
    field = (magnitude(value) >> _SINGLE.fraction_bits).signed
    least = 1 - encoding(F32 if source.bits == 32 else source).bias
    return where(value == 0, _OF_ZERO, where(field == 0xFF, _OF_NON_FINITE, maximum(field - _SINGLE.bias, least)))


def _power_of_two(exponent: Lanes) -> Lanes:
    """An f32. The exponent is at most 127, and -127 gives zero."""
    return (exponent + _SINGLE.bias << _SINGLE.fraction_bits).as_type(F32)


def _twice_significand(value: Lanes, exponent: Lanes) -> Lanes:
    """Twice, because the reciprocal of the largest power of two is not a normal f32."""
    return value * _power_of_two(1 - clamp(exponent, 1 - _SINGLE.bias, _SINGLE.bias))


def _truncated(value: Lanes) -> Lanes:
    """`to(S32)` without its costly saturation. A value out of range gives some integer."""
    convert = builder().fptosi(value.value, shaped(S32.llvm, value.width))
    return Lanes(convert, S32)


class FusedSums:
    """Holds A, ready to multiply tiles of B."""

    def __init__(self, product: Product, a: Rows, metadata: Rows) -> None:
        self.product, self.metadata = product, metadata
        self.values, self.exponents = Table(product, F32), Table(product, S32)
        # A product of these may not fit an f32, so their table holds significands.
        self.wide_range = product.a in ("bf16", "tf32")
        self.fraction_bits = BYTE_FLOAT_FRACTION_BITS if TYPES[product.a].bits == 8 else FRACTION_BITS
        for register in range(product.a_registers):
            for index, element in enumerate(split(a[register], TYPES[product.a])):
                for table, entry in self._entries(element):
                    table.set_a(register, index, entry)

    def _entries(self, element: Lanes) -> list[tuple[Table, Lanes]]:
        value = _single(element)
        exponent = _exponent(value, element.type)
        return [
            (self.values, _twice_significand(value, exponent) if self.wide_range else value),
            (self.exponents, exponent),
        ]

    def add_tile(self, b: Rows, sums: Rows) -> None:
        product, type = self.product, TYPES[self.product.sums]
        for register in range(product.b_registers):
            for table, entry in self._entries(by_depth(b[register].as_type(TYPES[product.b]))):
                table.set_b(register, entry)
        addends = [each.to(F32) for word in sums.take(product.sum_registers) for each in split(word, type)]
        exponents = [_exponent(addend, type) for addend in addends]
        alignments = self._alignments(exponents)
        results = [
            Variable(self._rounded(*parts))
            for parts in zip(self._aligned_totals(alignments), addends, exponents, alignments, strict=True)
        ]
        highest = alignments[0]
        for alignment in alignments[1:]:
            highest = maximum(highest, alignment)
        with when(ballot(highest > _OF_NON_FINITE // 2) != 0, likely=False):
            for result, alignment, total in zip(results, alignments, self._plain_totals(addends), strict=True):
                special = with_hardware_nan(total if type == F32 else narrowed(total, type))
                result.value = where(alignment > _OF_NON_FINITE // 2, special, result.value)
        per_word = 32 // type.bits
        for register in range(product.sum_registers):
            sums[register] = join([each.value for each in results[register * per_word :][:per_word]], U32)

    def _alignments(self, exponents: list[Lanes]) -> list[Lanes]:
        largest = [Variable(maximum(exponent, LEAST_ALIGNMENT[self.product.sums])) for exponent in exponents]
        for term in terms(self.product, self.metadata):
            for each, (a, b) in zip(largest, term.factors(self.exponents), strict=True):
                each.value = maximum(each.value, a + b)
        return [each.value for each in largest]

    def _aligned_totals(self, alignments: list[Lanes]) -> list[Lanes]:
        """The sums of the products, in units of the last bit kept. Sixteen of them just fit 32 bits."""
        shifts = [self.fraction_bits - alignment for alignment in alignments]
        scales = [_power_of_two(clamp(shift, -_SINGLE.bias, _SINGLE.bias)) for shift in shifts]
        totals = [Variable(constant(0, S32).spread()) for _ in alignments]
        for term in terms(self.product, self.metadata):
            if self.wide_range:
                pairs = zip(shifts, term.factors(self.exponents), strict=True)
                scales = [_power_of_two(maximum(a + b + (shift - 2), -_SINGLE.bias)) for shift, (a, b) in pairs]
            for total, scale, (a, b) in zip(totals, scales, term.factors(self.values), strict=True):
                total.value += _truncated(a * b * scale)
        return [total.value for total in totals]

    def _plain_totals(self, addends: list[Lanes]) -> list[Lanes]:
        """Right only where there is an infinity or a NaN, which follow IEEE 754."""
        totals = [Variable(addend) for addend in addends]
        for term in terms(self.product, self.metadata):
            for total, (a, b) in zip(totals, term.factors(self.values), strict=True):
                total.value += a * b
        return [total.value for total in totals]

    def _rounded(self, products: Lanes, addend: Lanes, exponent: Lanes, alignment: Lanes) -> Lanes:
        """An f32 is cut toward zero but overflows to infinity, an f16 is rounded to nearest. No zero is negative."""
        shift = maximum(exponent - alignment + (self.fraction_bits - 1), -_SINGLE.bias)
        aligned = _truncated(_twice_significand(addend, exponent) * _power_of_two(shift))
        last_bit = minimum(alignment, 2 * _SINGLE.bias) + (_DOUBLE.bias - self.fraction_bits)
        total = (products.to(F64) + aligned.to(F64)) * (last_bit.to(U64) << _DOUBLE.fraction_bits).as_type(F64)
        if self.product.sums == "f16":
            result = narrowed(total, F16)
            return where(magnitude(result) == 0, 0, result)
        if self.wide_range:
            least = 2.0 ** (1 - _SINGLE.bias - _SINGLE.fraction_bits)
            total = intrinsic("trunc", total * (1 / least)) * least + 0.0
        dropped = _DOUBLE.fraction_bits - min(self.fraction_bits, _SINGLE.fraction_bits)
        return (total.unsigned & -1 << dropped).as_type(F64).to(F32)
