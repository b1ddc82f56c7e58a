"""The lanes of one warp. One group runs, and the others are parked in `Warp.groups`, oldest first.

Which group runs next is decided by `sass_order` for machine code, and by `ptx_order` for PTX.
"""

from warploom.engine.warps.blocks import Words, warp_of
from warploom.errors import FaultKind
from warploom.isa.state.records import Block, Event, Grid, GroupState, Outcome, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, view


@native
def convergence_barrier(warp: Warp, place: int) -> Words:
    """Element 0 is the mask of the barrier's members."""
    return view(Words, address_of(warp) + place)


@native
def fail(warp: Warp, kind: FaultKind, lanes: int, address: int) -> Outcome:
    warp.event = Event.FAULT
    warp.event_lanes = lanes
    warp.arguments[0] = kind
    warp.arguments[1] = address
    warp.arguments[2] = 0
    return Outcome.FAULTED


@native
def fail_at_barrier(grid: Grid, block: Block) -> Warp:
    """For a block whose live warps are all blocked. Gives the one to blame."""
    warp = warp_of(grid, block, lowest_bit(block.live))
    warp.pc -= 1
    fail(warp, FaultKind.DEADLOCK, warp.active, 0)
    return warp


@native
def add_group(warp: Warp, pc: int, lanes: int, state: int, detail: int) -> None:
    group = warp.groups[warp.group_count]
    warp.group_count += 1
    group.pc = pc
    group.lanes = lanes
    group.state = state
    group.detail = detail


@native
def park(warp: Warp, pc: int, lanes: int, state: GroupState, detail: int) -> None:
    """Lanes that wait at one instruction for the same reason become one group."""
    if lanes == 0:
        return
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.pc == pc and group.state == state and group.detail == detail:
            group.lanes |= lanes
            return
    add_group(warp, pc, lanes, state, detail)


@native
def unpark(warp: Warp, lanes: int) -> None:
    count, warp.group_count = warp.group_count, 0
    for index in range(count):
        group = warp.groups[index]
        if group.lanes & ~lanes:
            add_group(warp, group.pc, group.lanes & ~lanes, group.state, group.detail)


@native
def run_lanes(warp: Warp, pc: int, lanes: int) -> None:
    unpark(warp, lanes)
    warp.pc, warp.active = pc, lanes


@native
def release(warp: Warp, lanes: int) -> None:
    """Makes parked lanes ready, splitting any group that has others."""
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.lanes & ~lanes == 0:
            group.state = GroupState.READY
            group.detail = 0
        elif group.lanes & lanes:
            add_group(warp, group.pc, group.lanes & lanes, GroupState.READY, 0)
            group.lanes &= ~lanes


@native
def lanes_in_state(warp: Warp, state: int, detail: int) -> int:
    lanes = 0
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.state == state and group.detail == detail:
            lanes |= group.lanes
    return lanes


@native
def lanes_at(warp: Warp, pc: int, last_state: int) -> int:
    """The parked lanes at an instruction, in any state up to `last_state`."""
    lanes = 0
    for index in range(warp.group_count):
        group = warp.groups[index]
        if group.pc == pc and group.state <= last_state:
            lanes |= group.lanes
    return lanes


@native
def lanes_with_mask(warp: Warp, lanes: int, lane: int) -> int:
    """Those of `lanes` that have the same entry in `Warp.masks` as one lane."""
    same = 0
    for other in range(32):
        same |= (warp.masks[other] == warp.masks[lane]) << other
    return lanes & same


@native
def lanes_with_address(warp: Warp, lanes: int, lane: int) -> int:
    """Those of `lanes` that jump to where one lane does."""
    same = 0
    for other in range(32):
        same |= (warp.exchange[other] == warp.exchange[lane]) << other
    return lanes & same
