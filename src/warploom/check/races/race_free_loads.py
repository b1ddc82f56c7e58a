"""The fast path for loads that static analysis has shown cannot race, and that only need to be valid."""

from warploom.check.kinds import ALL_WRITTEN
from warploom.check.records import Checker, Site, own_block
from warploom.engine.warps.blocks import Words
from warploom.isa.state.addresses import SHARED_WINDOW
from warploom.isa.state.records import WARP_SIZE, Warp
from warploom.isa.state.watching import Touch
from warploom.native.functions import native
from warploom.native.intrinsics import address_of, view


@native
def _is_within(touch: Touch, start: int, end: int) -> bool:
    """Whether all lanes are in a range. It ORs the signs of differences, because that vectorises."""
    last, signs = end - touch.size, 0
    for lane in range(WARP_SIZE):
        signs |= touch.addresses[lane] - start | last - touch.addresses[lane]
    return signs >= 0


@native
def _reads_written_variables(checker: Checker, warp: Warp, touch: Touch) -> bool:
    """Whether a shared load is in bounds and reads only written bytes. It also advances `written_end`."""
    own, start = own_block(checker, warp), SHARED_WINDOW + warp.grid.reserved_shared_bytes
    if _is_within(touch, start, SHARED_WINDOW + own.written_end):
        return True
    if not _is_within(touch, start, SHARED_WINDOW + checker.shared_end):
        return False
    states, end = view(Words, address_of(warp.block) + checker.shared_states), own.written_end
    while end + 4 <= checker.shared_end and states[end >> 2] == ALL_WRITTEN:
        end += 4
    own.written_end, odd, word = end, 0, 0
    while 4 * word < touch.size:
        for lane in range(WARP_SIZE):
            odd |= states[(touch.addresses[lane] - SHARED_WINDOW >> 2) + word] ^ ALL_WRITTEN
        word += 1
    return odd == 0


@native
def is_race_free(checker: Checker, warp: Warp, site: Site, touch: Touch) -> bool:
    first = touch.addresses[0]
    if first >= SHARED_WINDOW:
        alone = warp.grid.blocks_per_cluster == 1
        return site.meets_no_store != 0 and alone and _reads_written_variables(checker, warp, touch)
    index = 0
    while index < checker.read_only_count:
        extent = checker.read_only[index]
        if 0 <= first - extent.start < extent.size:
            return _is_within(touch, extent.start, extent.start + extent.size)
        index += 1
    return False
