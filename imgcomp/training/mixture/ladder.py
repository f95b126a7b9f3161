"""The built-in mixtures: each is the first one, resized and trained further in stages."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import ROLES
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.augmentation import rotated
from imgcomp.training.mixture.from_scratch import TRAINING_EFFORT
from imgcomp.training.mixture.recorded_blocks import Blocks
from imgcomp.training.mixture.recording import draw_tasks, record
from imgcomp.training.mixture.resizing import (
    Phases,
    reseeded,
    with_chooser_units,
    with_phases,
    with_restorer_units,
    with_splits,
    with_units,
)
from imgcomp.training.mixture.trainable import Round, TrainableMixture, positions_of, with_classes
from imgcomp.training.mixture.weight_scales import to_floats

_SLOPE_TRUST = 0.85
_CLASSES_PER_ROUND = 32  # that are added, dropped or replaced
_SPLIT_PRIOR_BLOCKS = 500
_RESEED_EVERY = 4
_WARM_ROUNDS = 3


class Size(NamedTuple):
    """Pairs are the lead's, then the followers'."""

    classes: int
    units: tuple[int, int]
    class_units: int
    chooser_units: int
    phases: tuple[Phases, Phases]
    restorer_units: tuple[int, int] = 64, 32  # the lead's coefficients and hidden units
    is_lean: bool = False  # without `updates` or a share of the lead, which take time to decode


class Stage(NamedTuple):
    """A run of training. Pairs are for its first round and its last."""

    size: Size
    rounds: int
    rates: tuple[float, float]
    prior_blocks: tuple[float, float]
    class_cost_shares: tuple[float, float] = 0.75, 1.25  # those over 1 count as 1
    reseeds: bool = False
    polishes: bool = False
    blocks_per_round: int = 120_000


_MIDDLE = [(4, 4)]
_SMALL = Size(32, (32, 32), 32, 32, (_MIDDLE, _MIDDLE), is_lean=True)
_MEDIUM = Size(128, (64, 32), 32, 64, (_MIDDLE, _MIDDLE))
_MANY_PHASES = [(2, 2), (6, 6), (2, 6), (6, 2), (0, 4), (4, 0)], [(4, 4), (0, 0), (2, 6)]
_LARGE = Size(320, (192, 96), 64, 96, _MANY_PHASES)
_LARGER = _LARGE._replace(restorer_units=(96, 64))
RECIPES = {
    "small": [Stage(_SMALL, 24, (0.002, 0), (2000, 40_000))],
    "medium": [Stage(_MEDIUM, 36, (0.001, 0), (10_000, 47_000))],
    "large": [
        Stage(_LARGE, 110, (0.0012, 0), (800, 19_000)),
        Stage(_LARGER, 28, (0.001, 0.0007), (2000, 3500), (0.8, 0.9), reseeds=True),
        Stage(_LARGER, 18, (0.0005, 0), (3500, 9000), (0.95, 1.2), polishes=True),
    ],
}


def train_stage(
    parent: Model,
    stage: Stage,
    pictures: list[Picture],
    random: np.random.Generator,
    threads: int,
    progress: Progress,
) -> Model:
    """From tiles of colour pictures."""
    trainable = _resized(parent, stage.size, random)
    rates, shares = (
        np.linspace(*ends, stage.rounds, endpoint=False).tolist()
        for ends in (stage.rates, stage.class_cost_shares)
    )
    for index, prior_blocks in enumerate(np.geomspace(*stage.prior_blocks, stage.rounds).tolist()):
        tasks = draw_tasks(pictures, stage.blocks_per_round, rotated, random)
        recording = record(trainable.model(min(shares[index], 1)), tasks, TRAINING_EFFORT, threads)
        # Classes slow down and then stop, so that the networks can settle on them.
        is_settling = rates[index] < 0.1 * rates[0]
        rate = rates[index] * min((index + 1) / _WARM_ROUNDS, 1)
        settings = Round(rate, None if is_settling else prior_blocks, 0.8, stage.polishes)
        trainable.learn(recording, settings, random, threads)
        trainable = _nearer_to(stage.size.classes, trainable, lead := recording.blocks[0])
        if stage.reseeds and index % _RESEED_EVERY == 0:
            trainable = reseeded(trainable, lead, _CLASSES_PER_ROUND, _SPLIT_PRIOR_BLOCKS)
        progress((index + 1) / stage.rounds)
    return trainable.model()


def _nearer_to(classes: int, trainable: TrainableMixture, lead: Blocks) -> TrainableMixture:
    """With the busiest classes split, or the least used dropped."""
    count = len(trainable.classes[0].bases)
    if count < classes:
        twins = np.arange(count, min(count + _CLASSES_PER_ROUND, classes))
        return with_splits(trainable, lead, twins, _SPLIT_PRIOR_BLOCKS)
    if count > classes:
        parts, most_used = trainable.parts(), np.argsort(-np.bincount(lead.classes, None, count))
        kept = most_used[: max(count - _CLASSES_PER_ROUND, classes)]
        return TrainableMixture(with_classes(parts, kept, positions_of(parts)))
    return trainable


def _resized(parent: Model, size: Size, random: np.random.Generator) -> TrainableMixture:
    parts = to_floats(parent.arrays)
    parts["chooser"] = with_chooser_units(parts["chooser"], size.chooser_units, random)
    if not size.is_lean:
        parts["follower"]["slope_trust"] = np.array(_SLOPE_TRUST)
    class_units = size.class_units, len(parts["follower"]["class_odds"])
    for role, units, own, phases in zip(ROLES, size.units, class_units, size.phases, strict=True):
        parts[role] = with_units(parts[role], units, own, random)
        parts[role]["updates"] *= not size.is_lean
        parts[f"{role}_restorer"] = with_phases(parts[f"{role}_restorer"], phases)
    parts["lead_restorer"] = with_restorer_units(
        parts["lead_restorer"], *size.restorer_units, random
    )
    return TrainableMixture(parts)
