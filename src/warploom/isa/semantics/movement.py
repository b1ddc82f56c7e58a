"""Moves between registers, and conversions between address spaces."""

from warploom.isa.definitions import instruction, space_named
from warploom.isa.lanes.types import U32, U64
from warploom.isa.lanes.values import Lanes
from warploom.isa.state.addresses import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOWS
from warploom.isa.traits import Trait
from warploom.isa.warp.context import WarpContext
from warploom.isa.warp.regions import bank_of, in_window, region_of

MOVABLE = "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64"
SPACES = "global shared shared::cta shared::cluster local const param param::entry"


@instruction("mov.type d <- a", Trait.MOVE, Trait.PASSES_BITS, type=f"pred {MOVABLE}")
@instruction("mov.vector.type d:type[] <- a:type[]", Trait.MOVE, Trait.PASSES_BITS, vector="v2 v4", type=MOVABLE)
def move(a: Lanes | list[Lanes]) -> Lanes | list[Lanes]:
    return a


def window_of(warp: WarpContext, space: str) -> Lanes | int:
    """The generic address of a space's address zero."""
    return WINDOWS[space] if space in WINDOWS else bank_of(warp.state, space).start


@instruction("cvta.to?.space.type d <- a", Trait.CONVERTS_ADDRESS, space=SPACES, type="u32 u64")
def convert_address(warp: WarpContext, a: Lanes, to: bool, space: str) -> Lanes:
    window = window_of(warp, space_named(space))
    if to:
        return a.to(U64) - window
    return (a if space == "global" else a.to(U32)).to(U64) + window


def is_global(address: Lanes) -> Lanes:
    return ~(in_window(address, SHARED_WINDOW) | in_window(address, LOCAL_WINDOW))


@instruction("isspacep.space p:pred <- a:u64", space=SPACES)
def is_in_space(warp: WarpContext, a: Lanes, space: str) -> Lanes:
    match name := space_named(space):
        case "global":
            return is_global(a)
        case "shared":
            rank: Lanes = warp.block.rank
            return in_window(a, SHARED_WINDOW) & (a.to(U32) >> RANK_SHIFT == rank)
        case "cluster" | "local":
            return in_window(a, WINDOWS[name])
    bank = region_of(warp.state, name, a)
    return a - bank.host < bank.size


@instruction("mapa.space?.type d <- a, rank:u32", space="shared::cluster", type="u32 u64")
def map_to_block(a: Lanes, rank: Lanes) -> Lanes:
    return a & ~(0xFF << RANK_SHIFT) | (rank << RANK_SHIFT).to(a.type)


@instruction("getctarank.space?.type d:u32 <- a", space="shared::cluster", type="u32 u64")
def rank_of_address(a: Lanes) -> Lanes:
    return a.to(U32) >> RANK_SHIFT
