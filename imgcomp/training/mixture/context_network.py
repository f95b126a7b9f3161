"""The context network in floats: its first weights, and its training on recorded blocks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.weights import (
    BORDER,
    FEATURES,
    FILTERS,
    SAMPLES,
    SIDE,
    STATE,
    TABLES,
)
from imgcomp.learn.products import pad_columns, product
from imgcomp.primitives.logarithms import LOG_BITS
from imgcomp.primitives.tokens import TOKENS, heavy_tailed
from imgcomp.training.mixture.gradients import (
    LOG_GAIN,
    Parameters,
    add_rows,
    dense_backward,
    log_size,
    log_size_slope,
    softmax_errors,
)
from imgcomp.training.mixture.level_gradients import (
    FIRST_TABLE_NATS,
    TABLES_PER_NAT,
    LevelParameters,
    level_gradients,
)
from imgcomp.training.mixture.recorded_blocks import Blocks

_BATCH = 512
_CLASS_UNITS = 32  # of the trunk's: its weights for all classes must stay in the fastest cache
_PRIOR_COUNT = 400
# Each class's own couplings see few blocks, so their gradients add up over several batches.
_BATCHES_PER_COUPLING_STEP = 8
_COUPLING_RATE = 0.8  # of the others'
_DENSE = "filters", "trunk", "first_state", "class_odds", "updates", "scales", "stops"
Arrays = Mapping[str, np.ndarray]


class Losses(NamedTuple):
    """Bits a block."""

    classes: float
    levels: float


def first_network(
    classes: int, positions: int, units: int, is_lead: bool, random: np.random.Generator
) -> dict[str, np.ndarray]:
    offered = classes if is_lead else 1
    means = np.exp(np.arange(TABLES) / TABLES_PER_NAT + FIRST_TABLE_NATS)
    return {
        "filters": _first_filters(random),
        "trunk": random.normal(0, 0.06, (FEATURES, units)),
        "embeddings": random.normal(0.03, 0.02, (3 * (classes + 1) + positions**2, units)),
        "class_odds": random.normal(0, 0.02, (_CLASS_UNITS, offered)) * is_lead,
        "class_biases": np.zeros(offered),
        "first_state": random.normal(0, 0.1, (units, STATE)),
        "class_states": random.normal(0.3, 0.05, (classes, STATE)),
        "updates": random.normal(0, 0.05, (SAMPLES, STATE)),
        "scales": random.normal(0, 0.05, (SAMPLES, STATE)),
        "class_scales": np.tile(-np.arange(SAMPLES) / 40, (classes, 1)),
        "couplings": np.zeros((classes, SAMPLES, SAMPLES)),
        "stops": random.normal(0, 0.05, (SAMPLES, STATE)),
        "class_stops": np.full((classes, SAMPLES), -1.5),
        "odds": np.stack([heavy_tailed(means)] * 2),
    }


class ContextNetwork:
    def __init__(self, arrays: Arrays, transitions: np.ndarray) -> None:
        self._offered = len(arrays["class_biases"])
        self._has_updates = arrays["updates"].any()  # a model without them decodes faster
        self._transitions = transitions.astype(np.int32)
        self._probabilities = arrays["odds"] / arrays["odds"].sum(axis=-1, keepdims=True)
        names = "filters", "trunk", "embeddings", "first_state", *LevelParameters._fields[:-2]
        self._main = Parameters(
            {name: arrays[name] for name in names}
            | {
                "class_odds": pad_columns(arrays["class_odds"]),
                "class_biases": arrays["class_biases"],
                "shared_couplings": np.zeros((SAMPLES, SAMPLES)),
            },
            _DENSE,
        )
        self._own = Parameters({"couplings": arrays["couplings"]})

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = dict(self._main.weights)
        arrays["couplings"] = np.triu(
            self._own.weights["couplings"] + arrays.pop("shared_couplings"), 1
        )
        arrays["class_odds"] = arrays["class_odds"][:, : self._offered]
        return arrays | {"odds": self._probabilities}

    def fit(
        self, blocks: Blocks, rate: float, random: np.random.Generator, with_couplings: bool = True
    ) -> Losses:
        """One pass over the blocks, after which the tables are counted anew.

        The couplings that classes share always learn, and their own only `with_couplings`.
        """
        counts, nats = np.zeros((2, TABLES, TOKENS), np.float32), np.zeros(2)
        costs = -np.log(self._probabilities).astype(np.float32)
        for index, batch in enumerate(blocks.batches(_BATCH, random), 1):
            nats += self.find_gradients(batch, costs, counts)
            self._main.gradients["updates"] *= self._has_updates
            self._main.step(rate, 0.3)
            if with_couplings and index % _BATCHES_PER_COUPLING_STEP == 0:
                self._own.step(rate * _COUPLING_RATE, 0.3)
        smoothed = counts + _PRIOR_COUNT * self._probabilities + 1e-9
        self._probabilities = smoothed / smoothed.sum(axis=-1, keepdims=True)
        return Losses(*nats / np.log(2) / max(len(blocks.classes), 1))

    def find_gradients(
        self, batch: Blocks, costs: np.ndarray, counts: np.ndarray
    ) -> tuple[float, float]:
        """Of the batch's code length. Returns that length in nats, for classes and for levels."""
        weights, gradients = self._main.weights, self._main.gradients
        border = batch.inputs[:, :BORDER] * batch.per_step()
        responses = product(border, weights["filters"])
        features = batch.features * np.float32(LOG_GAIN / (1 << LOG_BITS))
        features[:, :FILTERS] = log_size(responses)
        hidden = product(features, weights["trunk"])
        for rows in batch.embedded.T:
            hidden += weights["embeddings"][rows]
        np.maximum(hidden, 0, out=hidden)

        states = product(hidden, weights["first_state"])
        level_nats = level_gradients(
            self._level_view(weights, self._own.weights),
            self._level_view(gradients, self._own.gradients),
            self._transitions,
            costs,
            counts,
            batch.classes,
            batch.values,
            states,
        )
        errors = dense_backward(hidden, states, weights["first_state"], gradients["first_state"])
        class_nats = 0.0
        if self._offered > 1:
            first = hidden[:, : len(weights["class_odds"])].copy()
            logits = product(first, weights["class_odds"])
            class_nats = softmax_errors(logits, weights["class_biases"], batch.classes)
            gradients["class_biases"][:] = logits.sum(axis=0)[: self._offered]
            errors[:, : first.shape[1]] += dense_backward(
                first, logits, weights["class_odds"], gradients["class_odds"]
            )
        errors *= hidden > 0
        add_rows(gradients["embeddings"], batch.embedded, errors)
        gradients["trunk"][:] = product(features.T, errors)
        errors = product(errors, np.ascontiguousarray(weights["trunk"][:FILTERS].T))
        gradients["filters"][:] = product(border.T, errors * log_size_slope(responses))
        return class_nats, level_nats

    @staticmethod
    def _level_view(main: Arrays, own: Arrays) -> LevelParameters:
        return LevelParameters(*({**main, **own}[name] for name in LevelParameters._fields))


def _first_filters(random: np.random.Generator) -> np.ndarray:
    """Cosines along the touching row and column, then differences across them in three slants."""
    filters = random.normal(0, 0.02, (BORDER, FILTERS))
    cosines = np.cos(np.outer(np.arange(SIDE) + 0.5, np.arange(SIDE)) * np.pi / SIDE) / 2
    row, column = 16 + np.arange(SIDE), 37 + 2 * np.arange(SIDE)
    filters[row, :SIDE] += cosines
    filters[column, SIDE : 2 * SIDE] += cosines
    for index in range(SIDE):
        slant, wave = index % 3 - 1, cosines[1:-1, 1 + index // 3 * 2]
        for first, line, outer in (
            (16, row, row - 16 + slant),
            (24, column, column - 1 + 2 * slant),
        ):
            filters[line[1:-1], first + index] += wave
            filters[outer[1:-1], first + index] -= wave
    return filters
