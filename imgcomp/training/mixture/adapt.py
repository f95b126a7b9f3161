"""Adapt the built-in mixture to a collection, and check on images set aside that it gained."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import ROLES, SIDE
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
from imgcomp.training.mixture.resizing import Phases, with_phases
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
_FEWEST_CLASSES = 8
_FOLLOWERS_SHARE = 0.2  # of the classes that are refitted
# Shares of the rounds. Classes slow down and then stop, so that the networks can settle on them.
_POLISHED_FROM, _REFITTED_UNTIL, _JITTERED_UNTIL = 0.4, 0.8, 0.85
_ROUNDS = 20
_RATE = 0.003
_MOST_BLOCKS_PER_ROUND = 80_000
_PASSES_PER_ROUND = 2  # of a small collection
_SMALLEST_GAIN = 0.005


class _Recipe(NamedTuple):
    blocks_per_class: int  # of the collection, for each class that changes and takes about 4 kB
    most_classes: int
    prior_blocks: float  # what a class's last fit weighs in the next
    phases: Phases


_USUAL = _Recipe(600, 80, 400, [(4, 4), (0, 0), (0, 4), (4, 0)])
# Aligned pictures gain much more from each class, and are to be quick to read.
_ALIGNED = _Recipe(360, 120, 60, [(4, 4), (0, 0)])


def adapt_builtin(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    threads: int,
    progress: Progress,
    with_curve: bool,
) -> tuple[Model, list[Picture]]:
    """The new model, or the built-in one if training did not gain; and the tiles set aside."""
    random, builtin = generator(options.seed), builtin_model()
    sample = sample_tiles(pages, TILE_SIDE, _SAMPLE_BYTES, random)
    pictures, set_aside = _split(sample)
    best, gain, saved_per_pixel = builtin, 0.0, 0.0
    notes: dict[str, Any] = {**sample.notes(), "seed": int(options.seed)}
    if pictures:
        curve = Curve(set_aside, builtin, threads) if with_curve else None
        for model in _adapted(pictures, options, random, threads, progress):
            if curve:
                curve.add(model)
        if curve:
            notes["curve"] = curve.note("bytes of tiles set aside, % of the built-in model's")
        validation = Validation(set_aside, builtin, threads)
        if (found := validation.gain_of(model)) > _SMALLEST_GAIN:
            best, gain, saved_per_pixel = model, found, found * validation.bytes_per_pixel
    summary = _summary(best, gain, saved_per_pixel * sample.pixels / sample.pages, bool(pictures))
    notes |= {"gain": round(gain, 4), "summary": summary}
    return Model(best.method, best.kind, best.arrays, notes, best.base), set_aside


def _adapted(
    pictures: list[Picture],
    options: TrainOptions,
    random: np.random.Generator,
    threads: int,
    progress: Progress,
) -> Iterator[Model]:
    """The model before each round, and after the last."""
    size = _aligned_size(pictures)
    recipe = _ALIGNED if size else _USUAL
    blocks = min(_blocks(pictures) * _PASSES_PER_ROUND, _MOST_BLOCKS_PER_ROUND)
    trainable = _sized_trainable(recipe, size, pictures, blocks, random, threads)
    rounds = options.epochs or _ROUNDS
    refits = math.ceil(rounds * _REFITTED_UNTIL)
    # A block seen twice is no surer.
    first_prior = recipe.prior_blocks * max(blocks / _blocks(pictures), 1)
    for index in range(rounds):
        done = index / rounds
        # Thumbnails have few blocks each. The last rounds see them as they really are.
        augment = jittered if size and done < _JITTERED_UNTIL else regridded
        tasks = draw_tasks(pictures, blocks, augment, random)
        yield (model := trainable.model(min(0.6 + done, 1)))
        recording = record(model, tasks, TRAINING_EFFORT, threads)
        rate = (options.learning_rate or _RATE) * min((index + 1) / 2, 1.02 - done)
        prior_blocks = first_prior * 20**done if index < refits else None
        settings = Round(rate, prior_blocks, 0.8, polishes=done >= _POLISHED_FROM)
        trainable.learn(recording, settings, random, threads)
        if index + 1 == refits:
            trainable.compact(recording)
        progress((index + 1) / rounds)
    yield trainable.model()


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
    recipe: _Recipe,
    size: tuple[int, int] | None,
    pictures: list[Picture],
    blocks: int,
    random: np.random.Generator,
    threads: int,
) -> TrainableMixture:
    """Only the classes that the collection uses most will change. A grey one has no follower."""
    builtin = builtin_model()
    parts = to_floats(builtin.arrays)
    if all(picture.pixels.shape[2] == 1 for picture in pictures):
        parts = {name: arrays for name, arrays in parts.items() if not name.startswith("follower")}
    offered = len(parts["lead"]["bases"])
    parts["lead_restorer"] = with_phases(parts["lead_restorer"], recipe.phases)
    if size:
        positions = max(-(-max(size) // SIDE), positions_of(parts))
        parts = with_classes(parts, np.arange(offered), positions)
    trainable = TrainableMixture(parts, size, builtin)
    tasks = draw_tasks(pictures, blocks, regridded, random)
    lead = record(trainable.model(), tasks, TRAINING_EFFORT, threads).blocks[0]
    count = _blocks(pictures) // recipe.blocks_per_class
    count = min(max(count, _FEWEST_CLASSES), recipe.most_classes)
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
    parts = with_classes(parts, kept, positions)
    for own in (parts[role] for role in ROLES if role in parts):  # the bases will change much
        own["couplings"][:] = own["couplings"].mean(axis=0)
    trainable = TrainableMixture(parts, size, builtin)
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
