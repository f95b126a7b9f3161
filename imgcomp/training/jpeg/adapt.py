"""Adapt the built-in JPEG network to a collection, and check on files set aside that it gained."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.coefficients import count_blocks, default_model, encode_coefficients
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.options import DEFAULT_EFFORT, TrainOptions
from imgcomp.threads import map_threads
from imgcomp.training.exact_parts import SET_ASIDE, Outcome
from imgcomp.training.jpeg.tiles import Tile, tiles_of
from imgcomp.training.jpeg.trainer import ROUND_BLOCKS, Trainer
from imgcomp.training.reservoir import Reservoir

_SAMPLE_BLOCKS = 2_000_000  # 256 MB
_TILE_OVERHEAD = 8  # in blocks, for the objects around a tile's coefficients
_MOST_BLOCKS_SET_ASIDE = 200_000
_PASSES = 10
_MOST_BLOCKS_LEARNED = 10_000_000  # unless `epochs` asks for more
_RATE = 2e-4


class _Sample(NamedTuple):
    tiles: list[tuple[int, Tile]]  # each after its file's number, in random order
    files: int
    blocks: int


def learn_jpeg_network(
    files: Iterable[bytes], options: TrainOptions, threads: int, progress: Progress
) -> Outcome:
    """It has the built-in network's shape, and so its speed."""
    random, builtin = generator(options.seed), default_model()
    sample = _sample_tiles(files, random, threads)
    tiles, set_aside = _split(sample)
    if not tiles:
        return Outcome(sample.files)
    adapted = _adapt(builtin, tiles, options, random, threads, progress)
    before, after = (_coded_size(set_aside, model, threads) for model in (builtin, adapted))
    checked = _blocks(set_aside) / sample.blocks * sample.files
    return Outcome.of(sample.files, dict(adapted.arrays), before, after, checked, 1)


def _sample_tiles(files: Iterable[bytes], random: np.random.Generator, threads: int) -> _Sample:
    kept, usable, blocks = Reservoir[tuple[int, Tile]](random, _SAMPLE_BLOCKS), 0, 0
    for file in files:
        earlier_blocks = blocks
        for tile in tiles_of(file, threads):
            blocks += count_blocks(tile)
            kept.add((usable, tile), count_blocks(tile) + _TILE_OVERHEAD)
        usable += blocks > earlier_blocks
    return _Sample(kept.drain(), usable, blocks)


def _split(sample: _Sample) -> tuple[list[Tile], list[Tile]]:
    """Tiles to learn from and tiles to check on: of other files, unless there is only one."""
    keys = [file if sample.files > 1 else index for index, (file, _) in enumerate(sample.tiles)]
    distinct = sorted(set(keys))
    chosen = set(distinct[:: round(1 / SET_ASIDE)])
    tiles, set_aside, room = [], [], _MOST_BLOCKS_SET_ASIDE
    for key, (_, tile) in zip(keys, sample.tiles, strict=True):
        if key not in chosen:
            tiles.append(tile)
        elif room > 0:
            set_aside.append(tile)
            room -= count_blocks(tile)
    return tiles, set_aside


def _adapt(
    model: Model,
    tiles: list[Tile],
    options: TrainOptions,
    random: np.random.Generator,
    threads: int,
    progress: Progress,
) -> Model:
    trainer, blocks = Trainer.from_model(model), _blocks(tiles)
    passes = options.epochs or min(_PASSES, math.ceil(_MOST_BLOCKS_LEARNED / blocks))
    per_pass = math.ceil(blocks / ROUND_BLOCKS)
    rounds = passes * per_pass
    for index in range(rounds):
        if index % per_pass == 0:
            order = random.permutation(len(tiles))
        chosen = [tiles[number] for number in order[index % per_pass :: per_pass]]
        span = index / rounds, (index + 1) / rounds
        trainer.learn(chosen, options.learning_rate or _RATE, span, random, threads)
        progress(span[1])
    return trainer.model()


def _coded_size(tiles: list[Tile], model: Model, threads: int) -> int:
    return sum(
        map_threads(
            lambda tile: len(encode_coefficients(tile, model, DEFAULT_EFFORT, 1)), tiles, threads
        )
    )


def _blocks(tiles: list[Tile]) -> int:
    return sum(map(count_blocks, tiles))
