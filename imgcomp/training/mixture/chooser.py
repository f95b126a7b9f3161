"""Train the network that shortlists classes, to agree with the encoder's final choices."""

import math
from collections.abc import Mapping

import numpy as np

from imgcomp.coders.mixture.context_model import CLASS_COST_BITS
from imgcomp.coders.mixture.weights import BLOCK_INPUTS
from imgcomp.learn.products import pad_columns, product
from imgcomp.training.mixture.gradients import (
    Parameters,
    dense_backward,
    log_size,
    log_size_slope,
    softmax_errors,
)
from imgcomp.training.mixture.recorded_blocks import Blocks

_UNITS = 64
_BATCH = 512
_DENSE = "filters", "hidden", "odds"


def first_chooser(analysis: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Its filters start as leading components of the classes, whose analysis matrices are given."""
    class_ids = random.integers(len(analysis), size=_UNITS)
    components = (random.random(_UNITS) ** 3 * 40).astype(int)
    return {
        "filters": analysis[class_ids, :, components].T
        + random.normal(0, 0.01, (BLOCK_INPUTS, _UNITS)),
        "hidden": random.normal(0, 0.1, (_UNITS, _UNITS)),
        "hidden_biases": np.full(_UNITS, 0.1),
        "odds": np.zeros((_UNITS, len(analysis))),
    }


class ChooserNetwork:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._classes = arrays["odds"].shape[1]
        self._parameters = Parameters({**arrays, "odds": pad_columns(arrays["odds"])}, _DENSE)

    def arrays(self) -> dict[str, np.ndarray]:
        weights = self._parameters.weights
        return weights | {"odds": weights["odds"][:, : self._classes]}

    def fit(self, blocks: Blocks, rate: float, random: np.random.Generator) -> float:
        """One pass. Returns the bits a block by which it misses the choices."""
        weights, gradients, nats = self._parameters.weights, self._parameters.gradients, 0.0
        for batch in blocks.batches(_BATCH, random):
            inputs = batch.inputs * batch.per_step()
            responses = product(inputs, weights["filters"])
            sizes = log_size(responses)
            hidden = np.maximum(product(sizes, weights["hidden"]) + weights["hidden_biases"], 0)
            logits = product(hidden, weights["odds"])
            known = batch.class_costs * np.float32(-math.log(2) / (1 << CLASS_COST_BITS))
            nats += softmax_errors(logits, known, batch.classes)
            errors = dense_backward(hidden, logits, weights["odds"], gradients["odds"])
            errors *= hidden > 0
            gradients["hidden_biases"][:] = errors.sum(axis=0)
            errors = dense_backward(sizes, errors, weights["hidden"], gradients["hidden"])
            gradients["filters"][:] = product(inputs.T, errors * log_size_slope(responses))
            self._parameters.step(rate, 0.01)
        return nats / math.log(2) / max(len(blocks.classes), 1)
