"""The matrix product that most routines come down to, as kernels or as NumPy."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from warploom.apis.libraries.blas.operands import NOTHING, ONE, Matrix, Scalar, Trait
from warploom.apis.libraries.compiler import KernelFile
from warploom.apis.libraries.formats import EIGHT_BIT_FLOATS, I32, Array, Format, decode, encode, strided
from warploom.apis.libraries.queue import Queue
from warploom.device.status import require
from warploom.memory.arena import DeviceMemory

TILE, WARP = 64, 32
THIN = 4  # a product with no more rows, columns or depth than this would waste most of a tile
MAX_GRID_HEIGHT = 65535


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    GELU = 2


class Gemm(NamedTuple):
    """d = activation(alpha a b + beta c + bias), for each member of a batch. `a` is rows by depth."""

    number: Format  # what it is computed in
    rows: int
    columns: int
    depth: int
    alpha: Scalar
    a: Matrix
    b: Matrix
    beta: Scalar
    c: Matrix
    d: Matrix
    batches: int = 1
    bias: Matrix = NOTHING
    activation: Activation = Activation.NONE
    before_activation: Matrix = NOTHING  # a second result
    a_scale: Scalar = ONE  # only 8-bit floats have scales, and only kernels read those
    b_scale: Scalar = ONE
    c_scale: Scalar = ONE

    def submit(self, queue: Queue) -> None:
        if not (self.rows and self.columns and self.batches):
            return
        self._check_addresses()
        if self._changes_nothing:
            return
        is_plain = not (self.a.traits | self.b.traits | self.d.traits) & Trait.STRUCTURED
        if queue.may_use_host and is_plain and not {self.a.format, self.b.format}.intersection(EIGHT_BIT_FLOATS):
            return queue.compute_on_host("multiply", self._compute)
        source, height = KernelFile("blas", self.number), min(self.batches, MAX_GRID_HEIGHT)
        if min(self.rows, self.columns, self.depth) > THIN:
            tiles = -(-self.rows // TILE) * -(-self.columns // TILE)
            return queue.launch(source, "multiply_tiles", (tiles, height, 1), self)
        team = WARP if self.depth >= WARP and (self.a.column_step == 1 or self.rows < WARP) else 1
        blocks = queue.blocks_for(self.rows * self.columns * team)
        queue.launch(source, "multiply_elements", (blocks, height, 1), self, team)

    def _check_addresses(self) -> None:
        """What a zero multiplies may be null, and a scalar in device memory may turn out to be zero."""
        for scalar, matrices in (self.alpha, (self.a, self.b) if self.depth else ()), (self.beta, (self.c,)):
            scalar.check()
            may_be_zero = scalar.address or scalar.is_known_as(0)
            require(may_be_zero or all(each.address for each in matrices), "a matrix's address is null")
        require(self.d.address, "the result's address is null")

    @property
    def _changes_nothing(self) -> bool:
        """BLAS then leaves alone even the imaginary parts of a Hermitian diagonal."""
        has_epilogue = self.bias.address or self.activation or self.c_scale.address
        return self.alpha.is_known_as(0) and self.beta.is_known_as(1) and self.c == self.d and not has_epilogue

    def __bytes__(self) -> bytes:
        matrices = self.a, self.b.transposed(), self.c, self.d, self.bias, self.before_activation
        scalars = self.alpha, self.beta, self.a_scale, self.b_scale, self.c_scale
        operands = b"".join([*map(bytes, matrices), *map(bytes, scalars)])
        return operands + struct.pack("5q", self.rows, self.columns, self.depth, self.batches, self.activation)

    def _compute(self, memory: DeviceMemory) -> None:
        if not (self.a.traits | self.b.traits | self.c.traits | self.d.traits) & Trait.INDIRECT:
            return self._compute_members(memory, 0, self.batches)
        for member in range(self.batches):
            self._compute_members(memory, member, 1)

    def _compute_members(self, memory: DeviceMemory, first: int, count: int) -> None:
        def view(matrix: Matrix, rows: int = self.rows, columns: int = self.columns) -> Array:
            address = matrix.address + first * matrix.batch_step * matrix.format.size
            if matrix.traits & Trait.INDIRECT:
                address = memory.view(matrix.address + 8 * first, 8).cast("Q")[0]
            steps = matrix.batch_step, matrix.row_step, matrix.column_step
            return strided(
                memory, address + matrix.start * matrix.format.size, matrix.format, (count, rows, columns), steps
            )

        def read(matrix: Matrix, rows: int = self.rows, columns: int = self.columns) -> Array:
            values = decode(view(matrix, rows, columns), matrix.format)
            return values.conj() if matrix.traits & Trait.CONJUGATED else values

        def factor(scalar: Scalar) -> Array:
            values = np.array([scalar.value])
            if scalar.address:
                shape = [self.rows if scalar.step else 1]
                held = decode(strided(memory, scalar.address, scalar.format, shape, [scalar.step]), scalar.format)
                values = held.real * scalar.value.real + 1j * (held.imag * scalar.value.imag)
            return (values if self.number.is_complex else values.real).astype(self.number.numpy_type)[:, None]

        alpha, beta = factor(self.alpha), factor(self.beta)
        if self.depth and alpha.any():
            a, b = read(self.a, columns=self.depth), read(self.b, rows=self.depth)
            # Doubles hold sums of 8-bit products exactly, and NumPy has no fast product of integers.
            result = (a.astype("f8") @ b).astype("i8").astype("i4") if self.number == I32 else a @ b
            if (alpha != 1).any():
                result *= alpha
        else:
            result = np.zeros((count, self.rows, self.columns), alpha.dtype)
        if beta.any():
            result += np.where(beta == 0, beta, beta * read(self.c))
        if self.bias.address:
            result += read(self.bias, columns=1)
        if self.before_activation.address:
            encode(result, view(self.before_activation), self.before_activation.format)
        if self.activation == Activation.RELU:
            result = np.maximum(result, 0)
        elif self.activation == Activation.GELU:
            result /= 1 + np.exp(-1.5957691216057308 * (result + 0.044715 * result**3))  # the form with tanh
        encode(result, view(self.d), self.d.format)
