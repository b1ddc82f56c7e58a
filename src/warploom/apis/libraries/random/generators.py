"""cuRAND's XORWOW and Philox generators, which give NVIDIA's values in NVIDIA's order."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from warploom.apis.libraries.compiler import KernelFile
from warploom.apis.libraries.formats import Array, Format
from warploom.apis.libraries.queue import THREADS, Owner, Queue
from warploom.apis.libraries.random import host, seeding
from warploom.apis.libraries.random.host import Distribution
from warploom.apis.libraries.stand_in import Caller, refusing_with
from warploom.device.status import require

ALLOCATION_FAILED, LAUNCH_FAILURE = 102, 201
BEST, DEFAULT, SEEDED, LEGACY, DYNAMIC = range(100, 105)  # the orderings


class Algorithm(NamedTuple):
    name: str
    sequences: int
    first_states: Callable[[int, int], Array]
    draw: host.Draw


XORWOW = Algorithm("xorwow", seeding.XORWOW_SEQUENCES, seeding.xorwow_states, host.draw_xorwow)
PHILOX = Algorithm("philox", seeding.PHILOX_SEQUENCES, seeding.philox_states, host.draw_philox)


class Request(NamedTuple):
    output: int
    length: int
    kind: Format
    distribution: Distribution
    mean: float
    deviation: float


@dataclass(eq=False)
class Generator(Owner, ABC):
    algorithm: Algorithm
    seed: int = 0
    ordering: int = DEFAULT
    offset: int = 0  # where a restart begins, which is what a new seed or ordering causes
    position: int = 0
    is_seeded: bool = False

    def start(self, caller: Caller) -> None:
        self._keep(caller, self.algorithm.first_states(self.seed, self.offset))
        self.position = self.offset or self.position  # as in NVIDIA's, a first group that is begun stays begun
        self.is_seeded = True

    def change(self, setting: str, value: int) -> None:
        self.is_seeded &= getattr(self, setting) == value
        setattr(self, setting, value)

    def generate(self, caller: Caller, request: Request) -> None:
        if not self.is_seeded:
            self.start(caller)
        is_normal = request.distribution >= Distribution.NORMAL
        group = seeding.PHILOX_GROUP if self.algorithm is PHILOX else 2 if is_normal else 1
        values_a_step = 1 if self.algorithm is PHILOX else group  # XORWOW counts a pair as one
        first = self.position * values_a_step % (self.algorithm.sequences * group)
        self._fill(caller, request, first, group)
        self.position += request.length // values_a_step
        # As in NVIDIA's, even for Philox, whose offset counts values.
        self.offset += (first % group + request.length) // group

    @abstractmethod
    def _keep(self, caller: Caller, states: Array) -> None: ...

    @abstractmethod
    def _fill(self, caller: Caller, request: Request, first: int, group: int) -> None:
        """The output takes a `group` of values from each sequence in turn, and starts at value `first` of a round."""


@dataclass(eq=False)
class DeviceGenerator(Generator):
    states: int = 0  # their address

    def _keep(self, caller: Caller, states: Array) -> None:
        with refusing_with(LAUNCH_FAILURE if self.states else ALLOCATION_FAILED):
            caller.thread.forbid_during_capture()  # NVIDIA's seeding allocates memory, and waits for the device
        self.states = self.states or self.allocate(caller.thread, states.nbytes).address
        Queue(caller, self).stream.upload(self.states, states.tobytes())

    def _fill(self, caller: Caller, request: Request, first: int, group: int) -> None:
        output, count, kind, *shape = request
        threads = min(-(-(first % group + count) // group), self.algorithm.sequences)
        packed = struct.pack("3Q3q2d", self.states, output, self.seed, first, count, *shape)
        name = f"{self.algorithm.name}_by_{group}"
        Queue(caller, self).launch(KernelFile("random", kind), name, -(-threads // THREADS), packed)


@dataclass(eq=False)
class HostGenerator(Generator):
    states: Array = field(init=False)

    def _keep(self, caller: Caller, states: Array) -> None:
        self.states = states

    def _fill(self, caller: Caller, request: Request, first: int, group: int) -> None:
        output, count, kind, distribution, mean, deviation = request
        require(output, "the output's address is null")
        groups, whole_end = range(first // group, -(-(first + count) // group)), (first + count) // group
        words = host.words_of(self.algorithm.draw, self.states, self.seed, groups, whole_end, group * kind.size // 4)
        values = host.values_of(words, kind.dtype, distribution, mean, deviation)
        caller.thread.program.write(output, values[first % group :][:count].tobytes())
