"""Arrivals at an mbarrier that differ from PTX's."""

from warploom.isa.lanes.types import U32, U64
from warploom.isa.lanes.values import Lanes, constant, join, split, where
from warploom.isa.semantics import mbarrier
from warploom.isa.warp.address import Address

_SM_80_PHASE = 1 << 31
_SM_80_EXPECTED_BIAS = 1 << 30


@mbarrier.mbarrier_access(
    "mbarrier.action.tmask.space.b64 state:b64 <- [a], count:u32", action="arrive arrive_drop", space="shared"
)
def arrive_and_list_lanes(action: str, a: Address, count: Lanes) -> Lanes:
    """The low word lists the lanes whose arrivals the state has yet to count. Here it has counted all earlier ones."""
    return mbarrier.arrive(action, False, a, count) >> 32 << 32


@mbarrier.mbarrier_access("mbarrier.arrive.sm_80.space.b64 state:b64 <- [a]", space="shared")
def arrive_on_ampere(a: Address) -> Lanes:
    """The low word is a bias less the expected count. The high one counts up, and carries into the phase."""

    def arrived(word: Lanes, one: Lanes) -> Lanes:
        expected, pending = split(word, U32)
        pending += one
        refill = expected + _SM_80_EXPECTED_BIAS & ~_SM_80_PHASE
        return join([expected, where(pending & ~_SM_80_PHASE == 0, pending | refill, pending)])

    return a.update(U64, arrived, [constant(1, U32).spread()])[0]
