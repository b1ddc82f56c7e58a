"""One of an SM's warp schedulers, with its pipes and register banks.

It does not step through cycles. Each warp has an issue key: one integer that holds, from its high bits down, the cycle
in which the warp could issue, its rank under the policy, and its warp slot. The smallest key issues next.
"""

from enum import IntEnum
from typing import Annotated

from warploom.isa.arch.architecture import PIPE_COUNT, Pipe
from warploom.native.functions import native
from warploom.native.intrinsics import call
from warploom.native.records import Array, Record, i32
from warploom.timing.decode.ops import TimedOp
from warploom.timing.policy_files import compile_policy
from warploom.timing.sm.fetch import UniformCache
from warploom.timing.units import NEVER

MAX_WARPS = 64
_SLOT_BITS = 6
_RANK_BITS = 20
_RANK_MASK = (1 << _RANK_BITS) - 1
_CYCLE_SHIFT = _SLOT_BITS + _RANK_BITS
NO_KEY = NEVER << _CYCLE_SHIFT
# Ends a list of keys or candidates. With a count, the compiler would use vector loads, which are slow to read values
# that were only just stored.
END = -1
_READ_AHEAD_CYCLES = 2  # how far the register banks may fall behind before issue stops
_TWO_LEVEL_WARPS = 4


class PolicyKind(IntEnum):
    GTO = 0  # greedy, then oldest
    YOUNGEST = 1  # greedy, then youngest
    LRR = 2  # loose round robin
    TWO_LEVEL = 3  # stays in a group of four warps until all of them stall


class Policy(Record):
    kind: int
    greedy: int  # whether the warp that has just issued goes on if it can, whatever its rank
    user_rank: int  # the address of a user's `rank`, which replaces `_rank`, or 0


class WarpFacts(Record):
    """What a user's policy ranks a warp by, when the warp starts and after each of its issues."""

    cycle: int
    age: int  # how many warps started on its SM before it
    position: int  # among its scheduler's warps
    block: int  # its block's slot in the SM
    pc: int  # of its next instruction
    next_is_memory: int  # whether that is for the load-store unit


class Candidate(Record):
    ready: int
    pipe: i32
    order: i32  # its rank and its warp slot, as in a key


class WarpScheduler(Record):
    ALIGNMENT = 64
    free: int  # the next cycle in which it can issue
    first_order: int  # ranks count from this one, and wrap around
    last_slot: int
    even_bank_free: int
    odd_bank_free: int
    constants: UniformCache
    pipes_free: Annotated[Array[int], PIPE_COUNT]
    candidates: Annotated[Array[Candidate], MAX_WARPS + 1]
    ages: Annotated[Array[int], MAX_WARPS]
    facts: WarpFacts


def set_policy(policy: Policy, setting: str) -> None:
    if setting.endswith(".py"):
        policy.user_rank, names = compile_policy(setting, "rank", WarpFacts)
        policy.greedy = bool(names.get("GREEDY", True))
    else:
        policy.kind = PolicyKind[setting.upper()]
        policy.greedy = policy.kind in (PolicyKind.GTO, PolicyKind.YOUNGEST)


@native
def _rank(policy: Policy, position: int, age: int) -> int:
    """Of the warps that are ready, the one with the lowest rank issues."""
    if policy.kind == PolicyKind.GTO:
        return age + 1
    if policy.kind == PolicyKind.YOUNGEST:
        return -(age + 1)
    return position


@native
def _first_rank(policy: Policy, issued_rank: int) -> int:
    """The rank that comes first after a warp has issued."""
    if policy.kind == PolicyKind.LRR:
        return issued_rank + 1
    if policy.kind == PolicyKind.TWO_LEVEL:
        return issued_rank - issued_rank % _TWO_LEVEL_WARPS
    return 0


@native
def key_cycle(key: int) -> int:
    return key >> _CYCLE_SHIFT


@native
def key_slot(key: int) -> int:
    return key & (MAX_WARPS - 1)


@native
def add_warp(scheduler: WarpScheduler, policy: Policy, slot: int, position: int, age: int) -> None:
    """`age` counts the warps that started on the SM before this one."""
    candidates = scheduler.candidates
    for index in range(position + 1):
        if candidates[index].ready == END:
            candidates[index].ready, candidates[index + 1].ready = NEVER, END
    candidates[position].order = (_rank(policy, position, age) & _RANK_MASK) << _SLOT_BITS | slot
    scheduler.ages[position] = age


@native
def rerank(
    scheduler: WarpScheduler, policy: Policy, position: int, block: int, pc: int, op: TimedOp, cycle: int
) -> None:
    """Asks the user's policy for a warp's rank."""
    facts, candidate = scheduler.facts, scheduler.candidates[position]
    facts.cycle, facts.age, facts.position, facts.block = cycle, scheduler.ages[position], position, block
    facts.pc, facts.next_is_memory = pc, op.pipe == Pipe.LOAD_STORE
    candidate.order = (call(policy.user_rank, facts) & _RANK_MASK) << _SLOT_BITS | key_slot(candidate.order)


@native
def issue_cycle(scheduler: WarpScheduler, candidate: Candidate) -> int:
    return max(candidate.ready, scheduler.pipes_free[candidate.pipe], scheduler.free)


@native
def issue_key(scheduler: WarpScheduler, candidate: Candidate) -> int:
    order = (candidate.order - scheduler.first_order) & ((1 << _CYCLE_SHIFT) - 1)
    return issue_cycle(scheduler, candidate) << _CYCLE_SHIFT | order


@native
def greedy_key(candidate: Candidate, cycle: int) -> int:
    """The key of a warp that keeps its scheduler: it has the first rank."""
    return cycle << _CYCLE_SHIFT | key_slot(candidate.order)


@native
def best_key(scheduler: WarpScheduler) -> int:
    best, position = NO_KEY, 0
    while scheduler.candidates[position].ready != END:
        best = min(best, issue_key(scheduler, scheduler.candidates[position]))
        position += 1
    return best


@native
def occupy(scheduler: WarpScheduler, policy: Policy, candidate: Candidate, op: TimedOp, cycle: int) -> None:
    """Takes the issue slot, the pipe and the register banks."""
    slot = key_slot(candidate.order)
    even_reused, odd_reused = op.even_reused, op.odd_reused
    if scheduler.last_slot != slot:  # the reuse cache holds another warp's registers
        even_reused = odd_reused = 0
    even = max(scheduler.even_bank_free, cycle) + op.even_reads - even_reused
    odd = max(scheduler.odd_bank_free, cycle) + op.odd_reads - odd_reused
    scheduler.even_bank_free, scheduler.odd_bank_free = even, odd
    scheduler.free = max(cycle + op.slots, max(even, odd) - _READ_AHEAD_CYCLES)
    scheduler.pipes_free[op.pipe] = cycle + op.interval
    # Single precision has two half-wide pipes, and integer multiplication uses one of the same two.
    if op.pipe == Pipe.FP32 and cycle % 4 == 1 and scheduler.pipes_free[Pipe.IMAD] <= cycle:
        scheduler.pipes_free[Pipe.IMAD] = cycle + 2
    scheduler.last_slot = slot
    scheduler.first_order = _first_rank(policy, candidate.order >> _SLOT_BITS) << _SLOT_BITS
