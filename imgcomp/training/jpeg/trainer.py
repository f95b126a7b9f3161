"""A JPEG network in floats, which learns from rounds of tiles and rounds itself to a model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from imgcomp.coders.jpeg.component_planes import planes_of
from imgcomp.coders.jpeg.context import FEATURE_BITS, LEAD_HINTS
from imgcomp.coders.jpeg.inference import GAIN_UNIT
from imgcomp.coders.jpeg.symbols import (
    MEAN_BITS,
    SCALES_PER_OCTAVE,
    SYMBOLS,
    TAILS,
    UNIT_SCALE,
    symbol_of,
    table_numbers,
    to_distances,
)
from imgcomp.coders.jpeg.weights import LAYER_BITS, ROLES, ROW_BITS, Weights, array_shapes, roles_of
from imgcomp.coders.jpeg.zigzag import DIAGONAL_STARTS, DIAGONALS
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import inline, kernel
from imgcomp.jit.vectors import Vector, splat, total
from imgcomp.learn.adam import warm_then_decay
from imgcomp.learn.soap import Soap
from imgcomp.primitives.rans import TOTAL
from imgcomp.primitives.tokens import bounds_from_table, table_from_counts
from imgcomp.threads import map_threads
from imgcomp.training.jpeg.examples import Examples, gather_examples
from imgcomp.training.jpeg.gradients import (
    BATCH,
    ERROR,
    OCTAVES,
    TAIL,
    Batch,
    backward,
    fill_batch,
    forward,
    new_batch,
)
from imgcomp.training.jpeg.likelihood import initial_probabilities, stop_slots
from imgcomp.training.jpeg.tiles import Tile

ROUND_BLOCKS = 150_000  # are shuffled together. Their contexts take 2 kB each
# Each array's fraction bits, and how many of them are used: the rest would only fill the file.
_PRECISION = {
    "filters": (LAYER_BITS, 11),
    "trunk": (LAYER_BITS, 9),
    "mixers": (LAYER_BITS, 8),
    "hint_weights": (ROW_BITS, 10),
    "hint_biases": (FEATURE_BITS, 8),
    "updates": (ROW_BITS, 10),
    "outputs": (ROW_BITS, 10),
    "stops": (ROW_BITS, 10),
    "stop_biases": (FEATURE_BITS, 8),
}
_PRIOR_COUNT = 1000  # a table's earlier shape weighs as much as this many symbols
_COUNTED_FROM = 0.75  # of the training: symbols count once the weights have nearly settled


class Shape(NamedTuple):
    """Of one role's network."""

    width: int
    mixed_diagonals: Sequence[int]


class TrainableRole:
    """The lead's weights or the followers', with their optimiser."""

    def __init__(
        self, name: str, arrays: Mapping[str, np.ndarray], mixer_numbers: np.ndarray
    ) -> None:
        self._prefix = f"jpeg_{name}_"
        limits = [0.99 * 2.0 ** (15 - _PRECISION[array][0]) for array in arrays]
        self.optimiser = Soap(list(arrays.values()), limits)
        self._weights, self._slopes = (
            Weights(mixer_numbers=mixer_numbers, **dict(zip(arrays, views, strict=True)))
            for views in (self.optimiser.parameters, self.optimiser.gradients)
        )
        self._batch = new_batch(self._weights)

    @classmethod
    def from_scratch(cls, shape: Shape, name: str, random: np.random.Generator) -> Self:
        shapes = array_shapes(name, shape.width, len(shape.mixed_diagonals))
        arrays = {array: random.normal(0, 0.02, lengths) for array, lengths in shapes.items()}
        arrays["filters"] *= 5
        arrays["trunk"] *= 2
        arrays["trunk"][:, GAIN_UNIT] = 0
        arrays["updates"][0] *= 5
        arrays["outputs"] /= 4
        arrays["hint_weights"][:LEAD_HINTS] += 0.15
        arrays["hint_biases"] -= 1
        numbers = np.full(DIAGONALS, -1, np.int8)
        numbers[list(shape.mixed_diagonals)] = range(len(shape.mixed_diagonals))
        return cls(name, arrays, numbers)

    @classmethod
    def from_model(cls, model: Model, name: str) -> Self:
        stored = {key.removeprefix(f"jpeg_{name}_"): value for key, value in model.arrays.items()}
        arrays = {array: stored[array] / 2**bits for array, (bits, _) in _PRECISION.items()}
        return cls(name, arrays, stored["mixer_numbers"].copy())

    def arrays(self) -> dict[str, np.ndarray]:
        """In fixed point, as a model holds them."""
        arrays = {"mixer_numbers": self._weights.mixer_numbers}
        for name, (bits, used) in _PRECISION.items():
            whole = np.rint(getattr(self._weights, name) * 2**used).astype(np.int16)
            arrays[name] = whole << (bits - used)
        return {self._prefix + name: array for name, array in arrays.items()}

    def find_slopes(self, examples: Examples, rows: np.ndarray, counts: np.ndarray | None) -> float:
        """Add a batch's gradients to the optimiser's, and its symbols to `counts`. Returns bits."""
        counts = np.empty((0, SYMBOLS), np.int64) if counts is None else counts
        return _find_slopes(self._weights, examples, rows, self._batch, self._slopes, counts)


class Trainer:
    def __init__(self, roles: Sequence[TrainableRole], probabilities: np.ndarray) -> None:
        self._roles, self._probabilities = roles, probabilities
        self._counts = np.zeros((len(roles), probabilities.size // SYMBOLS, SYMBOLS), np.int64)

    @classmethod
    def from_scratch(cls, shapes: Sequence[Shape], random: np.random.Generator) -> Self:
        """With the lead's shape and, if there are to be followers, theirs."""
        pairs = zip(shapes, ROLES, strict=False)
        return cls(
            [TrainableRole.from_scratch(*pair, random) for pair in pairs], initial_probabilities()
        )

    @classmethod
    def from_model(cls, model: Model) -> Self:
        slots = np.diff(bounds_from_table(model.arrays["jpeg_tables"]).astype(np.int64))
        return cls(
            [TrainableRole.from_model(model, name) for name in roles_of(model)], slots / TOTAL
        )

    def learn(
        self,
        tiles: Sequence[Tile],
        rate: float,
        span: tuple[float, float],
        random: np.random.Generator,
        threads: int,
    ) -> list[float]:
        """One pass over the tiles, which makes up this `span` of the training, from 0 to 1.

        Returns each role's bits a block.
        """
        randoms = random.spawn(len(self._roles))
        planes = [plane for tile in tiles for plane in planes_of(tile, len(self._roles) > 1)]

        def learn_role(number: int) -> float:
            role, bits = self._roles[number], 0.0
            examples = gather_examples([p for p in planes if min(p.number, 1) == number])
            batches = _batches(examples.lengths, randoms[number])
            done = np.linspace(*span, len(batches), endpoint=False)
            for rows, factor, share in zip(batches, warm_then_decay(done), done, strict=True):
                counts = self._counts[number] if share > _COUNTED_FROM else None
                bits += role.find_slopes(examples, rows, counts)
                role.optimiser.step(rate * factor)
            return bits / max(batches.size, 1)

        return map_threads(learn_role, range(len(self._roles)), threads)

    def model(self) -> Model:
        counts = self._probabilities * _PRIOR_COUNT
        counts += self._counts.sum(axis=0).reshape(counts.shape)
        arrays = {"jpeg_tables": table_from_counts(counts), "jpeg_stop_slots": stop_slots()}
        for role in self._roles:
            arrays |= role.arrays()
        return Model("jpeg", "exact", arrays)


def _batches(lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(batches, BATCH) rows of the examples at random, each batch with its longest blocks first."""
    rows = random.permutation(len(lengths))[: len(lengths) // BATCH * BATCH].reshape(-1, BATCH)
    return np.take_along_axis(rows, np.argsort(-lengths[rows], axis=1, kind="stable"), axis=1)


@kernel
def _find_slopes(
    weights: Weights,
    examples: Examples,
    rows: np.ndarray,
    batch: Batch,
    slopes: Weights,
    counts: np.ndarray,
) -> float:
    """Also adds the batch's symbols to `counts`, unless that is empty. Returns its bits."""
    fill_batch(weights, examples, rows, batch)
    bits = forward(weights, batch)
    if len(counts):
        _count_symbols(examples, rows, batch, counts)
    backward(weights, batch, slopes)
    return bits


@inline
def _count_symbols(examples: Examples, rows: np.ndarray, batch: Batch, counts: np.ndarray) -> None:
    for block, row in enumerate(rows):
        for index in range(DIAGONAL_STARTS[examples.lengths[row]]):
            terms, value = batch.terms[index], examples.blocks[row, index]
            mean = _lane(np.rint((value - terms[ERROR, block]) * (1 << MEAN_BITS)))
            scale = _lane(terms[OCTAVES, block] * SCALES_PER_OCTAVE + UNIT_SCALE)
            table = total(table_numbers(scale, _lane(terms[TAIL, block] + TAILS // 2), mean))
            counts[table, symbol_of(total(to_distances(_lane(value), mean)), table)] += 1


@inline
def _lane(value: float) -> Vector:
    return splat(np.int32(value), 1)
