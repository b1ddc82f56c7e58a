import pytest

from tests.support.kernels import run_body
from warploom.errors import KernelFault

TILE = ".shared .align 16 .u32 tile[128];"
OWN = "mov.u32 r1, tile; mad.lo.u32 r2, tid, 4, r1;"


def test_a_barrier_makes_every_warp_see_the_others_stores():
    body = f"""{OWN} st.shared.u32 [r2], tid; bar.sync 0;
        mad.lo.u32 r2, tid, -4, r1; ld.shared.u32 r3, [r2+396]; st.global.u32 [at], r3;"""
    assert run_body(body, TILE, words=100, block=100) == list(range(99, -1, -1))


def test_threads_that_exit_do_not_hold_a_barrier_up():
    body = "setp.ge.u32 p0, tid, 40; @p0 bra END; bar.sync 0; st.global.u32 [at], 1; END: st.global.u32 [out+512], 2;"
    assert run_body(body, words=129, block=128) == [1] * 40 + [0] * 88 + [2]


def test_a_barrier_reduces_the_votes_of_the_whole_block():
    body = """setp.lt.u32 p0, tid, 45; bar.red.popc.u32 r1, 0, p0; bar.red.and.pred p1, 1, p0;
        bar.red.or.pred p2, 2, 96, !p0; selp.u32 r2, 1000, 0, p1; selp.u32 r3, 100, 0, p2;
        add.u32 r1, r1, r2; add.u32 r1, r1, r3; st.global.u32 [at], r1;"""
    assert run_body(body, words=70, block=70) == [145] * 70


def test_a_producer_arrives_at_a_named_barrier_without_waiting():
    body = f"""{OWN} setp.ge.u32 p0, tid, 64; @p0 ret; setp.ge.u32 p0, tid, 32; @p0 bra MAKE;
        bar.sync 3, 64; ld.shared.u32 r3, [r2+128]; st.global.u32 [at], r3; ret;
        MAKE: st.shared.u32 [r2], tid; bar.arrive 3, 64;"""
    assert run_body(body, TILE, block=96) == list(range(32, 64))


def test_a_barrier_that_cannot_fill_is_a_deadlock():
    with pytest.raises(KernelFault, match=r"(?s)deadlock.*bar\.sync"):
        run_body("shr.u32 r1, tid, 5; bar.sync r1;", block=64)


def test_blocks_of_a_cluster_read_each_others_shared_memory():
    body = f"""{OWN} mov.u32 r3, %ctaid.x; mad.lo.u32 r4, r3, 32, tid; st.shared.u32 [r2], r4;
        barrier.cluster.arrive; barrier.cluster.wait;
        mov.u32 r5, %cluster_ctarank; xor.b32 r5, r5, 1; mapa.shared::cluster.u32 r6, r2, r5;
        ld.shared::cluster.u32 r7, [r6]; mad.wide.u32 at, r4, 4, out; st.global.u32 [at], r7;
        barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"""
    assert run_body(body, TILE, words=256, grid=8, cluster=(4, 1, 1)) == [index ^ 32 for index in range(256)]


def test_what_all_warps_read_just_after_a_barrier_may_then_be_overwritten_by_the_first():
    body = """setp.eq.u32 p0, tid, 0; mov.u32 r0, 0; mov.u32 r2, 0;
    AGAIN: @p0 st.shared.u32 [total], 1; bar.sync 0; ld.shared.u32 r1, [total]; add.u32 r2, r2, r1;
        @p0 st.shared.u32 [total], 100; bar.sync 0; add.u32 r0, r0, 1; setp.lt.u32 p1, r0, 9; @p1 bra AGAIN;
        st.global.u32 [at], r2;"""
    assert run_body(body, ".shared .u32 total;", words=128, block=128) == [9] * 128
