"""Train a mixture from nothing: the recipe for the built-in model."""

from collections.abc import Iterable

import numpy as np

from imgcomp import learn
from imgcomp.coders.mixture.search import Effort
from imgcomp.coders.mixture.weights import BORDER, ROLES
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.blocks import Blocks
from imgcomp.training.mixture.chooser import first_chooser
from imgcomp.training.mixture.classes import Classes, group_by_gradients, plain_classes, refit
from imgcomp.training.mixture.network import first_network
from imgcomp.training.mixture.observe import Evidence, deal, observe
from imgcomp.training.mixture.restorer import first_restorer
from imgcomp.training.mixture.student import Lesson, Student, with_classes
from imgcomp.training.mixture.trial import Curve
from imgcomp.training.mixture.variations import turned
from imgcomp.training.sample import sample_tiles

TILE_SIDE = 256
TRAINING_EFFORT = Effort(ranked=14, ranked_bits=8.0, quantised=2, quantised_bits=5.0)
_EVERY_CLASS = Effort(ranked=256, ranked_bits=99.0, quantised=1, quantised_bits=0.0)
_SAMPLE_BYTES = 1 << 30
_POSITIONS = 2
_UNITS = (64, 32)  # of the context networks
_RESTORERS = (([[2, 2], [6, 6]], 64, 32), ([[4, 4]], 32, 32))  # phases, units, hidden units
_RATE = 0.004
_OPEN_ROUNDS = 3  # before the chooser knows enough
_FRESH_INERTIA = 100
_RESEED_EVERY = 5
_STARVED = 0.06  # of the mean use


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
    sample = sample_tiles(pages, TILE_SIDE, _SAMPLE_BYTES, random)
    pictures = [tile.picture for tile in sample.tiles]
    student = _first_student(pictures, classes, blocks_per_round, random, threads)
    curve = Curve(pictures, student.model(), threads)
    for index in range(rounds):
        done, is_open = index / rounds, index < _OPEN_ROUNDS
        model = student.model(class_price=0 if is_open else min(0.3 + done, 1))
        curve.add(model)
        tasks = deal(pictures, blocks_per_round, turned, random)
        evidence = observe(model, tasks, _EVERY_CLASS if is_open else TRAINING_EFFORT, threads)
        # Classes slow down and then stop, so that the networks can settle on them.
        inertia = 600 * 30**done if done < 0.9 else None
        student.learn(evidence, Lesson(_RATE * (1.01 - done), inertia, 0.8), random, threads)
        if done < 0.6 and index % _RESEED_EVERY == _RESEED_EVERY - 1:
            student = _reseeded(student, evidence)
        progress((index + 1) / rounds)
    curve.add(model := student.model())
    notes = {**sample.notes(), "seed": seed, "curve": curve.note("bytes, % of the first guess's")}
    return Model(model.method, model.kind, model.arrays, notes)


def _first_student(
    pictures: list[Picture], classes: int, blocks: int, random: np.random.Generator, threads: int
) -> Student:
    """Learn one class, then fit the many to groups of blocks with like gradients."""
    student = _untrained([plain_classes(1)] * len(ROLES), random)
    for _ in range(2):
        evidence = observe(
            student.model(), deal(pictures, blocks, turned, random), _EVERY_CLASS, threads
        )
        student.learn(evidence, Lesson(_RATE, 0, 0), random, threads)
    groups = group_by_gradients(evidence.blocks[0], classes, int(random.integers(1 << 62)), threads)
    fitted = []
    for role, single in enumerate(student.classes):
        many = Classes(*(np.repeat(matrices, classes, axis=0) for matrices in single))
        for _ in range(2):
            many = refit(many, evidence.blocks[role]._replace(classes=groups), _FRESH_INERTIA)
        fitted.append(many)
    return _untrained(fitted, random)


def _untrained(classes: list[Classes], random: np.random.Generator) -> Student:
    parts = {"chooser": first_chooser(classes[0].analysis(), random)}
    for role, own, units, restorer in zip(ROLES, classes, _UNITS, _RESTORERS, strict=True):
        network = first_network(len(own.bases), _POSITIONS, units, role == "lead", random)
        parts[role] = network | own._asdict()
        parts[f"{role}_restorer"] = first_restorer(np.array(restorer[0]), *restorer[1:], random)
    return Student(parts)


def _reseeded(student: Student, evidence: Evidence) -> Student:
    """Replace starved classes by splitting those that code the most levels."""
    lead, count = evidence.blocks[0], len(student.classes[0].bases)
    uses = np.bincount(lead.classes, minlength=count)
    starved = np.flatnonzero(uses < _STARVED * uses.mean())[: count // 4]
    work = np.bincount(lead.classes, np.sqrt(np.count_nonzero(lead.values, axis=1)), count)
    donors = np.setdiff1d(np.argsort(-work)[: len(starved)], starved)
    if len(donors) == 0:
        return student
    kept, labels = np.arange(count), lead.classes.copy()
    for twin, donor in zip(starved, donors, strict=False):
        kept[twin] = donor
        rows = np.flatnonzero(lead.classes == donor)
        labels[rows[_one_side(lead.pick(rows))]] = twin
    student = Student(with_classes(student.parts(), kept, _POSITIONS))
    changed = np.isin(labels, [*starved, *donors])
    student.classes[0] = refit(
        student.classes[0],
        lead._replace(classes=labels).pick(np.flatnonzero(changed)),
        _FRESH_INERTIA,
    )
    return student


def _one_side(blocks: Blocks) -> np.ndarray:
    """Split blocks in two by where their energy lies."""
    pixels = blocks.inputs[:, BORDER:].astype(np.float32)
    shares = np.abs(pixels - pixels.mean(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True) + 1
    along = np.einsum("ij,j->i", shares, learn.pca(shares, 1, threads=1)[0])
    return along > np.median(along)
