"""Block and cluster barriers. `engine.warps.barriers` keeps their counts."""

from warploom.isa.definitions import instruction
from warploom.isa.lanes.values import Lanes
from warploom.isa.state.records import BLOCK_BARRIERS, Event
from warploom.isa.traits import Trait
from warploom.isa.warp.context import WarpContext


@instruction("bar.cta?.action <- barrier:u32, threads:u32?", Trait.BLOCK_BARRIER, Trait.ALIGNED, action="sync arrive")
@instruction("barrier.cta?.action.aligned? <- barrier:u32, threads:u32?", Trait.BLOCK_BARRIER, action="sync arrive")
@instruction("bar.vote <- barrier:u32, threads:u32?, vote:pred", Trait.BLOCK_BARRIER, Trait.ALIGNED)
def block_barrier(
    warp: WarpContext, action: str | None, barrier: Lanes, threads: Lanes | None, vote: Lanes | None
) -> None:
    """`bar.red` is `bar.vote` and then `bar.result`, as it is in machine code."""
    event = Event.BARRIER_ARRIVE if action == "arrive" else Event.BARRIER_SYNC
    count = 0 if threads is None else warp.first(threads)
    warp.leave(event, warp.first(barrier) % BLOCK_BARRIERS, count, 0 if vote is None else warp.where(vote))


@instruction("bar.result.operation.type d <-", Trait.BARRIER_RESULT, operation="popc and or", type="u32 pred")
def barrier_result(warp: WarpContext, operation: str) -> Lanes:
    ayes: Lanes = warp.state.true_votes
    results: dict[str, Lanes] = {"popc": ayes, "and": ayes == warp.state.votes, "or": ayes != 0}
    return results[operation]


@instruction(
    "barrier.cluster.action.order?.aligned?",
    Trait.CLUSTER_BARRIER,
    action="arrive wait",
    order="release relaxed acquire",
)
def cluster_barrier(warp: WarpContext, action: str) -> None:
    warp.leave(Event.CLUSTER_ARRIVE if action == "arrive" else Event.CLUSTER_WAIT)
