"""The one handler of a traced kernel. In place of executing an instruction, it reads what the trace saw it do."""

from warploom.isa.state.records import OP_BYTES, Event, Op, Warp
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, lowest_bit, view
from warploom.native.records import Array, Record, i32, size_of, u32

END = -1  # the instruction of the step after a warp's last


class TraceStep(Record):
    """Its addresses follow it: one for each lane that takes part, or the first of a series."""

    instruction: i32
    lanes: u32
    address_count: i32
    stride: i32


class Recording(Record):
    """A launch's only parameter is the address of this."""

    steps: int  # an address
    starts: Array[int]  # for each warp of the grid, where its steps start
    pcs: Array[int]  # of each instruction
    barriers: Array[int]  # for each pc, whether it is a block barrier


Integers = Array[int]
STEP_BYTES = size_of(TraceStep)


@native
def _fill_request(warp: Warp, step: TraceStep) -> None:
    request, addresses = warp.request, view(Integers, address_of(step) + STEP_BYTES)
    request.lanes = lanes = step.lanes if step.address_count else 0
    index = 0
    while lanes:
        in_series = step.address_count == 1
        request.addresses[lowest_bit(lanes)] = addresses[0] + index * step.stride if in_series else addresses[index]
        lanes &= lanes - 1
        index += 1


@native
def play(warp: Warp, op: Op, active: int, last: int) -> int:
    """`Warp.exchange` holds the address of the warp's next step. An implicit instruction only goes to that."""
    grid, block = warp.grid, warp.block
    recording = view(Recording, view(Integers, grid.banks[0].start)[0])
    pc = (address_of(op) - grid.ops) // OP_BYTES
    if pc == 0:
        number = (block.index[2] * grid.size[1] + block.index[1]) * grid.size[0] + block.index[0]
        warp.exchange[0] = recording.steps + recording.starts[number * grid.warps_per_block + warp.index]
    warp.event_lanes = active
    while True:
        if grid.counted_before[pc + 1] != grid.counted_before[pc]:
            step = view(TraceStep, warp.exchange[0])
            warp.exchange[0] += STEP_BYTES + 8 * step.address_count
            if grid.appliers[pc]:
                _fill_request(warp, step)
            if recording.barriers[pc] and step.lanes:
                warp.event = Event.BARRIER_SYNC
                warp.arguments[0], warp.arguments[1], warp.arguments[2] = 0, 0, 0
                break
        following = view(TraceStep, warp.exchange[0]).instruction
        if following == END:
            warp.event = Event.EXIT
        elif recording.pcs[following] != pc + 1:
            warp.event = Event.BRANCH
            warp.arguments[0], warp.arguments[1] = recording.pcs[following], 0
        if warp.event != Event.NONE or grid.ops + pc * OP_BYTES == last:
            break
        pc += 1
    return grid.ops + pc * OP_BYTES


@native
def have_no_effect() -> None:
    """The second half of every memory instruction."""
