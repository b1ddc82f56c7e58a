"""The read-only registers that tell a thread where and when it is."""

from warploom.isa.definitions import special_register
from warploom.isa.lanes.functions import lane_numbers, minimum
from warploom.isa.lanes.memory import load
from warploom.isa.lanes.types import U32, U64
from warploom.isa.lanes.values import Lanes, constant, split
from warploom.isa.state.addresses import RESERVED_SHARED_END
from warploom.isa.state.records import ROW_BYTES, WARP_SIZE
from warploom.isa.traits import Trait
from warploom.isa.warp.context import WarpContext


def _axes(*names: str) -> list[str]:
    return [f"%{name}.{axis}" for name in names for axis in "xyz"]


@special_register(*_axes("tid"))
def thread_index(warp: WarpContext, name: str) -> Lanes:
    return load(warp.state.thread_index.address + "xyz".index(name[-1]) * ROW_BYTES, U32, WARP_SIZE)


@special_register(*_axes("ntid", "ctaid", "nctaid", "clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid"))
def launch_shape(warp: WarpContext, name: str) -> Lanes:
    axis = "xyz".index(name[-1])
    block, blocks, cluster = warp.block.index[axis], warp.grid.size[axis], warp.grid.cluster_size[axis]
    values: dict[str, Lanes] = {
        "%ntid": warp.grid.block_size[axis],
        "%ctaid": block,
        "%nctaid": blocks,
        "%clusterid": block // cluster,
        "%nclusterid": blocks // cluster,
        "%cluster_ctaid": block % cluster,
        "%cluster_nctaid": cluster,
    }
    return values[name[:-2]]


@special_register("%laneid")
def lane_index(warp: WarpContext, name: str) -> Lanes:
    return lane_numbers()


@special_register(*(f"%lanemask_{relation}" for relation in ("eq", "lt", "le", "gt", "ge")))
def lane_mask(warp: WarpContext, name: str) -> Lanes:
    own = 1 << lane_numbers()
    below = own - 1
    return {"eq": own, "lt": below, "le": below | own, "gt": ~(below | own), "ge": ~below}[name[-2:]]


_FIELDS = {
    "%warpid": ("state", "slot"),
    "%smid": ("block", "sm"),
    "%cluster_ctarank": ("block", "rank"),
    "%nwarpid": ("grid", "warps_per_sm"),
    "%nsmid": ("grid", "sm_count"),
    "%gridid": ("grid", "serial"),
    "%cluster_nctarank": ("grid", "blocks_per_cluster"),
    "%is_explicit_cluster": ("grid", "explicit_cluster"),
    "%dynamic_smem_size": ("grid", "dynamic_shared_bytes"),
    "%aggr_smem_size": ("grid", "shared_bytes"),
    "%reserved_smem_offset_cap": ("grid", "reserved_shared_bytes"),
    "%local_size": ("grid", "local_bytes"),  # PTXPlus only
}


@special_register(*_FIELDS)
def stored_field(warp: WarpContext, name: str) -> Lanes:
    record, field = _FIELDS[name]
    value: Lanes = getattr(getattr(warp, record), field)
    return value


@special_register("%shared_base")
def shared_base(warp: WarpContext, name: str) -> Lanes:
    """PTXPlus only: the shared address of a block's first variable."""
    base: Lanes = warp.state.shared_origin + warp.grid.reserved_shared_bytes
    return base


@special_register("%total_smem_size")
def total_shared_size(warp: WarpContext, name: str) -> Lanes:
    size: Lanes = warp.grid.shared_bytes - warp.grid.reserved_shared_bytes
    return size


@special_register("%clock", "%clock_hi", "%clock64", clock=Trait.READS_CYCLES)
@special_register("%globaltimer", "%globaltimer_lo", "%globaltimer_hi", clock=Trait.READS_TIMER)
def time(warp: WarpContext, name: str) -> Lanes:
    now: Lanes = warp.state.clock
    warp.state.clock = now + 1  # a functional run sets it only at branches, and no two readings are equal
    if name.startswith("%globaltimer"):
        now = now * warp.grid.picoseconds_per_cycle // 1000
    return now >> 32 if name.endswith("_hi") else now


@special_register("%reserved_smem_offset_end")
def reserved_end(warp: WarpContext, name: str) -> Lanes:
    return minimum(warp.grid.reserved_shared_bytes, RESERVED_SHARED_END)


@special_register("%envreg1", "%envreg2")
def workspace_address(warp: WarpContext, name: str) -> Lanes:
    """Cooperative groups find the grid's barrier here, high half first."""
    return split(warp.grid.workspace, U32)[name == "%envreg1"]


@special_register(
    *(f"%envreg{number}" for number in (0, *range(3, 32))),
    *(f"%pm{number}{suffix}" for number in range(8) for suffix in ("", "_64")),
    *(f"%reserved_smem_offset_{part}" for part in ("begin", "0", "1")),
    *(f"%{name}.w" for name in ("tid", "ntid", "ctaid", "nctaid")),
    "%current_graph_exec",
)
def zero(warp: WarpContext, name: str) -> Lanes:
    return constant(0, U64)
