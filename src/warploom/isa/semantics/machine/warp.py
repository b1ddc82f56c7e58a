"""Decisions that a whole warp takes."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.control import when
from warploom.isa.lanes.values import Lanes
from warploom.isa.state.records import Event, WarpSync
from warploom.isa.traits import Trait
from warploom.isa.warp.context import WarpContext


@instruction("bra.any <- target:label, condition:pred", Trait.BRANCH)
def branch_if_any(warp: WarpContext, target: Lanes, condition: Lanes) -> None:
    warp.leave_if(warp.where(condition) != 0, Event.BRANCH, target.lane(0), 0)


def _all_members_present(warp: WarpContext, members: Lanes) -> Lanes:
    mask = warp.first(members).unsigned
    absent: Lanes = mask & warp.state.live & ~warp.lanes
    return (warp.where(members.unsigned != mask) == 0) & (absent == 0)


@instruction("bar.warp.sync.exclusive <- members:b32", Trait.WARP_SYNC)
def synchronise_team(warp: WarpContext, members: Lanes) -> None:
    """Lanes with different masks go on apart, so the vote or reduction that follows needs no mask."""
    with when(~_all_members_present(warp, members) & (warp.state.meeting == 0), likely=False):
        warp.wait_under(members, Event.SYNC_WARP, WarpSync.EXCLUSIVE)


@instruction("bar.warp.sync.collective <- members:b32, end:label", Trait.WARP_SYNC, Trait.STARTS_COLLECTIVE)
def start_collective(warp: WarpContext, members: Lanes, end: Lanes) -> None:
    """Lanes may meet from different sections. One section runs for all, and the others skip to their `end`."""
    goes_on = _all_members_present(warp, members) & (warp.state.section_done & warp.lanes == 0)
    with when(~goes_on & (warp.state.meeting == 0)):
        warp.wait_under(members, Event.SYNC_WARP, WarpSync.COLLECTIVE, end.lane(0))


@instruction("endcollective", Trait.ENDS_COLLECTIVE)
def end_collective(warp: WarpContext) -> None:
    warp.leave_if(
        warp.state.section_joiners | warp.state.section_retries | warp.state.section_done != 0, Event.END_COLLECTIVE
    )


@instruction("r2ur.type d, differs:pred <- a, differed:pred", type="b32")
def take_first_lane(warp: WarpContext, a: Lanes, differed: Lanes) -> tuple[Lanes, Lanes]:
    first = warp.first(a)
    return first, differed | (a != first)


@instruction("vote.ballot.mode.type d, verdict:pred <- a:pred", mode="all any uni", type="b32")
def ballot_and_vote(warp: WarpContext, a: Lanes, mode: str) -> tuple[Lanes, Lanes]:
    ayes = warp.where(a)
    unanimous = ayes == warp.lanes
    return ayes, {"all": unanimous, "any": ayes != 0, "uni": unanimous | (ayes == 0)}[mode]


@instruction("bmov.clear.type d, cleared <- barrier", type="b32")
def take_convergence_barrier(barrier: Lanes) -> tuple[Lanes, int]:
    return barrier, 0


@instruction("depbar <- scoreboard:u32, allowed:u32, drained:u32", Trait.AWAITS_SCOREBOARD)
def wait_for_scoreboards() -> None:
    """Only takes time: until a scoreboard counts no more than `allowed`, and those in the mask `drained` none."""
