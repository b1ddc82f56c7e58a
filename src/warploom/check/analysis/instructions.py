"""What the checker asks about one instruction."""

from functools import cache

from warploom.check.records import Role, Scope
from warploom.engine.operations import Operation
from warploom.handlers.forms import leaves
from warploom.handlers.traits import Trait, Traits
from warploom.program.operands import Register, RegisterFile

Row = tuple[RegisterFile, int]
SHARED_SPACES = frozenset(("shared", "cluster", "generic"))
GLOBAL_SPACES = frozenset(("global", "generic"))
# The first row whose traits an instruction has gives its role.
_ROLES = (
    ({Trait.DEBUGGER_FENCE}, Role.NONE),
    ({Trait.FENCE, Trait.RELEASES}, Role.FENCE),
    ({Trait.FENCE, Trait.ACQUIRES}, Role.ACQUIRE),
    ({Trait.FENCE}, Role.FENCE),
    ({Trait.INVALIDATES_L1}, Role.ACQUIRE),
    ({Trait.BLOCK_BARRIER}, Role.BARRIER),
    ({Trait.CLUSTER_BARRIER}, Role.CLUSTER_BARRIER),
    ({Trait.WARP_SYNC}, Role.WARP_SYNC),
    ({Trait.ELIDED_WARP_SYNC}, Role.WARP_SYNC),
    ({Trait.WARPGROUP, Trait.MATRIX_PRODUCT}, Role.PRODUCT),
    ({Trait.WARPGROUP, Trait.WAITS}, Role.AWAIT_PRODUCTS),
    ({Trait.COMMITS_GROUP, Trait.WARPGROUP}, Role.NONE),
    ({Trait.COMMITS_GROUP, Trait.BULK}, Role.NONE),
    ({Trait.COMMITS_GROUP}, Role.COMMIT_COPIES),
)


def rows_in(registers: list[Register]) -> list[Row]:
    return [(each.file, (each.number or 0) + row) for each in registers for row in range(each.rows)]


def operand_registers(operation: Operation, index: int | None) -> list[Register]:
    shape = None if index is None else operation.form.shapes[index]
    positions = {leaf.slot for leaf in leaves(shape)} if shape else set()
    return [
        slot.content for slot in operation.slots if slot.position in positions and isinstance(slot.content, Register)
    ]


def only_loads(operation: Operation) -> bool:
    """A copy is a load that writes too."""
    return operation.form.definition.access == "load" and not operation.has(Trait.COPY)


def spaces(operation: Operation) -> set[str]:
    """Those that it accesses."""
    form = operation.form
    if form.definition.access is None and not operation.traits >= {Trait.FRAME, Trait.STORE}:
        return set()
    return {space for rule in form.definition.operands if (space := form.space(rule))}


def is_watched(operation: Operation) -> bool:
    return role_of(operation) is Role.PRODUCT or not spaces(operation).isdisjoint((*SHARED_SPACES, "global", "local"))


def scope_of(operation: Operation) -> Scope:
    if operation.has(Trait.BLOCK_SCOPE):
        return Scope.BLOCK
    return Scope.CLUSTER if operation.has(Trait.CLUSTER_SCOPE) else Scope.GPU


def role_of(operation: Operation) -> Role:
    return _role(operation.traits)


@cache
def _role(traits: Traits) -> Role:
    return next((role for needed, role in _ROLES if traits >= needed), Role.NONE)
