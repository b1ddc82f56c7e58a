import ctypes
import mmap
import random
from pathlib import Path

import pytest

from warploom.errors import FaultKind, KernelFault, OutOfMemoryError
from warploom.memory.arena import DeviceMemory
from warploom.memory.layout import ARENA_BASE, ARENA_BYTES, PAGE_BITS, PAGE_BYTES, Zone
from warploom.memory.pages import DISCARD_FROM_BYTES, fill_bytes


def test_a_device_address_is_a_host_address():
    memory = DeviceMemory()
    address = memory.allocate(5)
    memory.view(address, 5)[:] = b"hello"
    assert ctypes.string_at(address, 5) == b"hello"


def test_allocations_are_zeroed_aligned_and_apart_whatever_the_order_of_frees():
    memory, rng, live = DeviceMemory(), random.Random(1), {}
    for step in range(400):
        if live and rng.random() < 0.45:
            address = rng.choice(sorted(live))
            content = live.pop(address)
            assert memory.view(address, len(content)) == content
            memory.free(address)
            continue
        size, alignment = rng.choice([1, 512, 4000, 70_000, PAGE_BYTES // 2 + 1]), rng.choice([512, 4096])
        address = memory.allocate(size, rng.choice([Zone.DEVICE, Zone.SHARED]), alignment)
        assert address % alignment == 0
        assert bytes(memory.view(address, size)) == bytes(size)
        memory.view(address, size)[:] = live[address] = bytes([step % 255 + 1]) * size
    for address in live:
        memory.free(address)
    assert memory.mapped_bytes == 0


def test_the_extents_table_holds_the_run_of_each_mapped_page():
    memory = DeviceMemory()
    address = memory.allocate(PAGE_BYTES + 1)
    entries = (ctypes.c_uint64 * 6).from_address(
        memory.table_of(0).address + 16 * ((address - ARENA_BASE) >> PAGE_BITS)
    )
    run = address >> PAGE_BITS | 2 << 32  # its first page, and how many it has
    assert list(entries) == [run] * 4 + [0, 0]
    memory.free(address)
    assert list(entries) == [0] * 6


def test_one_device_cannot_view_the_memory_of_another():
    first, second = DeviceMemory(), DeviceMemory()
    with pytest.raises(KernelFault) as fault:
        second.view(first.allocate(4), 4)
    assert fault.value.kind is FaultKind.ILLEGAL_ADDRESS


def test_an_address_is_described_by_the_nearest_allocation():
    memory = DeviceMemory()
    address = memory.allocate(4000)
    assert memory.describe(address + 4000) == "0 bytes past a 4,000-byte allocation"
    assert memory.describe(address + 6) == "6 bytes into a 4,000-byte allocation"
    assert memory.describe(address - 8) == "8 bytes before a 4,000-byte allocation"
    assert memory.describe(16) == "at 0x10, through a null pointer"


def test_an_allocation_larger_than_the_arena_is_refused():
    with pytest.raises(OutOfMemoryError):
        DeviceMemory().allocate(ARENA_BYTES)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_clearing_and_thinly_writing_a_large_allocation_leaves_little_of_it_resident():
    memory, size = DeviceMemory(), 2 << 30
    address, before = memory.allocate(size), resident_bytes()
    fill_bytes(address, 0, size)
    memory.view(address, size)[::PAGE_BYTES] = b"x" * (size // PAGE_BYTES)
    assert resident_bytes() - before < size // 20


@pytest.mark.parametrize("kind", ["device", "managed", "alias"])
def test_a_large_clear_zeroes_its_own_bytes_and_no_others(kind):
    memory, size = DeviceMemory(), DISCARD_FROM_BYTES + 2 * PAGE_BYTES
    address = memory.allocate(size, Zone.SHARED if kind == "managed" else Zone.DEVICE)
    if kind == "alias":
        memory.pages.map_shared(address, size, memory.allocate(size, Zone.SHARED))
    content, inside = memory.view(address, size), [5, PAGE_BYTES - 1, PAGE_BYTES, size // 2, size - 4]
    for place in 4, *inside, size - 3:
        content[place] = 1
    fill_bytes(address + 5, 0, size - 8)
    assert [content[place] for place in (4, *inside, size - 3)] == [1, 0, 0, 0, 0, 0, 1]


def test_each_byte_is_traced_to_its_allocation_among_many():
    memory, rng = DeviceMemory(), random.Random(2)
    sizes = [rng.choice([100, 300_000, 3 * PAGE_BYTES]) for _ in range(200)]
    live = {memory.allocate(size): size for size in sizes}
    for address in rng.sample(sorted(live), 120):
        memory.free(address)
        del live[address]
        assert memory.find(address) is None
    for address, size in live.items():
        assert memory.find(address) == memory.find(address + size - 1) == (address, size)
        assert memory.describe(address + size) == f"0 bytes past a {size:,}-byte allocation"
