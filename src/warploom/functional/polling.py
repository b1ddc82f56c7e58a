"""Whether a kernel's blocks may wait for one another, which changes how they are best scheduled."""

from enum import Enum, auto

from warploom.engine.convergence import may_poll
from warploom.engine.loader import LinkedKernel
from warploom.handlers.traits import Trait

_LONGEST_SPIN = 16


class Polling(Enum):
    NEVER = auto()
    YIELDING = auto()
    STUBBORN = auto()  # machine code does not yield in a loop that the whole warp spins in


def polling_of(kernel: LinkedKernel) -> Polling:
    operations, found = kernel.operations, Polling.NEVER
    for pc, operation in enumerate(operations):
        if operation.has(Trait.YIELD):
            found = Polling.YIELDING
        elif (start := operation.branch_target) is not None and 0 <= pc - start < _LONGEST_SPIN:
            body = operations[start:pc]
            polls = any(may_poll([each.instruction for each in body]))
            if polls and not any(each.has(Trait.YIELD, Trait.STORE) for each in body):
                return Polling.STUBBORN
    return found
