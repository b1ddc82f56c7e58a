"""Orders the operands of f64 sums and products as ptxas does: the older value first, and a constant last.

Nothing but the result of two different NaNs depends on it, such as whether printf shows `nan` or `-nan`.
"""

from math import inf

from warploom.isa.program.operands import Operand
from warploom.isa.program.rewriting import Code, names_in, names_written
from warploom.isa.rewrites import float_rules


def order_operands(code: Code) -> Code:
    if not any(map(float_rules.is_commutable_double, code.instructions)):
        return code
    births: dict[str, float] = {}

    def birth(operand: Operand) -> float:
        return max((births.get(name, -1) for name in names_in(operand)), default=inf)

    instructions = []
    for index, instruction in enumerate(code.instructions):
        sources = instruction.operands[1:]
        out_of_order = float_rules.is_commutable_double(instruction) and birth(sources[0]) > birth(sources[1])
        instructions.append(float_rules.commuted(instruction) if out_of_order else instruction)
        passes_on = float_rules.folds_into_operand(instruction)
        births.update(dict.fromkeys(names_written(instruction), birth(sources[0]) if passes_on else index))
    return Code(instructions, code.labels)
