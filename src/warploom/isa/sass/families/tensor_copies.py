"""Tensor copies. Their operands lie in a run of uniform registers, and the warp makes one copy."""

from warploom.isa.program.operands import Address, Modified, Operand, Vector
from warploom.isa.sass.decoding import Decoding, Lifted, lifts
from warploom.isa.sass.families.addresses import address
from warploom.isa.sass.families.asynchronous import COMPLETES_BYTES
from warploom.isa.sass.operands import read_marked

_RANKS = {f"{rank}D": rank for rank in range(1, 6)}


def places(op: Decoding, count: int) -> tuple[int, list[Address], Address]:
    """The rank, the `count` shared addresses that the run starts with, and the map with the coordinates after them."""
    rank, first = op.choice(_RANKS), read_marked(op.text().strip("[]"))
    coordinates = Vector(tuple(first.read(32, count + axis) for axis in range(rank)))
    tensor_map = address(op, 64)
    if op.operands and op.operands[-1].startswith("desc["):  # a cache policy
        op.operands.pop()
    shared = [Address((first.read(32, row),)) for row in range(count)]
    return rank, shared, Address(tensor_map.terms, tensor_map.offset, (coordinates,))


@lifts("UTMALDG")
def load_box(op: Decoding) -> Lifted:
    """The last register holds the im2col offsets, and above them the blocks of a multicast."""
    rank, (tile, barrier), tensor = places(op, 2)
    mode, multicast = op.flag("IM2COL"), op.flag("MULTICAST", "multicast::cluster")
    operands: list[Operand] = [tile, tensor, barrier]
    if mode or multicast:
        packed = op.register().read()
        operands += [Vector((Modified(packed, "h0"),))] if mode else []
        operands += [Modified(packed, "h1")] if multicast else []
    return f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.{mode}.{COMPLETES_BYTES}.{multicast}.once", *operands


@lifts("UTMASTG", "UTMAREDG")
def store_box(op: Decoding) -> Lifted:
    rank, (tile,), tensor = places(op, 1)
    name = f"async.bulk.tensor.{rank}d.global.shared::cta.{op.flag('IM2COL', 'im2col_no_offs')}.bulk_group"
    if op.opcode == "UTMAREDG":
        name = f"reduce.{name}.{op.word('ADD', 'MIN', 'MAX', 'INC', 'DEC', 'AND', 'OR', 'XOR')}"
    return f"cp.{name}.once", tensor, tile
