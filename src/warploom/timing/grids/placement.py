"""Works out what a launch needs of each SM, and how many of its clusters the GPU can hold."""

from typing import NamedTuple

from warploom.engine.launch import Launch
from warploom.errors import InputError
from warploom.gpus import Gpu
from warploom.gpus.occupancy import allotted_shared_bytes, blocks_per_sm, carveout_bytes, cluster_sms
from warploom.isa.state.records import WARP_SIZE, Grid
from warploom.support.sizes import round_up
from warploom.timing.grids.resources import ClusterNeeds
from warploom.timing.memory.cache import shape_for

_SPARE_SHARED_BYTES, _MOST_WITH_SPARE_BYTES = 34 << 10, 132 << 10


class GridPlacement(NamedTuple):
    """How a launch spreads over a GPU that it has to itself."""

    cluster_sms: int
    clusters: int
    sm_sets: int  # how many sets of `cluster_sms` SMs hold its clusters
    held: int  # clusters at once


def place_grid(gpu: Gpu, launch: Launch, grid: Grid, needs: ClusterNeeds) -> GridPlacement:
    """Also fills in `needs`."""
    shared_bytes = launch.kernel.shared_bytes + launch.dynamic_shared_bytes
    resident = blocks_per_sm(gpu, grid.threads_per_block, launch.registers, shared_bytes)
    sms = min(grid.blocks_per_cluster, gpu.sm.count)
    each, clusters = -(-grid.blocks_per_cluster // sms), grid.block_count // grid.blocks_per_cluster
    needs.usable_sms, most = cluster_sms(gpu, sms), resident // each
    if launch.cooperative and most:  # the driver admits a few more clusters than run at once in an ordinary launch
        needs.usable_sms = min(max(needs.usable_sms, -(-clusters // most) * sms), gpu.sm.count)
    sm_sets = min(needs.usable_sms // sms, clusters)
    if most == 0 or (launch.cooperative and sm_sets * most < clusters):
        raise InputError(f"{launch.kernel.name} needs more of an SM's warps, registers or shared memory than there are")
    allotted = allotted_shared_bytes(gpu, shared_bytes)
    needs.blocks, needs.warps, needs.max_per_sm = each, each * grid.warps_per_block, most
    needs.registers = needs.warps * round_up(launch.registers * WARP_SIZE, gpu.sm.register_granule)
    needs.shared_bytes, needed = each * allotted, resident * allotted
    # An H100's driver carves out about this much more than the grid needs, which other grids' blocks can use.
    with_spare = min(2 * needed, max(needed, min(needed + _SPARE_SHARED_BYTES, _MOST_WITH_SPARE_BYTES)))
    with_spare = min(with_spare if shared_bytes else 4 * needed, gpu.sm.max_blocks * allotted)
    needs.least_carveout = carveout_bytes(gpu, 0, needed)
    needs.carveout_bytes = carveout_bytes(gpu, launch.carveout_percent, with_spare)
    needs.l1_sets, needs.l1_ways = shape_for(gpu.l1.size_kib * 1024 - needs.carveout_bytes, gpu.l1.ways)
    return GridPlacement(sms, clusters, sm_sets, min(clusters, sm_sets * most))
