"""Adapt the built-in JPEG network to a collection, and check on files set aside that it gained."""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg.coefficients import count_blocks, default_model, encode_coefficients
from imgcomp.errors import ImageError
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.options import DEFAULT_EFFORT, TrainOptions
from imgcomp.threads import map_threads
from imgcomp.training.jpeg.tiles import Tile, tiles_of
from imgcomp.training.jpeg.trainer import ROUND_BLOCKS, Trainer

_SAMPLE_BLOCKS = 2_000_000  # 256 MB
_TILE_OVERHEAD = 8  # in blocks, for the objects around a tile's coefficients
_SET_ASIDE = 0.1
_MOST_BLOCKS_SET_ASIDE = 200_000
_PASSES = 10
_MOST_BLOCKS_LEARNED = 10_000_000  # unless `epochs` asks for more
_RATE = 2e-4
_SMALLEST_GAIN = 0.002


class _Sample(NamedTuple):
    tiles: list[tuple[int, Tile]]  # each after its file's number, in random order
    files: int
    blocks: int


def train_jpeg_model(
    files: Iterable[bytes], options: TrainOptions, threads: int, progress: Progress
) -> Model:
    """The adapted model, or the built-in one if that is as good."""
    random, best = generator(options.seed), default_model()
    sample = _sample_tiles(files, random, threads)
    tiles, set_aside = _split(sample)
    gain, summary = (
        0.0,
        ["This is the built-in model: the input is too small to learn from and check on."],
    )
    if tiles:
        adapted = _adapt(best, tiles, options, random, threads, progress)
        before, after = (_coded_size(set_aside, model, threads) for model in (best, adapted))
        summary = ["This is the built-in model: training did not beat it on the images set aside."]
        if after < before * (1 - _SMALLEST_GAIN):
            best, gain, size = adapted, 1 - after / before, len(adapted.to_embedded_bytes())
            saved_per_file = (before - after) / _blocks(set_aside) * sample.blocks / sample.files
            summary = [
                f"On images set aside, files are {gain:.1%} smaller than with the built-in model.",
                f"The model's own {size:,} bytes are repaid after about "
                f"{math.ceil(size / saved_per_file):,} images.",
            ]
    notes = {
        "images": sample.files,
        "seed": int(options.seed),
        "gain": round(gain, 4),
        "summary": summary,
    }
    return Model(best.method, best.kind, best.arrays, notes)


def _sample_tiles(files: Iterable[bytes], random: np.random.Generator, threads: int) -> _Sample:
    """Each tile draws a random key, and the highest keys that fit stay."""
    kept: list[tuple[float, int, int, Tile]] = []
    usable = blocks = held = 0
    for file in files:
        earlier_blocks = blocks
        for tile in tiles_of(file, threads):
            blocks += count_blocks(tile)
            held += count_blocks(tile) + _TILE_OVERHEAD
            heapq.heappush(kept, (random.random(), blocks, usable, tile))
            while held > _SAMPLE_BLOCKS:
                held -= count_blocks(heapq.heappop(kept)[-1]) + _TILE_OVERHEAD
        usable += blocks > earlier_blocks
    if not kept:
        raise ImageError("there are no JPEG files to train on whose coefficients can be coded")
    return _Sample([(file, tile) for *_, file, tile in sorted(kept)], usable, blocks)


def _split(sample: _Sample) -> tuple[list[Tile], list[Tile]]:
    """Tiles to learn from and tiles to check on: of other files, unless there is only one."""
    keys = [file if sample.files > 1 else index for index, (file, _) in enumerate(sample.tiles)]
    distinct = sorted(set(keys))
    chosen = set(distinct[:: round(1 / _SET_ASIDE)])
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
