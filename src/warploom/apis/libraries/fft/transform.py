"""A batch of Fourier transforms, as kernels or as NumPy."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from warploom.apis.libraries.compiler import KernelFile
from warploom.apis.libraries.formats import Format, decode, encode, strided
from warploom.apis.libraries.queue import Queue
from warploom.memory.arena import DeviceMemory

MAX_RANK = 3
LARGEST_RADIX = 8  # of those that are not prime


class FftLayout(NamedTuple):
    """Where the input or the output lies. Steps count elements."""

    format: Format
    shape: Sequence[int]  # a real signal's spectrum is cut short along the last axis
    steps: Sequence[int]
    batch_step: int

    def at(self, address: int) -> bytes:
        """As kernels/fft.cu has it."""
        steps = [0] * (MAX_RANK - len(self.steps)) + [*self.steps]
        return struct.pack("Q5q4s4x", address, self.batch_step, *steps, self.shape[-1], bytes(self.format))


class Transform(NamedTuple):
    sizes: Sequence[int]
    batches: int
    source: FftLayout
    target: FftLayout

    def submit(self, queue: Queue, source: int, target: int, inverse: bool) -> None:
        if queue.may_use_host:
            return queue.compute_on_host("fft", partial(self._compute, source, target, inverse))
        number, count = self.source.format.complex.widened, self.batches * math.prod(self.sizes)
        code, blocks = KernelFile("fft", number), queue.blocks_for(count)
        current = queue.scratch((2 * count + max(self.sizes)) * number.size)
        spare, roots = current + count * number.size, current + 2 * count * number.size
        shape = struct.pack("3I", *[1] * (MAX_RANK - len(self.sizes)), *self.sizes)
        queue.launch(code, "fft_gather", blocks, current, self.source.at(source), shape, count)
        inner = 1
        for length in reversed(self.sizes):
            queue.launch(code, "fft_roots", queue.blocks_for(length), roots, length)
            done = 1
            for radix in _radices(length):
                queue.launch(
                    code, "fft_pass", blocks, spare, current, roots, count, inner, length, done, radix, inverse
                )
                current, spare, done = spare, current, done * radix
            inner *= length
        queue.launch(code, "fft_scatter", blocks, current, self.target.at(target), shape, count)

    def _compute(self, source_at: int, target_at: int, inverse: bool, memory: DeviceMemory) -> None:
        source, target = (
            strided(memory, address, layout.format, (self.batches, *layout.shape), (layout.batch_step, *layout.steps))
            for address, layout in [(source_at, self.source), (target_at, self.target)]
        )
        if self.source.format == self.target.format:
            function: Any = np.fft.ifftn if inverse else np.fft.fftn
        else:
            function = np.fft.irfftn if inverse else np.fft.rfftn
        axes = range(1, 1 + len(self.sizes))
        result = function(decode(source, self.source.format), self.sizes, axes, "forward" if inverse else "backward")
        encode(result, target, self.target.format)


def _radices(length: int) -> Iterator[int]:
    while length > 1:
        candidates = (*range(LARGEST_RADIX, 1, -1), *range(LARGEST_RADIX + 1, math.isqrt(length) + 1), length)
        yield (radix := next(each for each in candidates if length % each == 0))
        length //= radix
