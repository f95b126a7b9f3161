"""Train a mixture from nothing: the recipe for the first built-in model."""

from collections.abc import Iterable

import numpy as np

from imgcomp.coders.mixture.encoder.class_search import Effort
from imgcomp.coders.mixture.weights import ROLES
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.augmentation import rotated
from imgcomp.training.mixture.chooser import first_chooser
from imgcomp.training.mixture.classes import Classes, group_by_gradients, plain_classes, refit
from imgcomp.training.mixture.context_network import first_network
from imgcomp.training.mixture.recording import draw_tasks, record
from imgcomp.training.mixture.resizing import reseeded
from imgcomp.training.mixture.restorer import first_restorer
from imgcomp.training.mixture.trainable import Round, TrainableMixture
from imgcomp.training.mixture.validation import Curve
from imgcomp.training.sample import sample_tiles

TILE_SIDE = 256
TRAINING_EFFORT = Effort(ranked=14, ranked_bits=8.0, quantised=2, quantised_bits=5.0)
_EVERY_CLASS = Effort(ranked=256, ranked_bits=99.0, quantised=1, quantised_bits=0.0)
SAMPLE_BYTES = 1 << 30
_POSITIONS = 2
_UNITS = (64, 32)  # of the context networks
_RESTORERS = (([[2, 2], [6, 6]], 64, 32), ([[4, 4]], 32, 32))  # phases, units, hidden units
_RATE = 0.004
_OPEN_ROUNDS = 3  # before the chooser knows enough
_FRESH_PRIOR_BLOCKS = 100
_RESEED_EVERY = 5


def train_from_scratch(
    pages: Iterable[np.ndarray],
    *,
    classes: int,
    rounds: int,
    blocks_per_round: int,
    seed: int,
    threads: int,
    progress: Progress,
) -> Model:
    """From colour pages. Each round encodes fresh tiles, and moves every part towards them."""
    random = generator(seed)
    sample = sample_tiles(pages, TILE_SIDE, SAMPLE_BYTES, random)
    pictures = [tile.picture for tile in sample.tiles]
    trainable = _first_trainable(pictures, classes, blocks_per_round, random, threads)
    curve = Curve(pictures, trainable.model(), threads)
    for index in range(rounds):
        done, is_open = index / rounds, index < _OPEN_ROUNDS
        model = trainable.model(class_cost_share=0 if is_open else min(0.3 + done, 1))
        curve.add(model)
        tasks = draw_tasks(pictures, blocks_per_round, rotated, random)
        recording = record(model, tasks, _EVERY_CLASS if is_open else TRAINING_EFFORT, threads)
        # Classes slow down and then stop, so that the networks can settle on them.
        prior_blocks = 600 * 30**done if done < 0.9 else None
        trainable.learn(recording, Round(_RATE * (1.01 - done), prior_blocks, 0.8), random, threads)
        if done < 0.6 and index % _RESEED_EVERY == _RESEED_EVERY - 1:
            trainable = reseeded(trainable, recording.blocks[0], classes // 4, _FRESH_PRIOR_BLOCKS)
        progress((index + 1) / rounds)
    curve.add(model := trainable.model())
    notes = {**sample.notes(), "seed": seed, "curve": curve.note("bytes, % of the first guess's")}
    return Model(model.method, model.kind, model.arrays, notes)


def _first_trainable(
    pictures: list[Picture], classes: int, blocks: int, random: np.random.Generator, threads: int
) -> TrainableMixture:
    """Learn one class, then fit the many to groups of blocks with like gradients."""
    trainable = _untrained([plain_classes(1)] * len(ROLES), random)
    for _ in range(2):
        recording = record(
            trainable.model(), draw_tasks(pictures, blocks, rotated, random), _EVERY_CLASS, threads
        )
        trainable.learn(recording, Round(_RATE, 0, 0), random, threads)
    groups = group_by_gradients(
        recording.blocks[0], classes, int(random.integers(1 << 62)), threads
    )
    lead, followers = (
        Classes(*(np.repeat(matrices, classes, axis=0) for matrices in single))
        for single in trainable.classes
    )
    for _ in range(2):
        lead = refit(lead, recording.blocks[0]._replace(classes=groups), _FRESH_PRIOR_BLOCKS)
    return _untrained([lead, followers], random)


def _untrained(classes: list[Classes], random: np.random.Generator) -> TrainableMixture:
    parts = {"chooser": first_chooser(classes[0].analysis(), random)}
    for role, own, units, restorer in zip(ROLES, classes, _UNITS, _RESTORERS, strict=True):
        network = first_network(len(own.bases), _POSITIONS, units, role == "lead", random)
        parts[role] = network | own._asdict()
        parts[f"{role}_restorer"] = first_restorer(np.array(restorer[0]), *restorer[1:], random)
    return TrainableMixture(parts)
