"""What the checker keeps about a launch, its clusters and its warps."""

from __future__ import annotations

from enum import IntEnum
from typing import Annotated

from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, view
from warploom.native.records import Array, Record, Ref, i32, i64, u8, u32
from warploom.state.records import BLOCK_BARRIERS, WARP_SIZE, Extent, Op, Warp
from warploom.state.watching import Touch

Bytes = Array[u8]
Numbers = Array[i64]

# A stamp says who made an access, and when. From the top: asynchronous, tick, warp in its cluster, lane, silent, site.
SILENT = 1 << 15  # a store that changed nothing
SITE_MASK = SILENT - 1
LANE_SHIFT, WARP_SHIFT, TICK_SHIFT = 16, 21, 30
THREAD_MASK = (1 << TICK_SHIFT) - (1 << LANE_SHIFT)
ASYNCHRONOUS = 1 << 62
TICK_LIMIT = 1 << 32
TICKS_PER_OWNER = 8

CELL_BYTES = 8
SECTOR_SHIFT, LINE_SHIFT = 5, 10
SECTOR_SITES = 1 << 12  # the stamp of a sector has room for so many, and then the log of its lanes' size

FAR_SLOTS = 128  # the warps of other clusters share this many entries of a clock
NEAR_OBJECTS = 64
FAR_OBJECTS = 1 << 14
COPY_GROUPS = 64
STRIDE_SLOTS = 16
REPORT_SLOTS = 1 << 13
ALL_WRITTEN = 0x0101_0101  # the states of a word


class Byte(IntEnum):
    UNWRITTEN = 0
    WRITTEN = 1
    OUTSIDE = 2
    FREED = 4


class Scope(IntEnum):
    NONE = 0
    BLOCK = 1
    CLUSTER = 2
    GPU = 3


class Role(IntEnum):
    """What an instruction does for order, beyond its accesses."""

    NONE = 0
    FENCE = 1
    WARP_SYNC = 2
    BARRIER = 3
    CLUSTER_BARRIER = 4
    COMMIT_COPIES = 5
    PRODUCT = 6
    AWAIT_PRODUCTS = 7
    ACQUIRE = 8  # the half of a device-wide fence that a consumer needs
    CALL_INTO_HEADER = 9


class Seen(IntEnum):
    """How a thread knows of a release by another cluster that it has not acquired."""

    NOT = 0
    BY_LOOKING = 1  # with a relaxed load, or an atomic that changed nothing
    BY_TAKING = 2  # with a relaxed atomic that took a ticket or a lock


class Problem(IntEnum):
    OUTSIDE = 1
    FREED = 2
    EXITED_BLOCK = 3
    UNWRITTEN = 4
    UNWRITTEN_SCRATCH = 5  # in global memory, just past what the same cluster has written
    PARTLY_WRITTEN = 6
    RACE = 7
    SAME_VALUE = 8
    NOT_ACQUIRED = 9
    NOT_ACQUIRED_BUT_SAFE = 10
    DIFFERENT_BARRIERS = 11
    SKIPPED_BARRIER = 12
    NOT_IN_MASK = 13
    MASKS_DIFFER = 14
    ABSENT_SOURCE = 15
    EXITED_PAST_BARRIER = 16
    SKIPPED_MEETING = 17
    USED = 18  # an undefined value
    PERHAPS_USED = 19


class Site(Record):
    """An instruction. The last fields are learnt while it runs."""

    handler: i64  # its own, where `step` stands in for it
    number: i32  # among those that access memory
    mask_place: i32  # where machine code keeps its member mask, in bytes from the warp; 0 if it does not say
    copies_left: i32  # if it waits for groups of copies, how many may stay in flight; else -1
    used_bytes: u32  # of a load whose other bytes are dropped, a bit for each; else 0
    role: u8
    scope: u8  # of a strong access, or of a fence
    observes: u8  # a strong read
    acquires: u8  # from other clusters, with no fence after it
    releases: u8  # the scope to which it releases by itself, with no fence before it
    asynchronous: u8  # its writes to shared memory land later
    releases_copies: u8
    collective: u8  # the warp makes its access as one
    for_whole_block: u8  # a barrier that every thread must reach at this very instruction, or its prelude
    hears_members: u8
    loads_argument: u8  # of a call in PTX; it is not checked, but a warp that follows undefined values hears of it
    is_in_header: u8  # in a function of the toolkit's that is not inlined
    is_plain: u8  # a load or store that gives no order, and takes effect at once
    meets_no_store: u8  # a load, between barriers that have no store to shared memory between them
    can_be_followed: u8  # a load that can be run again
    exchanges: u8  # an atomic that replaces its bytes whatever they hold
    drops_result: u8  # an exchange, or a call into a header, whose result nothing uses
    peeks: u8  # a load that a thread has followed with an atomic on the same word
    initialises: u8
    is_used: u8  # an undefined value from here has made a difference, so no more need be followed
    skips: u8  # lanes have made this access while others of their warp were waiting for them
    rejoins: u8  # and later, those others have made it too
    values_seen: u8  # 0, 1, or 2 for more than one
    value: i64


class Report(Record):
    """The first instance of a problem at one instruction, or one pair."""

    key: Annotated[Array[i64], 1]
    count: Annotated[Array[i64], 1]


class Instance(Record):
    """What the host is told of a first instance."""

    problem: i64
    pc: i64
    lane: i64
    address: i64
    size: i64
    use: i64  # a `Notice`
    other: i64  # the stamp of the other access of a race
    other_pc: i64
    user_pc: i64  # what used an unwritten value


class Run(Record):
    """Adjacent bytes that an instruction touches."""

    address: i64
    size: i64  # of each lane's part
    size_shift: i64
    repeats: i64  # how many further lanes read the same bytes
    stamp: i64  # of the first lane
    values: i64
    stores_early: i64  # whether others may look at its stamps before the store has happened
    content: Array[u8]
    states: Array[u8]
    writes: Array[i64]
    firsts: i64
    latests: i64
    count: i64  # of granules
    shift: i64
    is_shared: i64
    low: i64  # the addresses between these two have their cells in line with this run's
    high: i64
    old: i64  # stamps below this are of no concern
    own_from: i64  # and from this one up to the warp's tick they are its cluster's


class Checker(Record):
    sites: Array[Site]  # by pc
    site_pcs: Array[i32]
    strong_sites: Array[i64]  # for each `Scope`, how many have at least that; the widest have the first numbers
    reports: Array[Report]
    on_report: i64  # a host function of a warp, an `Instance`, and the number of its report
    new_trials: i64  # a host function that gives the address of a `Trials`
    is_threaded: i64
    generation: i64  # tells this launch's state from what earlier ones left in the same storage

    states: i64  # add a global address to get that of its `Byte`
    cells: i64  # the last write of each granule of the arena, then its first unordered read, then its latest
    cell_stride: i64
    sectors: i64  # the last write and the last read of each sector of the arena
    lines: Array[i64]  # for each line of the arena, the last generation that gave up its sectors for cells
    read_only: Array[Extent]  # written memory that no store of this launch can reach
    read_only_count: i64
    global_shift: i64  # of a granule's bytes: every store in the kernel writes whole granules
    shared_shift: i64
    ticks: Array[i64]  # the next that no cluster has
    owners: Array[i64]  # for every `TICKS_PER_OWNER` ticks, the name of the cluster that has them
    first_tick: i64
    first_name: i64  # that of this launch's first cluster

    # A clock has an entry for each warp of the cluster, then one for the copies of each, then any far slots: those that
    # it has acquired, and those that it has only seen.
    warps: i64
    width: i64
    far_objects: i64  # 0 if the kernel cannot order one cluster after another
    has_objects: i64

    shared_end: i64
    frame_end: i64  # of the local variables that lie at fixed addresses
    stack_place: i64  # of the stack pointer, in bytes from the warp; 0 if there is none

    # From a `Block`:
    block_state: i64
    shared_states: i64
    shared_cells: i64
    shared_cell_stride: i64
    warp_states: i64
    warp_state_bytes: i64
    cleared_bytes: i64  # from `block_state`, once a launch
    local_states: i64


class BlockState(Record):
    """Its barriers' clocks follow it. Of a cluster's, the first has the cluster's fields and objects too."""

    generation: i64
    name: i64
    tick: i64
    own_from: i64  # every tick from here to `tick` is this cluster's
    own_end: i64
    first_tick: i64
    arrival_pc: i64  # where the first warp reached the block's current barrier, or -1
    written_end: i64  # all of its shared variables below this offset have been written
    barrier_clocks: Annotated[Array[i64], BLOCK_BARRIERS + 2]  # the last two are the cluster barrier's phases
    latest_addresses: Annotated[Array[i64], STRIDE_SLOTS]  # by site, to guess its next
    near_objects: i64
    trials: i64  # the address of a `Trials`, once a cluster that is stored here has needed one


class WarpState(Record):
    """Its three clocks follow it."""

    cluster: Ref[BlockState]
    number: i64  # in its cluster
    tick: i64
    wants_to_follow: i64
    is_following: i64
    undefined_lanes: i64  # those that have just read an absent lane, or unwritten global memory
    last_access: i64  # its pc, if there has been one since the last barrier; else -1
    last_lanes: i64
    parting_access: i64  # the last of lanes that have exited
    parting_lanes: i64
    latest_call: i64  # the pc of its last call into the toolkit's headers
    floor: i64  # every stamp of this cluster's warps below this one is ordered before this warp's next access
    clock: Array[i64]  # for each slot, the last tick that is ordered before all lanes of this warp
    fenced_near: Array[i64]  # what its last fence will release
    fenced_far: Array[i64]
    fenced_scope: i64
    left_waiting: i64  # the lanes that others last left waiting
    last_product: i64
    groups_committed: i64
    has_lane_clocks: u32
    has_local_states: u32
    instance: Instance
    run: Run
    indices: Annotated[Array[i64], WARP_SIZE]  # of each lane's first cell, from the run's
    gathered: Annotated[Array[i64], WARP_SIZE]
    group_ticks: Annotated[Array[i64], COPY_GROUPS]
    lane_clocks: Annotated[Array[u32], WARP_SIZE * (WARP_SIZE + 1)]  # what each lane knows of each; a spare row
    heard: Touch  # its last access, if that needs attention after it has happened
    words_before: Annotated[Array[i64], WARP_SIZE]


@native
def checker_of(warp: Warp) -> Checker:
    return view(Checker, warp.grid.watcher_state)


@native
def state_of(checker: Checker, block: int, index: int) -> WarpState:
    return view(WarpState, block + checker.warp_states + index * checker.warp_state_bytes)


@native
def own_state(checker: Checker, warp: Warp) -> WarpState:
    return state_of(checker, address_of(warp.block), warp.index)


@native
def own_block(checker: Checker, warp: Warp) -> BlockState:
    return view(BlockState, address_of(warp.block) + checker.block_state)


@native
def executing(warp: Warp, op: Op, active: int) -> int:
    return active & (view(Words, address_of(warp) + op.guard)[0] ^ op.guard_flip)


@native
def stack_states(checker: Checker, warp: Warp, lane: int) -> int:
    return address_of(warp.block) + checker.local_states + (warp.index * WARP_SIZE + lane) * warp.grid.local_bytes
