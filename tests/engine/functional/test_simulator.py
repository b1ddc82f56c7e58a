import numpy as np
import pytest

from tests.support.kernels import functional, kernel_text, run_body, run_module


def test_every_thread_of_a_three_dimensional_launch_runs_once():
    steps = [
        f"mov.u32 r1, %n{name}.{axis}; mov.u32 r2, %{name}.{axis}; mad.lo.u32 r0, r0, r1, r2;"
        for name in ("ctaid", "tid")
        for axis in "zyx"
    ]
    body = f"mov.u32 r0, 0; {' '.join(steps)} mad.wide.u32 at, r0, 4, out; red.global.add.u32 [at], 1;"
    out = np.zeros(2 * 3 * 4 * 5 * 3 * 3, np.uint32)
    run_module(kernel_text(body), out, grid=(2, 3, 4), block=(5, 3, 3), simulator=functional(2))
    assert (out == 1).all()


def test_atomics_lose_nothing_between_host_threads():
    assert run_body("red.global.add.u32 [out], 1;", grid=4000, block=128, simulator=functional(2))[0] == 4000 * 128


@pytest.mark.parametrize("threads", [1, 2])
def test_blocks_that_wait_for_later_blocks_make_progress(threads):
    body = """mov.u32 r1, %nctaid.x; atom.global.add.u32 r0, [out], 1;
        WAIT: ld.acquire.gpu.global.u32 r2, [out]; setp.lt.u32 p0, r2, r1; @p0 bra WAIT;
        red.global.add.u32 [out+4], 1;"""
    assert run_body(body, grid=500, block=1, simulator=functional(threads))[:2] == [500, 500]


def test_a_loop_that_watches_the_clock_ends():
    body = """mov.u64 d0, %clock64; L: mov.u64 d1, %clock64; sub.u64 d1, d1, d0; setp.lt.u64 p0, d1, 100000; @p0 bra L;
        st.global.u32 [at], 1;"""
    assert run_body(body) == [1] * 32
