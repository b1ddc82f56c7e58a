"""Fuses products into the sums that use them, as ptxas does when neither names a rounding mode.

nvcc leaves such pairs in PTX, for `a * b - c` and most half arithmetic, so running them as written would round twice
where a GPU rounds once. A product is fused only if every use of it is a sum.
"""

from collections.abc import Iterator

from warploom.compiler.lowering.products import FloatProduct, Sum, Term, names_read, sums_of_products
from warploom.isa.program.operands import Operand, Register
from warploom.isa.program.rewriting import Code, Rewriter, minus, names_written
from warploom.isa.rewrites import float_rules


def _goes_first(term: Term) -> bool:
    product = term.product
    return product.fusable and product.sums == 1 and float_rules.float_type(product.instruction).count == 1


def _choose(sums: list[Sum]) -> Iterator[tuple[int, int, Term]]:
    """Each sum fuses its least used product. Its other product is then rounded, so no later sum may fuse that."""
    for each in sorted(sums, key=lambda each: not any(map(_goes_first, each.terms.values()))):
        if open_terms := [(term.product.sums, at) for at, term in each.terms.items() if term.product.fusable]:
            _, chosen = min(open_terms)
            for at, term in each.terms.items():
                term.product.fusable &= at == chosen
            yield each.index, chosen, each.terms[chosen]


def _factors_survive(code: Code, product: FloatProduct, last_sum: int) -> bool:
    factors, between = set(names_read(product.instruction)), range(product.index, last_sum)
    return last_sum in product.stretch and all(
        factors.isdisjoint(names_written(code.instructions[at])) for at in between
    )


def _factors(rewriter: Rewriter, product: FloatProduct, they_survive: bool) -> tuple[Operand, ...]:
    """Keeps the two factors of the product at hand until its last sum."""
    instruction = product.instruction
    type = float_rules.float_type(instruction)
    copies = tuple(Register(f"$factor{product.index}.{side}", type.bits) for side in range(2))
    if float_rules.is_division(instruction):
        float_rules.add_factors_of_division(rewriter, copies)
    elif they_survive:
        return instruction.operands[1:]
    else:
        for copy, factor in zip(copies, instruction.operands[1:], strict=True):
            rewriter.add(f"mov.{type if type.is_native_float else f'b{copy.bits}'}", copy, factor)
    return copies


def contract(code: Code) -> Code:
    """Each product stays where it was, so the instructions that a kernel counts do not change."""
    if not any(map(float_rules.is_fusable_product, code.instructions)):
        return code
    fused = {index: (position, term) for index, position, term in _choose(sums_of_products(code))}
    last_sums = {term.product.index: (term.product, index) for index, (_, term) in sorted(fused.items())}
    rewriter, factors = Rewriter(code), {}
    for index, _ in rewriter:
        if index in last_sums:
            product, last_sum = last_sums[index]
            factors[index] = _factors(rewriter, product, _factors_survive(code, product, last_sum))
        if index in fused:
            position, term = fused[index]
            a, b = factors[term.product.index]
            float_rules.fuse(rewriter, position, minus(a, term.negated), b)
        else:
            rewriter.keep()
    return rewriter.code
