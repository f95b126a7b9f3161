"""Pages to the arrays of a model: a dictionary, and networks that are tuned to the collection."""

import math
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.state import Profile, Weights
from imgcomp.coders.graphics.weights import (
    ENTRIES,
    VALUES,
    builtin_weights,
    network_arrays,
    with_dictionary,
)
from imgcomp.learn.points import Progress, no_progress
from imgcomp.threads import map_threads
from imgcomp.training.graphics import network
from imgcomp.training.graphics.dictionary import build_dictionary, find_originals
from imgcomp.training.graphics.examples import Example, examples_of, sample_pages

_MOST_BYTES = 1_700_000  # in the model file, which leaves room under 2 MB for its other parts
_ENTRY_BYTES = 4.5  # with its share of the values
_USUAL_ENTRIES = 300_000
_FOLDS = 4
_HELD_OUT = 6  # one picture in so many judges a network, and does not tune it
_MOST_DECISIONS = 8_000_000
_PASSES, _MOST_STEPS = 4, 40_000_000
_RATE = 0.08
_LEAST_GAIN = 0.01
_FEWEST_ENTRIES = 500
_MOST_THREADS = 4  # each holds the logs of a picture


class Trial(NamedTuple):
    example: Example
    weights: Weights  # to code it under


def learn_dictionary(
    pages: Iterable[np.ndarray], seed: int, threads: int, progress: Progress | None = None
) -> dict[str, np.ndarray]:
    """From (H, W, C) pages, which are read once. Empty if nothing would be gained."""
    random, progress = np.random.default_rng(seed), progress or no_progress
    threads = min(threads, _MOST_THREADS)
    examples = make_examples([page[None] for page in sample_pages(pages, random)], threads)
    arrays: dict[str, np.ndarray] = {}
    logs: list[np.ndarray] = []
    done = 0.0
    for profile, builtin in builtin_weights().items():
        if not (own := [example for example in examples if example.profile == profile]):
            continue
        share, trials = 0.9 * len(own) / len(examples), [Trial(one, builtin) for one in own]
        if profile == Profile.COLOURS:
            logs, trials = cross_dictionaries(own, builtin, threads)
        progress(done + share / 2)
        if tuned := _tune(trials, builtin, random, threads):
            arrays |= network_arrays(profile, tuned)
        progress(done := done + share)
    spent = sum(len(zlib.compress(array.tobytes())) for array in arrays.values())
    dictionary = build_dictionary(logs, int((_MOST_BYTES - spent) / _ENTRY_BYTES))
    if np.count_nonzero(dictionary.entries) >= _FEWEST_ENTRIES:
        arrays[ENTRIES], arrays[VALUES] = (array.view(np.int32) for array in dictionary)
    progress(1.0)
    return arrays


def make_examples(stacks: Sequence[np.ndarray], threads: int) -> list[Example]:
    """Of (pages, H, W, C) integers."""
    found = map_threads(lambda pair: list(examples_of(*pair)), enumerate(stacks), threads)
    return list(chain.from_iterable(found))


def cross_dictionaries(
    examples: Sequence[Example], weights: Weights, threads: int
) -> tuple[list[np.ndarray], list[Trial]]:
    """The recollections of each different picture, and for each example a dictionary of others.

    A network that met a picture's own entries in training would trust a dictionary too far.
    """

    pictures = [list(parts) for _, parts in groupby(examples, lambda example: example.picture)]
    logs = map_threads(
        lambda parts: np.concatenate([part.recollections(weights) for part in parts]),
        pictures,
        threads,
    )
    originals, original_of = np.unique(find_originals(logs), return_inverse=True)
    logs, by_fold = [logs[original] for original in originals], []
    for fold in range(_FOLDS):
        others = [log for index, log in enumerate(logs) if index % _FOLDS != fold]
        by_fold.append(with_dictionary(weights, *build_dictionary(others, _USUAL_ENTRIES)))
    folds = zip(pictures, original_of % _FOLDS, strict=True)
    return logs, [Trial(part, by_fold[fold]) for parts, fold in folds for part in parts]


def log_decisions(trials: Sequence[Trial], most: int, threads: int) -> np.ndarray:
    """Up to `most`. A small picture has more than its share, since its bytes count for more."""
    unit = most / sum(math.sqrt(example.changes) for example, _ in trials)

    def log(trial: Trial) -> np.ndarray:
        return trial.example.decisions(trial.weights, int(unit * math.sqrt(trial.example.changes)))

    return np.concatenate(map_threads(log, trials, threads))


def with_network(weights: Weights, trained: network.Network) -> Weights:
    tables, outputs = network.quantised(trained)
    return weights._replace(tables=tables.ravel(), outputs=outputs)


def _tune(
    trials: Sequence[Trial], builtin: Weights, random: np.random.Generator, threads: int
) -> Weights | None:
    """None unless it beats the built-in network on pictures that it has not met."""
    judges = [trial for trial in trials if trial.example.picture % _HELD_OUT == 1]
    taught = [trial for trial in trials if trial.example.picture % _HELD_OUT != 1]
    if not judges or not taught:
        return None
    decisions = log_decisions(taught, _MOST_DECISIONS, threads)
    trained = network.from_weights(builtin)
    network.fit(trained, decisions, min(_PASSES * len(decisions), _MOST_STEPS), _RATE, random)
    tuned = with_network(builtin, trained)
    changed = {"tables": tuned.tables, "outputs": tuned.outputs}
    before = sum(example.run(weights).length for example, weights in judges)
    after = sum(example.run(weights._replace(**changed)).length for example, weights in judges)
    return tuned if after < (1 - _LEAST_GAIN) * before else None
