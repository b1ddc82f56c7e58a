"""Moves blocks of eight lines between memory and registers: `ldmatrix`, `stmatrix` and `movmatrix`."""

from collections.abc import Sequence

from warploom.errors import FaultKind
from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import lane_numbers
from warploom.isa.lanes.memory import load, store
from warploom.isa.lanes.types import U16, U32, U64, Type
from warploom.isa.lanes.values import Lanes, concatenate
from warploom.isa.semantics.families import Family
from warploom.isa.semantics.tensor.product import LINES
from warploom.isa.semantics.tensor.shapes import require_registers
from warploom.isa.state.misuse import MISUSE, Misuse
from warploom.isa.state.records import Event
from warploom.isa.state.watching import Notice
from warploom.isa.traits import Trait
from warploom.isa.warp.address import Address
from warploom.isa.warp.context import WarpContext

LINE_BYTES = 16


def transposed(block: Lanes, lines: int = LINES) -> Lanes:
    length = block.width // lines
    return block.pick([line * length + index for index in range(length) for line in range(lines)])


def load_lines(hosts: Sequence[Lanes], type: Type, length: int) -> Lanes:
    return concatenate([load(host, type, length) for host in hosts])


def store_lines(hosts: Sequence[Lanes], block: Lanes) -> None:
    length = block.width // len(hosts)
    for line, host in enumerate(hosts):
        store(host, block.pick(range(line * length, (line + 1) * length)))


@instruction("movmatrix.sync.aligned.m8n8.trans.b16 d:b32 <- a:b32", Trait.SHUFFLE, converged=True)
def transpose_halves(a: Lanes) -> Lanes:
    return transposed(a.as_type(U16)).as_type(U32)


def _line_hosts(warp: WarpContext, p: Address, count: str, use: Notice) -> list[list[Lanes]]:
    """For each block, the host addresses of its lines, which the first lanes name."""
    blocks = int(count[1:])
    naming = (1 << LINES * blocks) - 1
    missing = warp.lanes & naming != naming
    warp.leave_if(missing, Event.FAULT, FaultKind.ILLEGAL_INSTRUCTION, Misuse.MISSING_LANES.number, MISUSE)
    hosts = p.where(lane_numbers() < LINES * blocks).hosts(LINE_BYTES, use)
    return [[load(hosts + (block * LINES + line) * U64.size, U64) for line in range(LINES)] for block in range(blocks)]


_matrix_move = Family(Trait.MATRIX_ROWS, converged=True, size=LINE_BYTES, count="x1 x2 x4", space="shared shared::cta")


@_matrix_move("ldmatrix.sync.aligned.m8n8.count.trans?.space?.b16 d:b32[] <- [p]", access="load")
def load_blocks(warp: WarpContext, p: Address, count: str, trans: bool) -> list[Lanes]:
    blocks = [load_lines(hosts, U32, LINE_BYTES // U32.size) for hosts in _line_hosts(warp, p, count, Notice.READ)]
    return [transpose_halves(block) if trans else block for block in blocks]


@_matrix_move("stmatrix.sync.aligned.m8n8.count.trans?.space?.b16 <- [p], r:b32[]", access="store")
def store_blocks(warp: WarpContext, p: Address, r: list[Lanes], count: str, trans: bool) -> None:
    require_registers(r=(r, int(count[1:])))
    for hosts, block in zip(_line_hosts(warp, p, count, Notice.WRITE), r, strict=True):
        store_lines(hosts, transpose_halves(block) if trans else block)
