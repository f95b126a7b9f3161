"""Adapt the built-in sample network to a collection.

Tiles that are set aside choose among several tries. That flatters the winner, so `training.exact`
reports its gain on other images again.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples import builtin_network, encode_samples
from imgcomp.coders.samples.network.weights import (
    LONGEST_PERIOD,
    NO_ADAPTING,
    ROLES,
    USUAL_PERIOD,
)
from imgcomp.formats.model import ID_BYTES, Model
from imgcomp.learn.points import Progress, generator, no_progress
from imgcomp.options import DEFAULT_EFFORT
from imgcomp.threads import map_threads, spans
from imgcomp.training.reservoir import Reservoir
from imgcomp.training.samples.trainer import BATCH, POOL, Trainer, parameters_of, rates

_TILE_SHAPE = 8, 256, 256, 8  # at most; enough for the filters to settle, as they do in use
_SAMPLE_SIZE = 1 << 25  # samples that are kept
_TILE_OVERHEAD = 256  # in samples, for the work around each
_SET_ASIDE, _MOST_SET_ASIDE = 10, 1 << 22  # one run in so many, up to so many samples
_FEWEST_ALIGNED = 100  # pictures, to learn what is usual in each row and column
_PASSES = 1, 8, 60  # a small collection is soon learned by heart, so there each is tried
_MOST_EXAMPLES = 120_000_000
_ROUND_STEPS = 500
_RATE = 4e-3
_HASTE = 1  # less than the built-in networks', which have more to learn
_LEAST_GAIN = 0.002


class _Sample(NamedTuple):
    tiles: list[tuple[int, np.ndarray]]  # each after its run's number, in random order
    sizes: set[tuple[int, int]]  # two at most of the runs' heights and widths


def learn_sample_network(
    runs: Iterable[np.ndarray], bound: int, seed: int, threads: int, progress: Progress | None
) -> dict[str, np.ndarray]:
    """A model's arrays, from (pages, H, W, C) integers; none if they would not gain."""
    random = generator(seed)
    sample = _sample_tiles(runs, random)
    tiles, set_aside = _split(sample)
    if not tiles:
        return {}
    # Aligned pictures are small and read by the thousand, so they get the quicker network.
    # It adapts to each only if that gains. Others always do, which makes them safe on odd pictures.
    periods, builtin, hastes = max(sample.sizes), builtin_network(4), [NO_ADAPTING, _HASTE]
    if (
        len(sample.sizes) > 1
        or max(periods) > LONGEST_PERIOD
        or len(sample.tiles) < _FEWEST_ALIGNED
    ):
        periods, builtin, hastes = (USUAL_PERIOD, USUAL_PERIOD), builtin_network(5), [_HASTE]
    leads = sum(tile[0, :, :, 0].size for tile in tiles)
    counts = [count for count in (leads, sum(tile.size for tile in tiles) - leads) if count]
    start = [parameters_of(builtin, role, periods) for role in ROLES[: len(counts)]]

    def coded_size(model: Model | None) -> int:
        def encode(tile: np.ndarray) -> bytes:
            return encode_samples(tile, None, bound, DEFAULT_EFFORT, 1, model)

        return sum(len(data) for data in map_threads(encode, set_aside, threads))

    best, best_size = None, coded_size(None) - ID_BYTES * len(set_aside)
    tries, done = _PASSES if sum(counts) < POOL else _PASSES[-1:], 0.0
    for passes in tries:
        trainer = Trainer(start, random)
        for share in _fit(trainer, tiles, counts, passes, bound, threads):
            done += share * passes / sum(tries)
            (progress or no_progress)(min(done, 1))
        for haste in hastes:
            if (size := coded_size(model := trainer.model(haste))) < best_size * (1 - _LEAST_GAIN):
                best, best_size = model, size
    return dict(best.arrays) if best else {}


def _sample_tiles(runs: Iterable[np.ndarray], random: np.random.Generator) -> _Sample:
    kept = Reservoir[tuple[int, np.ndarray]](random, _SAMPLE_SIZE)
    sizes: set[tuple[int, int]] = set()
    for number, run in enumerate(runs):
        if len(sizes) < 2:
            sizes.add(run.shape[1:3])
        for window in product(*map(spans, run.shape, _TILE_SHAPE)):
            tile = run[window].astype(np.uint8 if run.dtype == bool else run.dtype)
            kept.add((number, tile), tile.size + _TILE_OVERHEAD)
    return _Sample(kept.drain(), sizes)


def _split(sample: _Sample) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Tiles to learn from and tiles to check on: of other runs, unless those are few."""
    keys = [number for number, _ in sample.tiles]
    if len(set(keys)) < _SET_ASIDE:
        keys = list(range(len(keys)))
    chosen = set(list(dict.fromkeys(keys))[::_SET_ASIDE])
    tiles, set_aside, room = [], [], _MOST_SET_ASIDE
    for key, (_, tile) in zip(keys, sample.tiles, strict=True):
        if key not in chosen:
            tiles.append(tile)
        elif room > 0:
            set_aside.append(tile)
            room -= tile.size + _TILE_OVERHEAD
    return tiles, set_aside


def _fit(
    trainer: Trainer,
    tiles: list[np.ndarray],
    counts: list[int],
    passes: int,
    bound: int,
    threads: int,
) -> Iterator[float]:
    """Yields each round's share of the work. `counts` are the samples of each role."""
    examples = min(passes * sum(counts), _MOST_EXAMPLES)
    rate = _RATE * (passes / _PASSES[-1]) ** 0.5
    rounds = -(-examples // (BATCH * _ROUND_STEPS))
    spacings = [count // POOL | 1 for count in counts]
    for tile in tiles:
        trainer.record(tile, bound, spacings)
    for index in range(rounds):
        for role, count in enumerate(counts):
            steps = -(-examples * count // (sum(counts) * rounds * BATCH))
            trainer.learn(role, rates(rate, index, rounds, steps), threads)
        if max(counts) > POOL:
            for tile in tiles[index % 8 :: 8]:
                trainer.record(tile, bound, spacings)
        yield 1 / rounds
