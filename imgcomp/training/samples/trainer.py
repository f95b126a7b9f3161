"""Fit a sample network to examples that the coder records."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from imgcomp.coders.samples.network.features import FEATURE_BITS, FEATURES
from imgcomp.coders.samples.network.guide import EXAMPLE_LENGTH, RECORDED
from imgcomp.coders.samples.network.layers import LAST_UNITS, LAYER_BITS
from imgcomp.coders.samples.network.mixture import CURVES, OUTPUTS, SCALES
from imgcomp.coders.samples.network.weights import (
    HASTE,
    NO_ADAPTING,
    ROLES,
    USUAL_PERIOD,
    Recorder,
    array_name,
    hidden_matrices,
    read_network,
)
from imgcomp.coders.samples.tiles import encode_tile
from imgcomp.coders.samples.wavefront import LANES
from imgcomp.formats.model import Model
from imgcomp.learn.adam import warm_then_decay
from imgcomp.learn.soap import Soap
from imgcomp.training.samples.gradients import CHUNK, Bench, Parameters, add_gradients

_SHARDS = 2  # of a batch, whatever the threads, so that sums come in one order
BATCH = _SHARDS * 16 * CHUNK
POOL = 1 << 20  # examples for each role, 160 MB
_LARGEST_BIAS, _LARGEST_WEIGHT, _LARGEST_OUTPUT_WEIGHT = 31.0, 7.9, 6.0
_SPARED_BITS = 3  # of a hidden weight, which stay zero to keep the model file small
_DECAY = 0.01  # of the matrices, for each unit of the rate


def untrained(widths: Sequence[int], random: np.random.Generator) -> Parameters:
    """The last unit starts as a constant, which spreads the curves from narrow to wide."""
    hidden = [random.normal(0, (1.5 / a) ** 0.5, (a, b)) for a, b in pairwise((FEATURES, *widths))]
    outputs, biases = np.zeros((LAST_UNITS, LANES)), np.zeros(sum(widths))
    hidden[-1][:, -1], biases[-1] = 0, 2
    outputs[-1, SCALES : SCALES + CURVES] = np.linspace(-0.5, 1, CURVES)
    embedding = np.zeros(USUAL_PERIOD * widths[0])
    return Parameters(biases, embedding, embedding, (*hidden, outputs))


def parameters_of(model: Model, role: str, periods: tuple[int, int]) -> Parameters:
    """With the rows' and columns' biases repeated to these periods."""

    def part(name: str, bits: int) -> np.ndarray:
        return model.arrays[array_name(role, name)] / 2.0**bits

    hidden = [matrix / 2.0**LAYER_BITS for matrix in hidden_matrices(model, role)]
    outputs = np.pad(part("outputs", LAYER_BITS), [(0, 0), (0, LANES - OUTPUTS)])
    rows, columns = (
        part(name, FEATURE_BITS).take(range(period), 0, mode="wrap").ravel()
        for name, period in zip(("rows", "columns"), periods, strict=True)
    )
    return Parameters(part("biases", FEATURE_BITS), rows, columns, (*hidden, outputs))


def _fixed(values: np.ndarray, bits: int, spared: int = 0) -> np.ndarray:
    return np.rint(values * 2.0 ** (bits - spared)).astype(np.int16) << spared


class _Learner:
    """One role's weights, and a pool of its latest examples."""

    def __init__(self, start: Parameters) -> None:
        limits = [_LARGEST_BIAS] * 3 + [_LARGEST_WEIGHT] * (len(start.matrices) - 1)
        self.optimiser = Soap(start.arrays, [*limits, _LARGEST_OUTPUT_WEIGHT])
        self.net = Parameters.of(self.optimiser.parameters)
        self.examples = np.empty((POOL, EXAMPLE_LENGTH), np.int32)
        self.counters = np.zeros(3, np.int64)
        self.benches = [Bench.fitting(self.net) for _ in range(_SHARDS)]
        self.spare_sums = Parameters.of([np.zeros_like(array) for array in self.net.arrays])

    @property
    def count(self) -> int:
        return min(int(self.counters[RECORDED]), POOL)

    def step(self, picks: np.ndarray, rate: float, pool: ThreadPoolExecutor | None) -> float:
        sums = Parameters.of(self.optimiser.gradients)
        first, second = (
            partial(add_gradients, self.net, self.examples, *shard)
            for shard in zip(picks, self.benches, (sums, self.spare_sums), strict=True)
        )
        finish = pool.submit(second).result if pool else second
        bits = first() + finish()
        for own, more in zip(sums.arrays, self.spare_sums.arrays, strict=True):
            own += more
            more.fill(0)
        self.optimiser.step(rate)
        for matrix in self.net.matrices:
            matrix *= np.float32(1 - _DECAY * rate)
        return bits / BATCH

    def arrays(self) -> dict[str, np.ndarray]:
        *hidden, outputs = self.net.matrices
        rows, columns = (
            _fixed(embedding.reshape(-1, hidden[0].shape[1]), FEATURE_BITS, _SPARED_BITS)
            for embedding in (self.net.rows, self.net.columns)
        )
        return {
            "widths": np.array([matrix.shape[1] for matrix in hidden], np.int16),
            "hidden": _fixed(np.concatenate(hidden, axis=None), LAYER_BITS, _SPARED_BITS),
            "biases": _fixed(self.net.biases, FEATURE_BITS),
            "rows": rows,
            "columns": columns,
            "outputs": _fixed(outputs[:, :OUTPUTS], LAYER_BITS),
        }


class Trainer:
    def __init__(self, roles: list[Parameters], random: np.random.Generator) -> None:
        self._learners, self._random = list(map(_Learner, roles)), random
        self._network = read_network(self.model(NO_ADAPTING))

    def model(self, haste: int) -> Model:
        arrays = {HASTE: np.array(haste, np.int32)}
        for role, learner in zip(ROLES, self._learners, strict=False):
            arrays |= {array_name(role, name): array for name, array in learner.arrays().items()}
        return Model("samples", "exact", arrays)

    def record(self, tile: np.ndarray, bound: int, spacings: Iterable[int]) -> None:
        """Make an example of every so many samples, for each role, of a (pages, H, W, C) tile."""
        recorders = [
            Recorder(learner.examples, learner.counters, spacing)
            for learner, spacing in zip(self._learners, spacings, strict=True)
        ]
        encode_tile(tile, None, bound, 0, self._network._replace(recorders=recorders))

    def learn(self, role: int, rates: np.ndarray, threads: int) -> float:
        """Take a step at each rate. Returns roughly the bits of an example."""
        learner, bits = self._learners[role], 0.0
        with ThreadPoolExecutor(1) as pool:
            for rate in rates if learner.count else ():
                picks = self._random.integers(learner.count, size=(_SHARDS, BATCH // _SHARDS))
                bits += learner.step(picks, rate, pool if threads > 1 else None)
        return bits / len(rates)


def rates(peak: float, index: int, rounds: int, steps: int) -> np.ndarray:
    """For the `steps` of one of so many rounds."""
    return peak * warm_then_decay((index + np.arange(steps) / steps) / rounds)
