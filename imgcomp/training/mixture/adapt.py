"""Adapt the built-in mixture to a collection, and check on images set aside that it gained."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from imgcomp.coders.mixture.weights import SIDE
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.options import TrainOptions
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.augmentation import is_small, jittered, regridded
from imgcomp.training.mixture.classes import confined
from imgcomp.training.mixture.from_scratch import TILE_SIDE, TRAINING_EFFORT
from imgcomp.training.mixture.recorded_blocks import Blocks
from imgcomp.training.mixture.recording import draw_tasks, record
from imgcomp.training.mixture.resizing import with_phases
from imgcomp.training.mixture.trainable import (
    Parts,
    Round,
    TrainableMixture,
    positions_of,
    with_classes,
)
from imgcomp.training.mixture.validation import Curve, Validation
from imgcomp.training.mixture.weight_scales import to_floats
from imgcomp.training.sample import Sample, sample_tiles

_SAMPLE_BYTES = 256 << 20
_SET_ASIDE = 0.1
_MOST_BLOCKS_SET_ASIDE = 20_000
_BLOCKS_PER_CLASS = 600  # a class needs about this many to beat sharing another's weights
_ALIGNED_BLOCKS_PER_CLASS = 170
# A class takes 6 to 8 kB, and all else up to 130 kB. Aligned pictures gain much more from each.
_FEWEST_CLASSES, _MOST_CLASSES, _MOST_ALIGNED_CLASSES = 8, 52, 120
_FOLLOWERS_SHARE = 0.2  # of the classes that are refitted
_PHASES = (4, 4), (0, 0), (0, 4), (4, 0)
_ALIGNED_PHASES = 2  # the first few: thumbnails are to be quick to read
_PRIOR_BLOCKS, _ALIGNED_PRIOR_BLOCKS = 400, 60  # what a class's last fit weighs in the next
_JITTERED_SHARE = 0.85
_ROUNDS = 20
_MOST_BLOCKS_PER_ROUND = 80_000
_PASSES_PER_ROUND = 2  # of a small collection
_CHECKS = 2
_RATE = 0.003
_SMALLEST_GAIN = 0.005


def adapt_builtin(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    threads: int,
    progress: Progress,
    with_curve: bool,
) -> tuple[Model, list[Picture]]:
    """The best model seen, the built-in one unless another beat it, and the tiles set aside."""
    random, builtin = generator(options.seed), builtin_model()
    sample = sample_tiles(pages, TILE_SIDE, _SAMPLE_BYTES, random)
    pictures, set_aside = _split(sample)
    best, gain, saved_per_pixel = builtin, 0.0, 0.0
    notes: dict[str, Any] = {**sample.notes(), "seed": int(options.seed)}
    if pictures:
        validation = Validation(set_aside, builtin, threads)
        curve = Curve(set_aside, builtin, threads) if with_curve else None
        blocks = min(_blocks(pictures) * _PASSES_PER_ROUND, _MOST_BLOCKS_PER_ROUND)
        trainable = _sized_trainable(builtin, pictures, blocks, random, threads)
        rounds = options.epochs or _ROUNDS
        prior_blocks: float = _ALIGNED_PRIOR_BLOCKS if trainable.aligned_size else _PRIOR_BLOCKS
        prior_blocks *= max(blocks / _blocks(pictures), 1)  # a block seen twice is no surer
        for index in range(rounds):
            done = index / rounds
            # Thumbnails have few blocks each. The last rounds see them as they really are.
            augment = jittered if trainable.aligned_size and done < _JITTERED_SHARE else regridded
            tasks = draw_tasks(pictures, blocks, augment, random)
            model = trainable.model(min(0.6 + done, 1))
            if curve:
                curve.add(model)
            recording = record(model, tasks, TRAINING_EFFORT, threads)
            rate = (options.learning_rate or _RATE) * min((index + 1) / 2, 1.02 - done)
            # Classes slow down and then stop, so that the networks can settle on them.
            settings = Round(rate, prior_blocks * 20**done if done < 0.8 else None, 0.8)
            trainable.learn(recording, settings, random, threads)
            if (rounds - 1 - index) % math.ceil(rounds / _CHECKS) == 0:
                found = validation.gain_of(model := trainable.model())
                if found > max(gain, _SMALLEST_GAIN):
                    best, gain, saved_per_pixel = model, found, found * validation.bytes_per_pixel
            progress((index + 1) / rounds)
        if curve:
            curve.add(model)
            notes["curve"] = curve.note("bytes of tiles set aside, % of the built-in model's")
    summary = _summary(best, gain, saved_per_pixel * sample.pixels / sample.pages, bool(pictures))
    notes |= {"gain": round(gain, 4), "summary": summary}
    return Model(best.method, best.kind, best.arrays, notes, best.base), set_aside


def _split(sample: Sample) -> tuple[list[Picture], list[Picture]]:
    """Tiles to learn from and tiles to check on: of other images, unless there is only one."""
    keys = [tile.page if sample.pages > 1 else index for index, tile in enumerate(sample.tiles)]
    wanted = min(
        _SET_ASIDE * _blocks([tile.picture for tile in sample.tiles]), _MOST_BLOCKS_SET_ASIDE
    )
    most_keys, set_aside = math.ceil(_SET_ASIDE * len(set(keys))), []
    chosen: set[int] = set()
    for key, tile in zip(keys, sample.tiles, strict=True):
        if wanted > 0 and (key in chosen or len(chosen) < most_keys):
            chosen.add(key)
            set_aside.append(tile.picture)
            wanted -= _blocks([tile.picture])
    rest = [tile.picture for key, tile in zip(keys, sample.tiles, strict=True) if key not in chosen]
    return rest, set_aside


def _sized_trainable(
    builtin: Model, pictures: list[Picture], blocks: int, random: np.random.Generator, threads: int
) -> TrainableMixture:
    """Only the classes that the collection uses most will change. A grey one has no follower."""
    parts, size = to_floats(builtin.arrays), _aligned_size(pictures)
    if all(picture.pixels.shape[2] == 1 for picture in pictures):
        parts = {name: arrays for name, arrays in parts.items() if not name.startswith("follower")}
    phases = _PHASES[:_ALIGNED_PHASES] if size else _PHASES
    parts["lead_restorer"] = with_phases(parts["lead_restorer"], phases)
    offered = len(parts["lead"]["bases"])
    if size:
        positions = max(-(-max(size) // SIDE), positions_of(parts))
        parts = with_classes(parts, np.arange(offered), positions)
    trainable = TrainableMixture(parts, size, builtin)
    tasks = draw_tasks(pictures, blocks, regridded, random)
    lead = record(trainable.model(), tasks, TRAINING_EFFORT, threads).blocks[0]
    count = _blocks(pictures) // (_ALIGNED_BLOCKS_PER_CLASS if size else _BLOCKS_PER_CLASS)
    count = min(max(count, _FEWEST_CLASSES), _MOST_ALIGNED_CLASSES if size else _MOST_CLASSES)
    if size:
        return _for_aligned(parts, size, builtin, lead, count)
    busiest = np.argsort(-lead.work_by_class(offered), kind="stable")
    followers = round(count * _FOLLOWERS_SHARE) * ("follower" in parts)
    trainable.refitted = [busiest[: count - followers], busiest[:followers]]
    return trainable


def _for_aligned(
    parts: Parts, size: tuple[int, int], builtin: Model, lead: Blocks, count: int
) -> TrainableMixture:
    """Only the classes that are used most. Blocks that the pictures' edges cut get their own."""
    offered, positions = len(parts["lead"]["bases"]), positions_of(parts)
    row, column = np.divmod(lead.embedded[:, 3] - 3 * (offered + 1), positions)
    cut = 2 * (row == size[0] // SIDE) + (column == size[1] // SIDE)
    pairs, uses = np.unique(cut * offered + lead.classes, return_counts=True)
    cuts, kept = np.divmod(pairs[np.argsort(-uses, kind="stable")[:count]], offered)
    trainable = TrainableMixture(with_classes(parts, kept, positions), size, builtin)
    rows, columns = (
        np.where(cuts & bit, side % SIDE, SIDE) for bit, side in zip((2, 1), size, strict=True)
    )
    trainable.classes = [confined(classes, rows, columns) for classes in trainable.classes]
    return trainable


def _aligned_size(pictures: list[Picture]) -> tuple[int, int] | None:
    """The size of a collection of small pictures that nearly all have one size."""
    (height, width), count = Counter(p.pixels.shape[:2] for p in pictures).most_common(1)[0]
    is_aligned = count > 0.9 * len(pictures) and is_small(np.empty((height, width)))
    return (height, width) if is_aligned else None


def _blocks(pictures: list[Picture]) -> int:
    return sum(picture.pixels[::SIDE, ::SIDE, 0].size for picture in pictures)


def _summary(model: Model, gain: float, saved_per_image: float, was_tried: bool) -> list[str]:
    if not was_tried:
        return ["This is the built-in model: the input is too small to learn from and check on."]
    if gain == 0:
        return ["This is the built-in model: training did not beat it on the images set aside."]
    size = len(model.to_embedded_bytes())
    return [
        f"On images set aside, files are {gain:.1%} smaller than with the built-in model.",
        f"At -q 70, the model's own {size:,} bytes are repaid after about "
        f"{math.ceil(size / saved_per_image):,} images.",
    ]
