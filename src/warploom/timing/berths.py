"""Works out what a launch needs of the GPU, and sets up its `Tenant` in host memory that is used again and again."""

import ctypes
from typing import NamedTuple
from weakref import WeakKeyDictionary

from warploom.engine.blocks import WARP_RECORD_BYTES
from warploom.engine.launch import Launch
from warploom.errors import InputError
from warploom.gpus import Gpu
from warploom.gpus.occupancy import allotted_shared_bytes, blocks_per_sm, cluster_sms
from warploom.native.intrinsics import address_of, view
from warploom.native.records import CACHE_LINE_BYTES, Array, size_of
from warploom.sizes import round_up
from warploom.state.records import ROW_BYTES, WARP_SIZE, Grid
from warploom.timing.cache import shape_for
from warploom.timing.decoding import Decoded
from warploom.timing.fetch import BACKED_WORDS, Entry
from warploom.timing.ops import OpCounts
from warploom.timing.pools import Pools, Table, row_stride
from warploom.timing.sm import BARRIER_TAGS, SLOT_RECORD_BYTES, Core, Lease, Resident
from warploom.timing.tenants import Demand, Tenant
from warploom.timing.traffic import Traffic

_Residents = Array[Resident]
_BERTHS_KEPT, _CLUSTERS_KEPT = 2, 8
_SPARE_SHARED_BYTES, _MOST_WITH_SPARE_BYTES = 34 << 10, 132 << 10


class Placement(NamedTuple):
    """How a launch spreads over a GPU that it has to itself."""

    cluster_sms: int
    clusters: int
    sites: int  # sets of SMs that hold its clusters
    held: int  # clusters at once


def _carveout_kib(gpu: Gpu, needed_bytes: int) -> int:
    return min([gpu.sm.shared_kib, *(kib for kib in gpu.l1.carveouts_kib if needed_bytes <= kib * 1024)])


def _place(gpu: Gpu, launch: Launch, grid: Grid, demand: Demand) -> Placement:
    shared_bytes = launch.kernel.shared_bytes + launch.dynamic_shared_bytes
    resident = blocks_per_sm(gpu, grid.threads_per_block, launch.registers, shared_bytes)
    sms = min(grid.blocks_per_cluster, gpu.sm.count)
    each, clusters = -(-grid.blocks_per_cluster // sms), grid.block_count // grid.blocks_per_cluster
    demand.usable_sms, most = cluster_sms(gpu, sms), resident // each
    if launch.cooperative and most:  # the driver admits a few more clusters than run at once in an ordinary launch
        demand.usable_sms = min(max(demand.usable_sms, -(-clusters // most) * sms), gpu.sm.count)
    sites = min(demand.usable_sms // sms, clusters)
    if most == 0 or (launch.cooperative and sites * most < clusters):
        raise InputError(f"{launch.kernel.name} needs more of an SM's warps, registers or shared memory than there are")
    allotted = allotted_shared_bytes(gpu, shared_bytes)
    demand.blocks, demand.warps, demand.most = each, each * grid.warps_per_block, most
    demand.registers = demand.warps * round_up(launch.registers * WARP_SIZE, gpu.sm.register_granule)
    demand.shared_bytes, needed = each * allotted, resident * allotted
    # An H100's driver leaves about this much room for other grids' blocks.
    roomy = min(2 * needed, max(needed, min(needed + _SPARE_SHARED_BYTES, _MOST_WITH_SPARE_BYTES)))
    roomy = min(roomy if shared_bytes else 4 * needed, gpu.sm.max_blocks * allotted)
    wanted = max(roomy, gpu.sm.shared_kib * 1024 * launch.carveout_percent // 100)
    demand.least_carveout, demand.carveout_bytes = _carveout_kib(gpu, needed) * 1024, _carveout_kib(gpu, wanted) * 1024
    demand.l1_sets, demand.l1_ways = shape_for(gpu.l1.size_kib * 1024 - demand.carveout_bytes, gpu.l1.ways)
    return Placement(sms, clusters, sites, min(clusters, sites * most))


class _Shape(NamedTuple):
    """What the launches that have one `Grid` record share."""

    demands: tuple[int, int]  # what else a placement depends on
    placement: Placement
    tenant: bytes


class Berth:
    """The host memory behind one `Tenant`. It serves one launch at a time."""

    def __init__(self, gpu: Gpu, core: Core, number: int, most_threads: int) -> None:
        self._gpu, self._base, self._most_threads, self._pools = gpu, core, most_threads, Pools()
        self.tenant = Tenant.new(number=number, accounts=Array.new(Traffic, gpu.l2.slices))
        self._leases, self._accounts = Array.new(Lease, gpu.sm.count), address_of(self.tenant.accounts)
        self._set_up_leases(self._leases.numpy(gpu.sm.count))
        self._idle_leases = ctypes.string_at(address_of(self._leases), gpu.sm.count * size_of(Lease))
        ctypes.memmove(address_of(self.tenant.core), address_of(core), size_of(Core))
        self.core, self.tenant.core.leases = self.tenant.core, self._leases
        self._idle_tenant = self._snapshot()
        self._shapes: WeakKeyDictionary[Grid, _Shape] = WeakKeyDictionary()

    def take_in(self, launch: Launch, grid: Grid, decoded: Decoded) -> Placement:
        shape = self._shapes.get(grid)
        if not shape or shape.demands != (launch.registers, launch.carveout_percent):
            shape = self._shapes[grid] = self._new_shape(launch, grid, decoded)
        ctypes.memmove(address_of(self.tenant), shape.tenant, len(shape.tenant))
        ctypes.memmove(address_of(self._leases), self._idle_leases, len(self._idle_leases))
        ctypes.memset(self._accounts, 0, self._gpu.l2.slices * size_of(Traffic))
        self._find_storage(grid, placement := shape.placement)
        grid.shuffled_clusters = round_up(placement.held, placement.sites)
        self._op_count, self._threads = len(launch.kernel.operations), 0
        self._counts = self._pools.table("counts", self._most_threads, self.core.counts_stride)
        self.core.counts = self._pools.piece("counts", 0)
        self.ready_for_threads(1)
        return placement

    def vacate(self, placement: Placement) -> None:
        """Large grids run a few at a time, however many are queued, so later berths do not keep their pages."""
        if self.tenant.number >= _BERTHS_KEPT and placement.held > _CLUSTERS_KEPT:
            self._pools.give_pages_back()

    def ready_for_threads(self, threads: int) -> None:
        self._counts[self._threads : threads] = 0
        self._threads = max(self._threads, threads)

    def op_counts(self) -> Table:
        """A row of `OpCounts` for each instruction."""
        words = self._counts[0] if self._threads == 1 else self._counts[: self._threads].sum(axis=0)
        rows: Table = words[: self._op_count * size_of(OpCounts) // 8].reshape(self._op_count, -1)
        return rows

    def _find_storage(self, grid: Grid, placement: Placement) -> None:
        # Beside other grids, as many clusters again may have retired too recently for their storage to be free.
        tenant, piece, held = self.tenant, self._pools.piece, placement.held
        spare, cluster_bytes = min(held, placement.clusters - held), grid.blocks_per_cluster * grid.block_bytes
        slot_bytes = grid.blocks_per_cluster * grid.warps_per_block * self.core.slot_bytes
        tenant.residents = view(_Residents, piece("residents", (held + spare) * size_of(Resident)))
        tenant.storage = piece("blocks", held * cluster_bytes, dense=True, spare=spare * cluster_bytes)
        tenant.slots = piece("slots", held * slot_bytes, dense=True, spare=spare * slot_bytes)

    def _snapshot(self) -> bytes:
        return ctypes.string_at(address_of(self.tenant), size_of(Tenant))

    def _set_up_leases(self, leases: Table) -> None:
        timing, fetch = self._base.fetch, leases["fetch"]
        arrays = [
            (fetch["instructions"], (timing.instruction_mask + 1) * size_of(Entry)),
            (fetch["backing"], (timing.backing_mask + 1) * 4),
            (fetch["constants"], (timing.constant_mask + 1) * size_of(Entry)),
            (fetch["backed"], BACKED_WORDS * 8),
            (leases["barrier_tags"], BARRIER_TAGS * 8),
        ]
        leases["uncleared_bytes"] = total = sum(size for _, size in arrays)
        leases["storage"] = addresses = self._pools.rows("leases", len(leases), total)
        for pointers, size in arrays:
            pointers[:], addresses = addresses, addresses + size

    def _new_shape(self, launch: Launch, grid: Grid, decoded: Decoded) -> _Shape:
        gpu, tenant, core = self._gpu, self.tenant, self.core
        ctypes.memmove(address_of(tenant), self._idle_tenant, len(self._idle_tenant))
        placement = _place(gpu, launch, grid, tenant.demand)
        tenant.cluster_count, core.cluster_sms = placement.clusters, placement.cluster_sms
        core.grid, core.ops, core.tag_lists = grid, decoded.ops, decoded.tag_lists
        core.first_group_tag = decoded.first_group_tag
        core.slot_bytes = round_up(SLOT_RECORD_BYTES + 8 * decoded.tag_count, CACHE_LINE_BYTES)
        core.counts_stride = row_stride((len(launch.kernel.operations) + 1) * size_of(OpCounts))
        core.scalars_offset, core.rows_offset = (
            WARP_RECORD_BYTES,
            round_up(WARP_RECORD_BYTES + grid.scalar_bytes, ROW_BYTES),
        )
        alone, crowded = gpu.instruction_cache.stream_cycles, gpu.instruction_cache.crowded_stream_cycles
        core.fetch.instruction_stream = (
            alone + (crowded - alone) * placement.sites * placement.cluster_sms // gpu.sm.count
        )
        return _Shape((launch.registers, launch.carveout_percent), placement, self._snapshot())
