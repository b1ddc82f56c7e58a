import numpy as np
import pytest

from tests.support.kernels import kernel_text, run_body, run_module
from warploom.errors import FaultKind, KernelFault

EVERYONE = 0xFFFFFFFF
STORE_MASK = "activemask.b32 r0; st.global.u32 [at], r0;"


def test_lanes_part_at_a_branch_and_meet_after_it():
    masks = run_body(
        """setp.lt.u32 p0, tid, 8; @p0 bra LOW;
        activemask.b32 r1; bra JOIN;
        LOW: activemask.b32 r1;
        JOIN: st.global.u32 [at], r1; activemask.b32 r0; st.global.u32 [at+128], r0;""",
        words=64,
    )
    assert masks == [0xFF] * 8 + [0xFFFFFF00] * 24 + [EVERYONE] * 32


def test_lanes_that_leave_a_loop_at_different_times_meet_after_it():
    assert (
        run_body(f"mov.u32 r1, 0; L: add.u32 r1, r1, 1; setp.le.u32 p0, r1, tid; @p0 bra L; {STORE_MASK}")
        == [EVERYONE] * 32
    )


def test_an_early_return_does_not_keep_the_other_lanes_apart():
    masks = run_body(
        f"""setp.lt.u32 p0, tid, 16; @p0 bra JOIN;
        setp.eq.u32 p1, tid, 31; @p1 bra DONE;
        JOIN: {STORE_MASK}
        DONE: ret;"""
    )
    assert masks == [0x7FFFFFFF] * 31 + [0]


def test_instructions_are_counted_once_for_each_group_that_runs_them():
    text = kernel_text("setp.lt.u32 p0, tid, 8; @p0 bra JOIN; add.u32 r1, tid, 1; JOIN: st.global.u32 [at], r1; ret;")
    counts, _ = run_module(text, np.zeros(32, np.uint32))
    assert (counts.warp_instructions, counts.thread_instructions) == (8, 7 * 32 + 24)


@pytest.mark.parametrize("space, lock", [("shared", "[lock]"), ("global", "[out+4]")])
def test_lanes_of_one_warp_take_turns_at_a_spin_lock(space, lock):
    total = run_body(
        f"""setp.eq.u32 p0, tid, 0; @p0 st.shared.u32 [lock], 0; bar.sync 0;
        SPIN: atom.{space}.cas.b32 r1, {lock}, 0, 1; setp.ne.u32 p0, r1, 0; @p0 bra SPIN;
        ld.volatile.global.u32 r2, [out]; add.u32 r2, r2, tid; st.volatile.global.u32 [out], r2;
        atom.{space}.exch.b32 r1, {lock}, 0;""",
        ".shared .u32 lock;",
        block=96,
    )
    assert total[0] == sum(range(96))


def test_lanes_exchange_values_from_different_instructions():
    values = run_body(
        """setp.lt.u32 p0, tid, 16; @p0 bra LOW;
        add.u32 r1, tid, 100; shfl.sync.bfly.b32 r2, r1, 16, 31, -1; bra JOIN;
        LOW: add.u32 r3, tid, 200; shfl.sync.bfly.b32 r2, r3, 16, 31, -1;
        JOIN: st.global.u32 [at], r2;"""
    )
    assert values == [*range(116, 132), *range(200, 216)]


def test_a_warp_barrier_orders_the_two_sides_of_a_branch():
    values = run_body(
        """setp.ne.u32 p0, tid, 31; @p0 bra READ; bra WRITE;
        READ: bar.warp.sync -1; ld.shared.u32 r1, [box]; st.global.u32 [at], r1; bra DONE;
        WRITE: st.shared.u32 [box], 77; bar.warp.sync -1;
        DONE: st.global.u32 [at+128], tid;""",
        ".shared .u32 box;",
        words=64,
    )
    assert values[:32] == [77] * 31 + [0]


def test_a_branch_table_sends_each_lane_its_own_way():
    values = run_body(
        """rem.u32 r1, tid, 3; T: .branchtargets A, B, C; brx.idx r1, T;
        A: mov.u32 r2, 10; bra J; B: mov.u32 r2, 20; bra J; C: mov.u32 r2, 30;
        J: activemask.b32 r3; add.u32 r2, r2, r3; st.global.u32 [at], r2;"""
    )
    assert values == [(9, 19, 29)[lane % 3] for lane in range(32)]


def test_lanes_that_wait_for_each_other_in_vain_are_a_deadlock():
    with pytest.raises(KernelFault, match="deadlock") as raised:
        run_body("setp.eq.u32 p0, tid, 0; @p0 bra A; barrier.sync 0; ret; A: bar.warp.sync -1; st.global.u32 [at], 1;")
    assert raised.value.kind is FaultKind.DEADLOCK


def test_lanes_meet_only_those_that_name_the_same_mask():
    """The high half waits for the whole warp, while the low half first votes by itself."""
    votes = run_body(
        """setp.ge.u32 p0, tid, 16; setp.eq.u32 p1, tid, tid; mov.u32 r1, 0; @p0 bra HIGH;
        vote.sync.ballot.b32 r1, p1, 0xffff; vote.sync.ballot.b32 r2, !p0, -1; bra JOIN;
        HIGH: vote.sync.ballot.b32 r2, p1, -1;
        JOIN: st.global.u32 [at], r1; st.global.u32 [at+128], r2;""",
        words=64,
    )
    assert votes == [0xFFFF] * 16 + [0] * 16 + [EVERYONE] * 32


def test_lanes_at_one_vote_wait_for_those_that_have_another_mask_for_now():
    """The low half goes round twice, and only the second time does it name the high half."""
    votes = run_body(
        """setp.lt.u32 p0, tid, 16; selp.u32 r1, 0xffff, -1, p0;
        AGAIN: setp.eq.u32 p1, r1, -1; vote.sync.ballot.b32 r2, p1, r1; mov.u32 r1, -1; @!p1 bra AGAIN;
        st.global.u32 [at], r2;"""
    )
    assert votes == [EVERYONE] * 32
