"""The model's units of time and of memory."""

NEVER = 1 << 36  # a cycle that no launch reaches
TICK_BITS = 8  # a tick is 1/256 of a cycle, for rates that are not a whole number of cycles

LINE_BITS = 7
LINE_BYTES = 1 << LINE_BITS
SECTOR_BITS = 5
SECTOR_BYTES = 1 << SECTOR_BITS


def ticks(cycles: float) -> int:
    return max(1, round(cycles * (1 << TICK_BITS)))
