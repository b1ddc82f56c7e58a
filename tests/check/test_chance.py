from functools import cache

import pytest

from tests.support.kernels import Buffer, functional, kernel_text
from warploom.engine.warps.random_order import shuffled
from warploom.errors import KernelFault
from warploom.gpus import load_gpu
from warploom.timing.simulator import TimingSimulator

# Each warp's first lane takes a ticket, and leaves its own number there.
TICKETS = kernel_text("""
    mov.u32 r0, %ctaid.x; mad.lo.u32 r1, r0, 128, tid; and.b32 r2, tid, 31; setp.ne.u32 p0, r2, 0; @p0 exit;
    atom.global.add.u32 r3, [out], 1; mad.wide.u32 d0, r3, 4, out; st.global.u32 [d0+4], r1;""")


@cache
def buffer():
    return Buffer(33)


def order(mode, **options):
    simulator = functional(2) if mode == "functional" else TimingSimulator(load_gpu("h100", ()), 1)
    counts = buffer().run(TICKETS, grid=8, block=128, simulator=simulator, **options)
    return tuple(buffer().words[1:].tolist()), counts.warp_instructions


@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_a_seed_gives_its_own_order_of_blocks_and_warps_every_time(mode):
    orders = [order(mode, seed=seed)[0] for seed in (1, 2, 3, 4, 1)]
    assert orders[0] == orders[-1] and len(set(orders)) == 4
    assert all(sorted(each) == list(range(0, 1024, 32)) for each in orders)
    assert len({each[0] // 128 for each in orders}) > 1 and len({each[0] % 128 for each in orders}) > 1


@pytest.mark.parametrize(("count", "window"), [(1, 1), (10, 4), (64, 64), (300, 264)])
def test_blocks_are_shuffled_only_among_those_that_fit_together(count, window):
    numbers = [shuffled(number, count, window, 7) for number in range(count)]
    assert sorted(numbers) == list(range(count))
    assert [number // window for number in numbers] == [number // window for number in range(count)]


@pytest.mark.parametrize("mode", ["functional", "timing"])
def test_the_instruction_limit_is_exact(mode):
    _, instructions = order(mode)
    assert order(mode, max_instructions=instructions)[1] == instructions
    with pytest.raises(KernelFault, match="max-instructions"):
        order(mode, max_instructions=instructions - 1)
