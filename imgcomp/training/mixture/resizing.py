"""A mixture with more or fewer classes, units or windows, that starts as much like it as it can."""

from collections.abc import Sequence

import numpy as np

from imgcomp import learn
from imgcomp.coders.mixture.weights import BORDER
from imgcomp.training.mixture.classes import refit
from imgcomp.training.mixture.recorded_blocks import Blocks
from imgcomp.training.mixture.trainable import TrainableMixture, positions_of, with_classes

Arrays = dict[str, np.ndarray]
Phases = Sequence[tuple[int, int]]
_RARE = 0.06  # of the mean use


def with_units(
    network: Arrays, units: int, class_units: int, random: np.random.Generator
) -> Arrays:
    """A context network. New units have random inputs, and at first no effect."""
    return network | {
        "trunk": _resized(network["trunk"], 1, units, 0.06, random),
        "embeddings": _resized(network["embeddings"], 1, units, 0.02, random),
        "first_state": _resized(network["first_state"], 0, units, 0, random),
        "class_odds": _resized(network["class_odds"], 0, class_units, 0, random),
    }


def with_chooser_units(chooser: Arrays, units: int, random: np.random.Generator) -> Arrays:
    hidden = _resized(chooser["hidden"], 0, units, 0, random)
    return {
        "filters": _resized(chooser["filters"], 1, units, 0.1, random),
        "hidden": _resized(hidden, 1, units, 0.1, random),
        "hidden_biases": _resized(chooser["hidden_biases"], 0, units, 0.1, random),
        "odds": _resized(chooser["odds"], 0, units, 0, random),
    }


def with_phases(restorer: Arrays, phases: Phases) -> Arrays:
    """The old phases lend their weights in turn. Those that are added at first change nothing."""
    count = len(restorer["phases"])
    arrays = {name: array[np.arange(len(phases)) % count] for name, array in restorer.items()}
    arrays["synthesis"][count:] = 0
    return arrays | {"phases": np.array(phases)}


def with_splits(
    trainable: TrainableMixture, lead: Blocks, twins: np.ndarray, prior_blocks: float
) -> TrainableMixture:
    """Split the classes that code the most levels, and give one half of each to one of `twins`.

    Those are the numbers of classes to be replaced, or of new ones that follow the last.
    """
    count = len(trainable.classes[0].bases)
    work = lead.work_by_class(count)
    parents = [parent for parent in np.argsort(-work) if parent not in twins][: len(twins)]
    kept, labels = np.arange(max(count, twins.max() + 1)), lead.classes.copy()
    for twin, parent in zip(twins, parents, strict=True):
        kept[twin] = parent
        rows = np.flatnonzero(lead.classes == parent)
        labels[rows[_one_side(lead.pick(rows))]] = twin
    parts = trainable.parts()
    split = TrainableMixture(with_classes(parts, kept, positions_of(parts)))
    changed = np.flatnonzero(np.isin(labels, [*twins, *parents]))
    blocks = lead._replace(classes=labels).pick(changed)
    split.classes[0] = refit(split.classes[0], blocks, prior_blocks)
    return split


def reseeded(
    trainable: TrainableMixture, lead: Blocks, most: int, prior_blocks: float
) -> TrainableMixture:
    """Replace at most so many rare classes, by splitting those that code the most levels."""
    uses = np.bincount(lead.classes, minlength=len(trainable.classes[0].bases))
    rare = np.flatnonzero(uses < _RARE * uses.mean())[:most]
    return with_splits(trainable, lead, rare, prior_blocks) if len(rare) else trainable


def _one_side(blocks: Blocks) -> np.ndarray:
    """Split blocks in two by where their energy lies."""
    pixels = blocks.inputs[:, BORDER:].astype(np.float32)
    shares = np.abs(pixels - pixels.mean(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True) + 1
    along = np.einsum("ij,j->i", shares, learn.pca(shares, 1, threads=1)[0])
    return along > np.median(along)


def _resized(
    array: np.ndarray, axis: int, length: int, deviation: float, random: np.random.Generator
) -> np.ndarray:
    kept = np.moveaxis(array, axis, 0)[:length]
    added = random.normal(0, deviation, (length - len(kept), *kept.shape[1:]))
    return np.moveaxis(np.concatenate([kept, added]), 0, axis)
