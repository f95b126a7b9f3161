"""The built-in mixtures: each is the first one, resized and trained further."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import ROLES
from imgcomp.formats.builtin import FIRST_MIXTURE, builtin_model
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.training.mixture.augmentation import rotated
from imgcomp.training.mixture.from_scratch import SAMPLE_BYTES, TILE_SIDE, TRAINING_EFFORT
from imgcomp.training.mixture.recording import draw_tasks, record
from imgcomp.training.mixture.resizing import (
    Phases,
    with_chooser_units,
    with_phases,
    with_splits,
    with_units,
)
from imgcomp.training.mixture.trainable import Round, TrainableMixture, positions_of, with_classes
from imgcomp.training.mixture.weight_scales import to_floats
from imgcomp.training.sample import sample_tiles

BLOCKS_PER_ROUND = 120_000
_SLOPE_TRUST = 0.85
_CLASSES_PER_ROUND = 32  # that are added or dropped
_SPLIT_PRIOR_BLOCKS = 500


class Rung(NamedTuple):
    """A model's size and its training. Pairs are the lead's, then the followers'."""

    classes: int
    units: tuple[int, int]
    class_units: int
    chooser_units: int
    phases: tuple[Phases, Phases]
    rounds: int
    rate: float
    prior_blocks: tuple[float, float]  # in the first round, and when the classes stop
    is_lean: bool = False  # without `updates` or a share of the lead, which take time to decode


_MIDDLE = [(4, 4)]
RUNGS = {
    "small": Rung(32, (32, 32), 32, 32, (_MIDDLE, _MIDDLE), 24, 0.002, (2000, 30_000), True),
    "medium": Rung(128, (64, 32), 32, 64, (_MIDDLE, _MIDDLE), 36, 0.001, (10_000, 40_000)),
    "large": Rung(
        320,
        (192, 96),
        64,
        96,
        ([(2, 2), (6, 6), (2, 6), (6, 2), (0, 4), (4, 0)], [(4, 4), (0, 0), (2, 6)]),
        110,
        0.0012,
        (800, 14_000),
    ),
}


def train_rung(
    pages: Iterable[np.ndarray], rung: Rung, seed: int, threads: int, progress: Progress
) -> Model:
    """From colour pages."""
    random = generator(seed)
    sample = sample_tiles(pages, TILE_SIDE, SAMPLE_BYTES, random)
    pictures = [tile.picture for tile in sample.tiles]
    trainable = _resized(builtin_model(FIRST_MIXTURE), rung, random)
    first, last = rung.prior_blocks
    for index in range(rung.rounds):
        done = index / rung.rounds
        tasks = draw_tasks(pictures, BLOCKS_PER_ROUND, rotated, random)
        recording = record(
            trainable.model(min(0.75 + done / 2, 1)), tasks, TRAINING_EFFORT, threads
        )
        # Classes slow down and then stop, so that the networks can settle on them.
        prior_blocks = first * (last / first) ** (done / 0.9) if done < 0.9 else None
        rate = rung.rate * min((index + 1) / 3, 1.01 - done)
        trainable.learn(recording, Round(rate, prior_blocks, 0.8), random, threads)
        lead, count = recording.blocks[0], len(trainable.classes[0].bases)
        if count < rung.classes:
            twins = np.arange(count, min(count + _CLASSES_PER_ROUND, rung.classes))
            trainable = with_splits(trainable, lead, twins, _SPLIT_PRIOR_BLOCKS)
        elif count > rung.classes:
            parts, most_used = (
                trainable.parts(),
                np.argsort(-np.bincount(lead.classes, None, count)),
            )
            kept = most_used[: max(count - _CLASSES_PER_ROUND, rung.classes)]
            trainable = TrainableMixture(with_classes(parts, kept, positions_of(parts)))
        progress((index + 1) / rung.rounds)
    model = trainable.model()
    return Model(model.method, model.kind, model.arrays, {**sample.notes(), "seed": seed})


def _resized(parent: Model, rung: Rung, random: np.random.Generator) -> TrainableMixture:
    parts = to_floats(parent.arrays)
    parts["chooser"] = with_chooser_units(parts["chooser"], rung.chooser_units, random)
    if not rung.is_lean:
        parts["follower"]["slope_trust"] = np.array(_SLOPE_TRUST)
    class_units = rung.class_units, len(parts["follower"]["class_odds"])
    for role, units, own, phases in zip(ROLES, rung.units, class_units, rung.phases, strict=True):
        parts[role] = with_units(parts[role], units, own, random)
        parts[role]["updates"] *= not rung.is_lean
        parts[f"{role}_restorer"] = with_phases(parts[f"{role}_restorer"], phases)
    return TrainableMixture(parts)
