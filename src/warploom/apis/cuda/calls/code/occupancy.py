"""How many blocks and clusters of a kernel fit."""

import math
from typing import Any

from warploom.apis.cuda.arguments import Int, IntOut, KernelHandle, Pointer, Size, Unsigned, WordOut
from warploom.apis.cuda.calls.code.launches import Configuration
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.launch_attributes import read_attributes, shape_of
from warploom.apis.cuda.thread import Thread
from warploom.device.modules.code import Kernel
from warploom.device.status import Status, require
from warploom.device.work.launches import max_cluster_blocks
from warploom.gpus.occupancy import carveout_bytes, resident_clusters

WARP_THREADS = 32
CACHING_OVERRIDE_FLAG = 1  # it matters only to Maxwell and Pascal


@api("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cuOccupancyMaxActiveBlocksPerMultiprocessor", flags=0)
@api("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def blocks_per_sm(
    thread: Thread, result: IntOut, kernel: KernelHandle, threads: Int, shared_bytes: Size, flags: Unsigned
) -> None:
    require(flags <= CACHING_OVERRIDE_FLAG, "there are no such flags")
    require(threads > 0, "a block has no threads")
    result.set(kernel.blocks_per_sm(threads, shared_bytes))


@api("cudaOccupancyAvailableDynamicSMemPerBlock", "cuOccupancyAvailableDynamicSMemPerBlock")
def shared_bytes_left(thread: Thread, result: WordOut, kernel: KernelHandle, blocks: Int, threads: Int) -> None:
    require(threads > 0 and 0 < blocks <= kernel.blocks_per_sm(threads, 0), "so many blocks never fit")
    gpu = thread.gpu
    # NVIDIA's driver leaves its own reserve out of this sum, and so answers more than really fits.
    share = carveout_bytes(gpu, kernel.carveout_percent if blocks > 1 else 100, 1) // blocks
    share -= share % gpu.sm.shared_granule_bytes
    result.set(min(share - kernel.shared_bytes, kernel.max_dynamic_shared_bytes))


@api("cuOccupancyMaxPotentialBlockSize", flags=0)
@api("cuOccupancyMaxPotentialBlockSizeWithFlags")
def best_block_size(
    thread: Thread,
    grid: IntOut,
    block: IntOut,
    kernel: KernelHandle,
    shared_bytes_of: Pointer,
    shared_bytes: Size,
    limit: Int,
    flags: Unsigned,
) -> None:
    require(flags <= CACHING_OVERRIDE_FLAG, "there are no such flags")
    # In this call an H100's driver takes any preferred carve-out above zero for the largest.
    percent = 100 if kernel.preferred_carveout > 0 else kernel.carveout_percent

    def blocks(threads: int) -> int:
        needed = thread.program.call_in_caller(shared_bytes_of, threads) if shared_bytes_of else shared_bytes
        return kernel.blocks_per_sm(threads, needed, percent)

    largest = min(limit or kernel.max_threads, kernel.max_threads)
    require(largest > 0, "the limit is negative")
    sizes = [largest, *range((largest - 1) // WARP_THREADS * WARP_THREADS, 0, -WARP_THREADS)]
    best = max(sizes, key=lambda threads: threads * blocks(threads))
    grid.set(blocks(best) * thread.gpu.sm.count)
    block.set(best if blocks(best) else 0)


@api("cudaOccupancyMaxPotentialClusterSize", "cuOccupancyMaxPotentialClusterSize")
def largest_cluster(thread: Thread, result: IntOut, kernel: KernelHandle, asked: Configuration) -> None:
    """An H100 answers without regard to the cluster size that the kernel requires or allows."""
    result.set(max_cluster_blocks(kernel) if _configured_blocks(kernel, asked) else 0)


@api("cudaOccupancyMaxActiveClusters", "cuOccupancyMaxActiveClusters")
def clusters_that_fit(thread: Thread, result: IntOut, kernel: KernelHandle, asked: Configuration) -> None:
    blocks = _configured_blocks(kernel, asked)
    if not (cluster := read_attributes(thread, asked)[0].get("cluster") or kernel.required_cluster):
        return result.set(0)
    size = math.prod(cluster)
    suits = kernel.accepts_cluster(cluster, shape_of(asked.gridDim)) and size <= max_cluster_blocks(kernel)
    require(suits, "the cluster does not suit the kernel or the grid", Status.INVALID_CLUSTER_SIZE)
    result.set(resident_clusters(thread.gpu, size, blocks))


def _configured_blocks(kernel: Kernel, asked: Any) -> int:
    """How many blocks of that configuration fit on one SM."""
    threads = math.prod(shape_of(asked.blockDim))
    require(threads and all(shape_of(asked.gridDim)), "the grid or the block is empty")
    return kernel.blocks_per_sm(threads, asked.dynamicSmemBytes & 0xFFFF_FFFF)
