"""The checker's entry point. It hears notices, and stands in for the handlers of instructions that give order."""

from warploom.check.accesses import check_access, note_supplied
from warploom.check.races.barriers import (
    arrive,
    await_products,
    check_members,
    check_parted,
    check_stragglers,
    note_parting,
    open_barrier,
    pass_cluster_barrier,
    reach_barrier,
)
from warploom.check.races.race_free_loads import is_quiet
from warploom.check.races.release_acquire import acquire_what_was_seen, fence, observe_far
from warploom.check.races.vector_clocks import next_tick, sync_lanes, take_ticks
from warploom.check.records import (
    COPY_GROUPS,
    TICK_SHIFT,
    TICKS_PER_OWNER,
    BlockState,
    Byte,
    Checker,
    Numbers,
    Problem,
    Role,
    Scope,
    Site,
    WarpState,
    checker_of,
    executing,
    own_state,
    state_of,
)
from warploom.check.reports import report
from warploom.check.undefined.starting import start_following
from warploom.engine.blocks import Words
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, call, copy_bytes, fill_bytes, lowest_bit, view
from warploom.native.records import size_of
from warploom.state.records import BLOCK_BARRIERS, OP_BYTES, Block, Event, Grid, Op, Warp
from warploom.state.watching import Notice, Touch

BLOCK_STATE_BYTES = size_of(BlockState)
WARP_STATE_BYTES = size_of(WarpState)
BARRIER_CLOCKS = BLOCK_BARRIERS + 2
WARP_CLOCKS = 3
_TOUCH_BYTES = size_of(Touch)


@native
def _start_block(checker: Checker, grid: Grid, block: Block, cluster: BlockState) -> None:
    """Clocks and cells may keep what an earlier block of this launch left: its ticks are all older."""
    own, clock_bytes = view(BlockState, address_of(block) + checker.block_state), 8 * checker.width
    if own.generation != checker.generation:
        fill_bytes(address_of(own), 0, checker.cleared_bytes)
        own.generation = checker.generation
        for number in range(BARRIER_CLOCKS):
            own.barrier_clocks[number] = address_of(own) + BLOCK_STATE_BYTES + number * clock_bytes
        own.near_objects = address_of(own) + BLOCK_STATE_BYTES + BARRIER_CLOCKS * clock_bytes
    if block.rank == 0:
        number = 0
        for axis in range(2, -1, -1):
            side = grid.cluster_size[axis]
            number = number * (grid.size[axis] // side) + block.index[axis] // side
        own.name, own.own_end = checker.first_name + number, 0
        take_ticks(checker, own, TICKS_PER_OWNER)
        own.first_tick = own.tick
    block.is_watched, own.arrival_pc, own.written_end = 1, -1, grid.reserved_shared_bytes
    fill_bytes(address_of(block) + checker.shared_states, Byte.WRITTEN, grid.reserved_shared_bytes)
    variables = address_of(block) + checker.shared_states + grid.reserved_shared_bytes
    fill_bytes(variables, Byte.UNWRITTEN, grid.shared_bytes - grid.reserved_shared_bytes)
    for index in range(grid.warps_per_block):
        state = state_of(checker, address_of(block), index)
        clocks = address_of(state) + WARP_STATE_BYTES
        state.clock, state.fenced_near = view(Numbers, clocks), view(Numbers, clocks + clock_bytes)
        state.fenced_far = view(Numbers, clocks + 2 * clock_bytes)
        if checker.far_objects:
            fill_bytes(clocks, 0, WARP_CLOCKS * clock_bytes)
        state.cluster, state.number = cluster, block.rank * grid.warps_per_block + index
        state.tick, state.floor = cluster.tick, cluster.tick << TICK_SHIFT
        state.fenced_scope = state.left_waiting = state.groups_committed = 0
        state.has_lane_clocks = state.has_local_states = state.is_following = 0
        state.last_access, state.last_lanes, state.parting_lanes = -1, 0, 0


@native
def _start_cluster(checker: Checker, warp: Warp) -> None:
    grid = warp.grid
    first = address_of(warp.block) - warp.block.rank * grid.block_bytes
    for rank in range(grid.blocks_per_cluster):
        block = view(Block, first + rank * grid.block_bytes)
        _start_block(checker, grid, block, view(BlockState, first + checker.block_state))


@native
def _state_at(checker: Checker, warp: Warp, op: int) -> WarpState:
    if not warp.block.is_watched:
        _start_cluster(checker, warp)
    state = own_state(checker, warp)
    state.instance.pc = (op - warp.grid.ops) // OP_BYTES
    return state


@native
def _hear_access(checker: Checker, warp: Warp, state: WarpState, touch: Touch, use: int) -> bool:
    """Returns whether to put it off."""
    site = checker.sites[state.instance.pc]
    note_parting(warp, state)
    state.last_access, state.last_lanes = state.instance.pc, touch.lanes
    if warp.group_count or site.skips:
        check_stragglers(checker, warp, state, site, touch.lanes)
    if state.is_following or (site.observes and checker.far_objects):
        copy_bytes(address_of(state.heard), address_of(touch), _TOUCH_BYTES)
    if site.loads_argument or (use == Notice.READ and not site.scope and is_quiet(checker, warp, site, touch)):
        return False
    check_access(checker, warp, state, site, touch, use)
    if not state.wants_to_follow:
        return False
    state.wants_to_follow = 0
    return start_following(checker, warp, state)


@native
def _hear_absent_sources(checker: Checker, warp: Warp, state: WarpState, touch: Touch) -> bool:
    """Reductions over part of a warp do this at their edge, and drop the value."""
    if warp.meeting:  # it cannot be put off
        state.instance.address = touch.addresses[lowest_bit(touch.lanes)]
        report(checker, warp, state, Problem.ABSENT_SOURCE, lowest_bit(touch.lanes), -1)
    elif state.is_following:
        copy_bytes(address_of(state.heard), address_of(touch), _TOUCH_BYTES)
        state.undefined_lanes = touch.lanes
    elif not checker.sites[state.instance.pc].is_used:
        return start_following(checker, warp, state)
    return False


@native
def watch(warp: Warp, notice: int, detail: int) -> bool:
    checker = checker_of(warp)
    state = _state_at(checker, warp, warp.watched_op)
    if notice <= Notice.SIGNAL:
        return _hear_access(checker, warp, state, view(Touch, detail), notice)
    if notice == Notice.ARRIVED:
        arrive(checker, warp, state, detail)
    elif notice == Notice.OPENED:
        open_barrier(checker, warp, detail)
    elif notice == Notice.SUPPLIED:
        note_supplied(checker, warp, state, view(Touch, detail))
    elif notice == Notice.MET:
        sync_lanes(checker, state, detail, warp.live)
    else:
        site, touch = checker.sites[state.instance.pc], view(Touch, detail)
        if notice == Notice.SHUFFLE:
            return _hear_absent_sources(checker, warp, state, touch)
        if not site.for_whole_block:
            check_parted(checker, warp, state, touch.addresses[0], Problem.SKIPPED_MEETING, state.instance.pc)
        if site.hears_members:
            check_members(checker, warp, state, touch.lanes, view(Words, address_of(touch.addresses)), 2)
    return False


@native
def _before(checker: Checker, warp: Warp, state: WarpState, site: Site, lanes: int) -> None:
    if site.role and site.acquires:
        acquire_what_was_seen(checker, state)
    if site.role == Role.FENCE:
        fence(checker, state, site.scope)
    elif site.role == Role.CALL_INTO_HEADER:
        state.latest_call = state.instance.pc
    elif site.role == Role.COMMIT_COPIES:
        state.group_ticks[state.groups_committed % COPY_GROUPS] = state.tick
        state.groups_committed += 1
        next_tick(checker, state)
    if 0 <= site.copies_left < min(state.groups_committed, COPY_GROUPS):
        slot = checker.warps + state.number
        landed = state.group_ticks[(state.groups_committed - 1 - site.copies_left) % COPY_GROUPS]
        state.clock[slot] = max(state.clock[slot], landed)
    if site.mask_place:
        check_members(checker, warp, state, lanes, view(Words, address_of(warp) + site.mask_place), 1)


@native
def _after(checker: Checker, warp: Warp, state: WarpState, site: Site, lanes: int) -> None:
    if site.role == Role.BARRIER:
        reach_barrier(checker, warp, state, site)
    elif site.role == Role.CLUSTER_BARRIER:
        pass_cluster_barrier(checker, warp, state)
    elif warp.event != Event.NONE:
        return
    elif site.observes and site.scope == Scope.GPU and checker.far_objects:
        observe_far(checker, warp, state, site, state.instance.use == Notice.UPDATE)
    elif site.role == Role.WARP_SYNC and not (site.mask_place or site.hears_members):
        sync_lanes(checker, state, lanes, warp.live)
    elif site.role == Role.PRODUCT:
        state.last_product = state.tick
        next_tick(checker, state)
    elif site.role == Role.AWAIT_PRODUCTS:
        await_products(checker, warp, state)


@native
def step(warp: Warp, op: Op, active: int, last: int) -> int:
    """A handler. It runs one instruction, whatever the last is."""
    checker = checker_of(warp)
    state = _state_at(checker, warp, address_of(op))
    site = checker.sites[state.instance.pc]
    lanes, state.heard.lanes = executing(warp, op, active), 0
    if lanes:
        _before(checker, warp, state, site, lanes)
    ran = call(site.handler, warp, op, active, op)
    if lanes and ran == address_of(op):
        _after(checker, warp, state, site, lanes)
    return ran
