"""Pools, below the API. conformance/api/pool_answers.cu tries them through CUDA's calls."""

import random
from itertools import pairwise

from warploom.device.device import Device
from warploom.device.memory.allocations import Kind
from warploom.device.pools.pools import Pools
from warploom.device.pools.segments import CHUNK_BYTES
from warploom.errors import OutOfMemoryError


def test_blocks_never_overlap_or_pass_the_limit_and_all_memory_comes_back():
    device, chance = Device(), random.Random(1)
    pools, streams = Pools(device.space), [device.create_stream(blocking=False) for _ in range(3)]
    pool, live, refusals = pools.create(0, Kind.DEVICE, 4 * CHUNK_BYTES), [], 0
    for _ in range(2000):
        stream, choice = chance.choice(streams), chance.random()
        if choice < 0.5:
            try:
                live.append(pool.allocate(chance.randrange(1, 2 << chance.randrange(26)), stream))
            except OutOfMemoryError:
                refusals += 1
        elif choice < 0.95 and live:
            pool.free(live.pop(chance.randrange(len(live))), stream)
        else:
            stream.synchronize()
            pools.note_wait(stream)
        ordered = sorted(live, key=lambda block: block.address)
        assert all(low.address + low.size <= high.address for low, high in pairwise(ordered))
        assert sum(block.size for block in live) == pool.used_bytes <= pool.reserved_bytes <= 4 * CHUNK_BYTES
    assert refusals and all(device.space.find(block.address + block.size - 1) is block for block in live)
    for block in live:
        pool.free(block, streams[0])
    device.synchronize()
    pools.note_wait()
    assert pool.reserved_bytes == device.space.used_bytes[0] == device.space.memory.mapped_bytes == 0
    device.close()
