"""Finds the sums that use each unrounded product of a PTX function, and whether anything else needs the product."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from warploom.compiler.analysis.flow_graph import FlowGraph
from warploom.isa.classify import traits_of
from warploom.isa.program.instruction import Instruction
from warploom.isa.program.operands import Register, Vector
from warploom.isa.program.rewriting import Code, names_in, names_written
from warploom.isa.rewrites import float_rules
from warploom.isa.traits import Trait


@dataclass(eq=False)
class FloatProduct:
    index: int
    instruction: Instruction
    stretch: range  # the straight-line code that it is in
    has_constant_factor: bool  # if so, ptxas fuses it in later stretches too, as that costs no register
    sums: int = 0
    fusable: bool = True


class Term(NamedTuple):
    product: FloatProduct
    negated: bool


@dataclass
class Sum:
    index: int
    terms: dict[int, Term]  # by operand position


def names_read(instruction: Instruction) -> list[str]:
    """A guarded instruction may keep what its result held."""
    keeps_first = instruction.guard is not None or not names_written(instruction)
    return list(names_in(Vector(instruction.operands if keeps_first else instruction.operands[1:])))


def _passes_on(instruction: Instruction, product: FloatProduct) -> bool:
    if instruction.guard or not isinstance(instruction.operands[0], Register):
        return False
    return Trait.MOVE in traits_of(instruction) or float_rules.negates(instruction, product.instruction)


def _stretches(code: Code) -> Iterator[range]:
    """The runs of instructions that are straight in the machine code too."""
    for start, end, _ in FlowGraph.of_function(code).blocks:
        for index in range(start, end):
            instruction = code.instructions[index]
            if index + 1 == end or Trait.CALL in traits_of(instruction) or float_rules.has_slow_path(instruction):
                yield range(start, index + 1)
                start = index + 1


class _Tracker:
    """Follows each product through moves and negations."""

    def __init__(self, code: Code) -> None:
        self.instructions, self.stretches = code.instructions, list(_stretches(code))
        self.writes = Counter(name for each in code.instructions for name in names_written(each))
        self.constants: set[str] = set()
        self.first_outside_reads: dict[str, int] = {}  # where a stretch reads what it has not written
        for stretch in self.stretches:
            written: set[str] = set()
            for index in stretch:
                for name in set(names_read(self.instructions[index])) - written:
                    self.first_outside_reads.setdefault(name, index)
                written.update(names_written(self.instructions[index]))
        self.held: dict[str, Term] = {}  # by register, for the stretch at hand
        self.inherited: dict[str, Term] = {}  # by register, from earlier stretches
        self.sums: list[Sum] = []

    def term_in(self, name: str) -> Term | None:
        return self.held.get(name) or self.inherited.get(name)

    def visit(self, index: int, stretch: range) -> None:
        instruction = self.instructions[index]
        sources = list(enumerate(instruction.operands[1:], 1))
        terms = {at: term for at, each in sources if isinstance(each, Register) and (term := self.term_in(each.name))}
        other_uses, result = names_read(instruction), None
        constant = [self.constants.issuperset(names_in(each)) for _, each in sources]
        if terms and float_rules.is_fusable_sum(instruction):
            for at in self.add_sum(index, terms):
                other_uses.remove(*names_in(instruction.operands[at]))
        elif 1 in terms and _passes_on(instruction, terms[1].product):
            product, negated = terms[1]
            other_uses, result = [], Term(product, negated != float_rules.negates(instruction, product.instruction))
        elif float_rules.is_fusable_product(instruction) and isinstance(instruction.operands[0], Register):
            result = Term(FloatProduct(index, instruction, stretch, has_constant_factor=any(constant)), negated=False)
        for term in filter(None, map(self.term_in, other_uses)):
            term.product.fusable = False
        for name in names_written(instruction):
            self.held.pop(name, None)
            if result:
                self.held[name] = result
            elif Trait.MOVE in traits_of(instruction) and all(constant) and self.writes[name] == 1:
                self.constants.add(name)

    def add_sum(self, index: int, terms: dict[int, Term]) -> list[int]:
        """Gives the positions of the operands whose products the sum could fuse."""
        wanted = float_rules.precision(self.instructions[index])
        terms = {at: term for at, term in terms.items() if float_rules.precision(term.product.instruction) == wanted}
        products = {term.product for term in terms.values()}
        if len(products) < len(terms):
            return []
        self.sums.append(Sum(index, terms))
        for product in products:
            product.sums += 1
        return list(terms)

    def leave(self, stretch: range) -> None:
        for name, term in self.held.items():
            if (first_read := self.first_outside_reads.get(name)) is not None:
                product = term.product
                is_only_source = self.writes[name] == 1 and product.stretch == stretch and first_read >= stretch.stop
                if product.has_constant_factor and is_only_source:
                    self.inherited[name] = term
                else:
                    product.fusable = False
        self.held.clear()


def sums_of_products(code: Code) -> list[Sum]:
    tracker = _Tracker(code)
    for stretch in tracker.stretches:
        for index in stretch:
            tracker.visit(index, stretch)
        tracker.leave(stretch)
    return tracker.sums
