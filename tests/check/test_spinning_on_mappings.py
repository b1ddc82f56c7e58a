"""The search for hangs, in memory that a program has mapped below the arena."""

import numpy as np
import pytest

import warploom
from warploom.device.status import DeviceError
from warploom.memory.layout import PAGE_BYTES, SPARE_BASE

KERNELS = """
__global__ void count(unsigned long long at, int rounds) {
    for (int i = 0; i < rounds; ++i) atomicAdd((int*)at, 1);
}
__global__ void wait(unsigned long long at) {
    while (!*(volatile int*)at) {}
}
"""


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("warploom.engine.functional.simulator._REVIEW_INSTRUCTIONS", 64)
    monkeypatch.setattr("warploom.engine.hangs.watchdog.INSTRUCTIONS_FOR_A_WARP", 0)
    with warploom.Simulator(mode="functional") as simulator:
        memory = simulator.device.space.memory
        memory.pages.map_private(SPARE_BASE, PAGE_BYTES)
        memory.set_accessible(SPARE_BASE, PAGE_BYTES, True)
        yield simulator


def test_a_trial_store_is_undone(gpu):
    gpu.launch(gpu.compile(KERNELS).kernel("count"), 1, 1, np.uint64(SPARE_BASE), 2_000_000)
    assert gpu.device.space.memory.view(SPARE_BASE, 4).cast("i")[0] == 2_000_000


def test_a_spin_is_reported_with_its_place(gpu):
    with pytest.raises(DeviceError, match="spinning on 8 bytes into a 2,097,152-byte mapping"):
        gpu.launch(gpu.compile(KERNELS).kernel("wait"), 1, 1, np.uint64(SPARE_BASE + 8))
