"""The records of a cluster that tracks taint."""

from enum import IntEnum
from typing import Annotated

from warploom.isa.state.records import WARP_SIZE, Grid
from warploom.native.records import Array, Record, Ref, i32, i64, u8, u32

TRIAL_WORDS = (1, 0, 0xFFFF_FFFF, 0x7F7F_FFFF, 0xFF7F_FFFF)  # an undefined word in each trial: extremes of many types
TRIALS = len(TRIAL_WORDS)


class Propagation(IntEnum):
    """What an instruction does with a tainted value."""

    COMPUTES = 0
    COPIES = 1
    LOADS = 2
    STORES = 3
    DECIDES = 4  # the value decides a lasting effect, such as a global store or an exit
    ESCAPES = 5  # the value cannot be tracked further, as at a branch around code with no lasting effect


class OperandRow(Record):
    """One row of a register, as an operand of one instruction."""

    number: i32  # of its `RegisterTaint`
    place: i32  # in bytes from the warp
    size: i32  # in bytes
    is_predicate: i32
    is_uniform: i32
    compared_with: i32  # in an equality test, the other operand's row, or minus its offset in the op


class TaintRule(Record):
    """How one instruction propagates taint. Its rows are its guard, address, other sources and results, in order."""

    handler: i64  # the instruction's handler in a checked run
    propagation: i64
    bare_handler: i64
    may_be_global: i64
    copies_structure: i64
    calls_host: i64  # the host may read the thread's stack
    first: i64
    first_address: i64
    first_source: i64
    first_result: i64
    end: i64


class RegisterTaint(Record):
    """The taint of one row of a warp's registers. Only tainted lanes have valid origins and values."""

    origins: Annotated[Array[i64], WARP_SIZE]
    values: Annotated[Array[u32], TRIALS * WARP_SIZE]


class ByteTaint(Record):
    """The taint of one byte of shared or local memory."""

    origin: i64
    values: Annotated[Array[u8], TRIALS + 1]  # the true one is last


class SavedRow(Record):
    """One row of the current instruction's operands, before and after its true execution."""

    before: Annotated[Array[u32], WARP_SIZE]
    after: Annotated[Array[u32], WARP_SIZE]
    differs: i64  # the lanes whose result differed in any trial


class TaintState(Record):
    """All the taint of one cluster."""

    first_tick: i64  # identifies the cluster
    grid: Ref[Grid]  # a copy in which `track_taint` replaces every handler
    rules: Array[TaintRule]
    rows: Array[OperandRow]
    row_count: i64  # for each warp
    tainted: Array[i64]  # the tainted lanes of each warp and row
    registers: Array[RegisterTaint]  # for each warp and row
    shared: Array[ByteTaint]  # for each block and byte
    local: Array[ByteTaint]  # for each warp, lane and byte
    local_origins: Array[i64]  # for each warp, an origin that it has stored in local memory, if any
    is_shared: i64  # whether shared memory has been tainted, so that every warp must track taint
    saved: Array[SavedRow]
    origins: Annotated[Array[i64], WARP_SIZE]  # of each lane's tainted input to the current instruction, or 0
