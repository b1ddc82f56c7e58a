"""An SM's block slots, warp slots, registers and shared memory, which clusters of any grid take and give back."""

from warploom.native.functions import native
from warploom.native.intrinsics import count_bits, fill_bytes, lowest_bit
from warploom.native.records import Record
from warploom.timing.memory.cache import set_bytes
from warploom.timing.settings import GpuSettings
from warploom.timing.sm.state import SmResources, SmState


class ClusterNeeds(Record):
    """What a cluster of one grid takes from each of its SMs."""

    blocks: int  # more than one only on a GPU with fewer SMs than the cluster has blocks
    warps: int
    registers: int
    shared_bytes: int
    usable_sms: int  # it can go on the SMs that are numbered below this
    max_per_sm: int  # clusters
    least_carveout: int  # the smallest carve-out that it accepts on an SM in use
    carveout_bytes: int  # the carve-out that it gives an empty SM
    l1_sets: int  # the L1 that this leaves
    l1_ways: int


@native
def fits(gpu: GpuSettings, used: SmResources, needs: ClusterNeeds) -> bool:
    """An SM changes how much of its L1 is shared memory only while it is empty."""
    shared_bytes = used.shared_bytes + needs.shared_bytes
    return (
        used.blocks + needs.blocks <= gpu.sm.max_blocks
        and count_bits(used.warp_slots) + needs.warps <= gpu.sm.max_warps
        and used.registers + needs.registers <= gpu.sm.registers
        and (used.blocks == 0 or max(shared_bytes, needs.least_carveout) <= used.carveout_bytes)
    )


@native
def _set_carveout(sm: SmState, needs: ClusterNeeds) -> None:
    cache, sm.resources.carveout_bytes = sm.l1.cache, needs.carveout_bytes
    if cache.ways != needs.l1_ways:  # the sets change size, so the old tags would be misread
        fill_bytes(cache.storage, 0, cache.set_count * set_bytes(cache.ways))
    cache.set_count, cache.ways = needs.l1_sets, needs.l1_ways


@native
def allocate_resources(sm: SmState, needs: ClusterNeeds, block_slot: int) -> None:
    used, warp_slots = sm.resources, 0
    if used.blocks == 0:
        _set_carveout(sm, needs)
    for _ in range(needs.warps):
        warp_slots |= 1 << lowest_bit(~(used.warp_slots | warp_slots))
    sm.warp_slots_of[block_slot] = warp_slots
    used.warp_slots |= warp_slots
    used.block_slots |= 1 << block_slot
    used.blocks += needs.blocks
    used.registers += needs.registers
    used.shared_bytes += needs.shared_bytes


@native
def release_resources(sm: SmState, needs: ClusterNeeds, block_slot: int, free_from: int) -> None:
    used, sm.resources.free_from = sm.resources, free_from
    used.warp_slots &= ~sm.warp_slots_of[block_slot]
    used.started_warps &= used.warp_slots
    used.block_slots &= ~(1 << block_slot)
    used.blocks -= needs.blocks
    used.registers -= needs.registers
    used.shared_bytes -= needs.shared_bytes
