"""Works out how each instruction of a kernel propagates taint."""

import numpy as np

from warploom.check.analysis.instructions import (
    GLOBAL_SPACES,
    RegisterRow,
    only_loads,
    operand_registers,
    rows_in,
    spaces,
)
from warploom.check.analysis.patterns import AccessPatterns
from warploom.check.undefined.records import OperandRow, Propagation, TaintRule
from warploom.compiler.analysis.kernel_flow import KernelFlow
from warploom.compiler.codegen.handler import handler_address
from warploom.compiler.linking.loader import LinkedKernel
from warploom.compiler.operations import Operation
from warploom.isa.program.operands import Register, RegisterFile, physical_register
from warploom.isa.state.records import ROW_BYTES, Op
from warploom.isa.traits import ENDINGS, Trait
from warploom.native.records import Array, dtype_of, layout, shape_of

_SLOTS_OFFSET = layout(Op).fields["slots"].offset
_PURE_WITH_WARP = Trait.MEMBER_MASK, Trait.SHUFFLE, Trait.MATRIX_PRODUCT, Trait.CONVERTS_ADDRESS


def _has_lasting_effect(operation: Operation) -> bool:
    stores = "global" in spaces(operation) and not only_loads(operation)
    return stores or operation.has(*ENDINGS)


def _propagation(pc: int, operation: Operation, flow: KernelFlow) -> Propagation:
    has = operation.has
    if has(Trait.BRANCH, Trait.JUMP):
        return Propagation.DECIDES if any(map(_has_lasting_effect, flow.decided_by(pc))) else Propagation.ESCAPES
    if has(Trait.LOAD) or (has(Trait.MATRIX_ROWS) and only_loads(operation)):
        return Propagation.LOADS
    if has(Trait.STORE, Trait.MATRIX_ROWS) and not has(Trait.ASYNC):
        return Propagation.STORES
    if operation.access or _has_lasting_effect(operation):
        return Propagation.DECIDES
    # A trial must leave nothing behind but its results.
    is_pure = operation.is_register_only or (has(*_PURE_WITH_WARP) and not has(Trait.WARPGROUP))
    if not (is_pure and operation.writes) or has(Trait.SETS_CARRY):
        return Propagation.ESCAPES
    return Propagation.COPIES if has(Trait.PASSES_BITS) else Propagation.COMPUTES


def _comparisons(operation: Operation, rows: list[RegisterRow], first: int) -> dict[int, int]:
    """`OperandRow.compared_with` for the sources of a test for equality, whose rows start at `first`."""
    compared = [slot for slot in operation.slots if slot.read and not slot.written][:2]
    if not operation.has(Trait.EQUALITY) or len(compared) < 2:
        return {}
    sides = [
        [rows.index(row, first) for row in rows_in([slot.content])]
        if isinstance(slot.content, Register)
        else [-_SLOTS_OFFSET - 4 * slot.position - at for at in range(0, slot.size, 4)]
        for slot in compared
    ]
    return dict(zip(*sides, strict=False)) | dict(zip(*sides[::-1], strict=False))


class KernelRules:
    def __init__(self, kernel: LinkedKernel) -> None:
        rules, rows, comparisons = [], list[RegisterRow](), dict[int, int]()
        patterns = AccessPatterns(kernel.operations)
        for pc, operation in enumerate(kernel.operations):
            propagation, guard = _propagation(pc, operation, kernel.flow), [operation.guard] if operation.guard else []
            address, sources = operand_registers(operation, operation.form.main_address()), list(operation.reads)
            for register in (*guard, *address):
                sources.remove(register)
            bounds = [len(rows)]
            for part in (guard, address, sources, operation.writes):
                rows += rows_in(part)
                bounds.append(len(rows))
            comparisons |= _comparisons(operation, rows, bounds[2])
            bare_handler = handler_address(operation.form) if propagation <= Propagation.STORES else 0
            calls_host = operation.form.definition.access == "service"
            copies_structure = propagation is Propagation.STORES and patterns.copies_a_structure(pc)
            may_be_global = bool(spaces(operation) & GLOBAL_SPACES)
            rules.append((0, propagation, bare_handler, may_be_global, copies_structure, calls_host, *bounds))
        self.rules = np.array(rules, dtype_of(shape_of(TaintRule)))
        self.most_rows = int((self.rules["end"] - self.rules["first"]).max())
        numbers: dict[RegisterRow, int] = {}
        described = []
        for index, (file, number) in enumerate(rows):
            own = numbers.setdefault((file, number), len(numbers))
            place = kernel.registers.place(physical_register(file, number))
            size = ROW_BYTES if file is RegisterFile.DATA else 4
            is_uniform = file not in (RegisterFile.DATA, RegisterFile.PREDICATE)
            described.append((own, place, size, file.row_bits == 1, is_uniform, comparisons.get(index, 0)))
        self.rows = Array.holding(OperandRow, np.array(described, dtype_of(shape_of(OperandRow))))
        self.row_count = len(numbers)
