"""A training step as a list of matrix operations, which one launch runs for many steps.

An operation takes a microsecond, and a launch from Python a hundred. All matrices lie in one
float32 arena, and the host names a matrix by an array of its places there, so that numpy can
transpose, slice and broadcast it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.errors import LimitError
from imgcomp.jit.cuda.runtime import (
    TEAM,
    DeviceArray,
    cuda,
    device_function,
    gpu_kernel,
    upload,
)
from imgcomp.learn.adam import MEAN_DECAY, SQUARE_DECAY, TINY, Adam
from imgcomp.learn.cuda.teams import CHUNK, column_bits, column_total

Places = np.ndarray

PRODUCT, ELEMENTWISE, WIDTHS = range(3)
_MOST_OPERATIONS = 64
# An operation's fields. A matrix takes three: its first place, and its strides down and across.
_KIND, _ROWS, _COLUMNS, _DEPTH, _COLUMN_BITS, _FIRST_BLOCK, _ENDS_STAGE = range(7)
_OUT, _LEFT, _RIGHT, _BASE, _GATE, _FIELDS = range(7, 23, 3)


class Operation(NamedTuple):
    """out = factor · (left ⊙ right) + keep · base, but zero where `gate` is not above zero.

    ⊙ is the matrix product, the elementwise one, or for WIDTHS right / √(1 + left²).
    If `gate` is `out`, the result is its own gate, which is ReLU.
    """

    kind: int
    out: Places
    left: Places
    right: Places
    base: Places | None = None
    gate: Places | None = None
    factor: float = 1
    keep: float = 1


# A block takes a row through a whole chain, so an operation may read the same row of earlier
# results. Anything else must come from an earlier stage.
Chain = list[Operation]
Stage = list[Chain]


class Arena:
    """Starts with Adam's parameters, gradients, means and squares."""

    def __init__(self, adam: Adam) -> None:
        self.adam, self.size = adam, 0
        self.contents: list[np.ndarray] = []
        self.mirrors = self.add(np.concatenate(adam[:4]))[: len(adam.parameters)].copy()
        self.zero, self.one = self.add(np.zeros((1, 1))), self.add(np.ones((1, 1)))

    def add(self, values: np.ndarray) -> Places:
        self.contents.append(values.astype(np.float32).ravel())
        self.size += values.size
        if self.size >= 1 << 31:
            raise LimitError("the network is too large for the GPU; use `device='cpu'`")
        return np.arange(self.size - values.size, self.size).reshape(values.shape)

    def room(self, rows: int, columns: int) -> Places:
        return self.add(np.zeros((rows, columns)))

    def transposed(self, weights: Places) -> Places:
        """A copy that follows the parameters. Products are slow on a mere transposed view."""
        copy = self.add(self.adam.parameters[weights.T])
        self.mirrors[weights] = copy.T
        return copy


class Code(NamedTuple):
    fields: DeviceArray  # (operations, _FIELDS) int32
    scalars: DeviceArray  # (operations, 2) float32: factor and keep
    mirrors: DeviceArray  # for each parameter, a second place to write it
    inputs: int  # the first place of the matrix that takes a batch's points
    drawn: int  # and of the one that takes its draws


class Program:
    """Each step fills `inputs` and `drawn`, runs the stages, and applies Adam."""

    def __init__(
        self, arena: Arena, stages: Sequence[Stage], inputs: Places, drawn: Places
    ) -> None:
        fields, scalars = [], []
        for stage in stages:
            first_block = 0
            for chain in stage:
                needed = [operation for operation in chain if operation.out.size]
                fields += [_fields(arena, operation, first_block) for operation in needed]
                scalars += [(operation.factor, operation.keep) for operation in needed]
                first_block += len(needed[0].out) if needed else 0
            fields[-1][_ENDS_STAGE] = 1
        assert len(fields) <= _MOST_OPERATIONS
        self._code = Code(
            upload(np.array(fields, np.int32)),
            upload(np.array(scalars, np.float32)),
            upload(arena.mirrors.astype(np.int32)),
            int(inputs[0, 0]),
            int(drawn[0, 0]),
        )
        self._adam, self._arena = arena.adam, upload(np.concatenate(arena.contents))

    def run(
        self,
        points: DeviceArray,
        batches: DeviceArray,
        draws: np.ndarray,
        rates: np.ndarray,
        damping: float,
    ) -> None:
        """`draws` is (steps, batch, any) float32. The host's parameters and gradients follow."""
        adam = self._adam
        steps = adam.steps[0] + 1 + np.arange(len(rates))
        sizes = rates * np.sqrt(1 - SQUARE_DECAY**steps) / (1 - MEAN_DECAY**steps)
        schedule = upload(draws), upload(sizes.astype(np.float32))
        _run.persist(self._arena, self._code, points, batches, *schedule, damping)
        adam.steps[0] = steps[-1]
        results = self._arena[: 2 * len(adam.parameters)].copy_to_host()
        adam.parameters[:], adam.gradients[:] = results.reshape(2, -1)


def _fields(arena: Arena, operation: Operation, first_block: int) -> list[int]:
    kind, out, left, right, base, gate, _, _ = operation
    if kind != PRODUCT:
        left, right = np.broadcast_to(left, out.shape), np.broadcast_to(right, out.shape)
    base = np.broadcast_to(arena.zero if base is None else base, out.shape)
    gate = np.broadcast_to(arena.one if gate is None else gate, out.shape)
    places = [field for matrix in (out, left, right, base, gate) for field in _place(matrix)]
    return [kind, *out.shape, left.shape[1], column_bits(out.shape[1]), first_block, 0, *places]


def _place(matrix: Places) -> tuple[int, int, int]:
    if not matrix.size:
        return 0, 0, 0
    first = int(matrix[0, 0])
    return first, int(matrix[:2, 0][-1]) - first, int(matrix[0, :2][-1]) - first


@gpu_kernel(TEAM)
def _run(
    arena: DeviceArray,
    code: Code,
    points: DeviceArray,
    batches: DeviceArray,
    draws: DeviceArray,
    sizes: DeviceArray,
    damping: float,
) -> None:
    """Run the program and a step of Adam for each row of `batches`, at its size in `sizes`.

    Every matrix lies in the flat float32 `arena`. `draws` is (steps, batch, values).
    """
    fields = cuda.shared.array((_MOST_OPERATIONS, _FIELDS), np.int32)
    scalars = cuda.shared.array((_MOST_OPERATIONS, 2), np.float32)
    parts = cuda.shared.array(TEAM, np.float32)
    grid, thread, blocks = cuda.cg.this_grid(), cuda.threadIdx.x, cuda.gridDim.x
    for index in range(thread, code.fields.shape[0], TEAM):
        for field in range(_FIELDS):
            fields[index, field] = code.fields[index, field]
        fields[index, _FIRST_BLOCK] = (cuda.blockIdx.x - code.fields[index, _FIRST_BLOCK]) % blocks
        scalars[index, 0], scalars[index, 1] = code.scalars[index, 0], code.scalars[index, 1]
    for step in range(batches.shape[0]):
        for row in range(cuda.blockIdx.x, batches.shape[1], blocks):
            _copy(points[batches[step, row]], arena, code.inputs + row * points.shape[1])
            _copy(draws[step, row], arena, code.drawn + row * draws.shape[2])
        cuda.syncthreads()
        for index in range(code.fields.shape[0]):
            row = fields[index, _FIRST_BLOCK]  # by now, this block's first row
            while row < fields[index, _ROWS]:
                _operate(parts, arena, fields[index], scalars[index], row)
                row += blocks
            if fields[index, _ENDS_STAGE]:
                grid.sync()
        _adam_step(arena, code.mirrors, sizes[step], np.float32(damping))
        grid.sync()


@device_function
def _copy(values: DeviceArray, arena: DeviceArray, first: int) -> None:
    """One row into the arena, by the whole block."""
    for column in range(cuda.threadIdx.x, values.shape[0], TEAM):
        arena[first + column] = values[column]


@device_function
def _at(fields: DeviceArray, matrix: int, row: int, column: int) -> np.uint32:
    """Unsigned and narrow, which spares the arithmetic of 64 bits and of negative indices."""
    return np.uint32(fields[matrix] + row * fields[matrix + 1] + column * fields[matrix + 2])


@device_function
def _operate(
    parts: DeviceArray, arena: DeviceArray, fields: DeviceArray, scalars: DeviceArray, row: int
) -> None:
    """One row of one operation's result, by the whole block. `parts` is shared room for sums."""
    thread, width, depth = cuda.threadIdx.x, fields[_COLUMNS], fields[_DEPTH]
    bits, start = fields[_COLUMN_BITS], 0
    while start < width:
        column, total = start + (thread & (1 << bits) - 1), np.float32(0)
        writes = thread >> bits == 0 and column < width
        base = gate = total
        if writes:  # asked for early, so that they arrive while the product is taken
            base, gate = (
                arena[_at(fields, _BASE, row, column)],
                arena[_at(fields, _GATE, row, column)],
            )
        if fields[_KIND] == PRODUCT:
            first = (thread >> bits) * CHUNK if column < width else depth
            left_step, right_step = fields[_LEFT + 2], fields[_RIGHT + 1]
            while first < depth:
                left, right = _at(fields, _LEFT, row, first), _at(fields, _RIGHT, first, column)
                for term in range(CHUNK):
                    factor = arena[np.uint32(left + term * left_step)]
                    total += factor * arena[np.uint32(right + term * right_step)]
                first += (TEAM >> bits) * CHUNK
            total = column_total(parts, total, bits, depth)
        elif writes:
            total = arena[_at(fields, _LEFT, row, column)]
            if fields[_KIND] == WIDTHS:
                total = np.float32(1) / np.float32(math.sqrt(np.float32(1) + total * total))
            total *= arena[_at(fields, _RIGHT, row, column)]
        if writes:
            total = scalars[0] * total + scalars[1] * base
            gate = total if fields[_GATE] == fields[_OUT] else gate
            arena[_at(fields, _OUT, row, column)] = total if gate > 0 else np.float32(0)
        cuda.syncthreads()
        start += 1 << bits


@device_function
def _adam_step(arena: DeviceArray, mirrors: DeviceArray, size: float, floor: float) -> None:
    """The arena starts with weights, gradients, means and squares. `mirrors` says where each weight
    is kept a second time.
    """
    count, tiny = mirrors.shape[0], np.float32(TINY)
    for index in range(cuda.grid(1), count, cuda.gridsize(1)):
        weight, gradient = arena[index], arena[count + index]
        mean, square, mirror = arena[2 * count + index], arena[3 * count + index], mirrors[index]
        mean += (gradient - mean) * np.float32(1 - MEAN_DECAY)
        mean = mean if abs(mean) > tiny else np.float32(0)
        square += (gradient * gradient + tiny - square) * np.float32(1 - SQUARE_DECAY)
        weight -= size * mean / (np.float32(math.sqrt(square)) + floor)
        arena[2 * count + index], arena[3 * count + index] = mean, square
        arena[index] = arena[mirror] = weight
