"""The barriers of a block, which count warps, and the barrier of a cluster, which counts threads."""

from warploom.engine.warps.blocks import notify_watcher, warp_of
from warploom.isa.state.records import ALL_LANES, BLOCK_BARRIERS, WARP_SIZE, Outcome, Warp
from warploom.isa.state.watching import Notice
from warploom.native.functions import native
from warploom.native.intrinsics import count_bits, lowest_bit


@native
def arrive(warp: Warp, number: int, waits: bool) -> Outcome:
    """All of a warp's lanes have reached a block barrier."""
    block = warp.block
    barrier = block.barriers[number]
    notify_watcher(warp, Notice.ARRIVED, number)
    barrier.arrived_warps += 1
    barrier.expected_warps = (warp.barrier_threads + WARP_SIZE - 1) // WARP_SIZE
    barrier.true_votes += count_bits(warp.barrier_votes)
    barrier.votes += count_bits(warp.live)
    warp.barrier_votes = 0
    if waits:
        barrier.waiting |= 1 << warp.index
        block.blocked |= 1 << warp.index
    _open_if_full(warp, number)
    return Outcome.BLOCKED if block.blocked >> warp.index & 1 else Outcome.RUNNING


@native
def _open_if_full(warp: Warp, number: int) -> None:
    block = warp.block
    barrier = block.barriers[number]
    if barrier.arrived_warps < (barrier.expected_warps or count_bits(block.live)):
        return
    notify_watcher(warp, Notice.OPENED, number)
    block.blocked &= ~barrier.waiting
    while barrier.waiting:
        waiter = warp_of(warp.grid, block, lowest_bit(barrier.waiting))
        waiter.true_votes = barrier.true_votes
        waiter.votes = barrier.votes
        barrier.waiting &= barrier.waiting - 1
    barrier.arrived_warps = 0
    barrier.true_votes = 0
    barrier.votes = 0


@native
def retire(warp: Warp) -> None:
    """A warp that has exited holds up no barrier."""
    block = warp.block
    block.live &= ~(1 << warp.index)
    if block.blocked:
        for number in range(BLOCK_BARRIERS):
            if block.barriers[number].arrived_warps:
                _open_if_full(warp, number)


@native
def _ahead_of_cluster(warp: Warp, lanes: int) -> int:
    """Those of `lanes` that have arrived at the cluster's barrier in its current phase."""
    return (warp.cluster_phase ^ warp.block.cluster.phase) & lanes


@native
def arrive_in_cluster(warp: Warp, lanes: int) -> None:
    warp.cluster_phase ^= lanes
    warp.block.cluster.arrived_threads += count_bits(lanes)


@native
def leave_cluster(warp: Warp, lanes: int) -> None:
    cluster = warp.block.cluster
    cluster.arrived_threads -= count_bits(_ahead_of_cluster(warp, lanes))
    cluster.live_threads -= count_bits(lanes)


@native
def cluster_has_arrived(warp: Warp, lanes: int) -> bool:
    cluster = warp.block.cluster
    if cluster.arrived_threads >= cluster.live_threads:
        cluster.arrived_threads = 0
        cluster.phase ^= ALL_LANES
    return _ahead_of_cluster(warp, lanes) == 0
