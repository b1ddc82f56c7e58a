import random

from warploom.timing.memory.port import Port, reserve
from warploom.timing.units import ticks


def test_an_idle_port_serves_a_request_when_it_comes():
    assert reserve(Port.new(), 1000, ticks(1.5)) == 1000


def test_a_burst_ends_after_its_total_length_even_when_that_is_longer_than_the_ring():
    port = Port.new()
    ends = [reserve(port, 64, ticks(47.5)) for _ in range(400)]
    assert ends == [64 + int(47.5 * count) for count in range(1, 401)]


def test_an_earlier_request_does_not_wait_behind_a_later_one_that_was_reserved_first():
    port = Port.new()
    reserve(port, 512, ticks(100))
    assert reserve(port, 300, ticks(2)) == 300


def test_the_order_of_reserving_does_not_change_the_bandwidth():
    arrivals = list(range(256)) * 4
    random.Random(1).shuffle(arrivals)
    port = Port.new()
    assert max(reserve(port, cycle, ticks(2)) for cycle in arrivals) == 2 * len(arrivals)
