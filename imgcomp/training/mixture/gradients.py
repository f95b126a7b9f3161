"""The pieces of backpropagation that the mixture's networks share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.learn.adam import Adam, adam_step, new_adam
from imgcomp.learn.products import LANES, pad_columns, product
from imgcomp.learn.soap import Soap

LOG_GAIN = 0.28  # brings logarithms in bits to about unit size
_GAIN_PER_NAT = np.float32(LOG_GAIN / math.log(2))
_LARGEST_WEIGHT = 7.9  # the finest fixed point, Q12, holds this much


class Parameters:
    """Named weights and their gradients. Those named in `dense` get SOAP, and the others Adam."""

    def __init__(self, initial: Mapping[str, np.ndarray], dense: Sequence[str] = ()) -> None:
        others = [name for name in initial if name not in dense]
        self._adam, weights, gradients = new_adam([initial[name] for name in others])
        self.weights = dict(zip(others, weights, strict=True))
        self.gradients = dict(zip(others, gradients, strict=True))
        padded = [_with_whole_rows(initial[name]) for name in dense]
        self._soap = Soap(padded, [_LARGEST_WEIGHT] * len(dense)) if dense else None
        for index, name in enumerate(dense if self._soap else ()):
            assert self._soap is not None
            rows = initial[name].shape[-2]
            self.weights[name] = self._soap.parameters[index][..., :rows, :]
            self.gradients[name] = self._soap.gradients[index][..., :rows, :]

    def step(self, rate: float, damping: float) -> None:
        """Also clears the gradients."""
        _step(self._adam, rate, damping)
        if self._soap:
            self._soap.step(rate)


def _with_whole_rows(matrices: np.ndarray) -> np.ndarray:
    """SOAP turns only matrices whose sides are multiples of LANES."""
    rows = (0, -matrices.shape[-2] % LANES)
    return np.pad(matrices, [*[(0, 0)] * (matrices.ndim - 2), rows, (0, 0)])


@kernel
def _step(adam: Adam, rate: float, damping: float) -> None:
    """One step of Adam on flat float32 arrays, after which the gradients are zero."""
    adam_step(adam, rate, damping)
    for index in range(len(adam.gradients)):
        adam.gradients[index] = 0


def log_size(responses: np.ndarray) -> np.ndarray:
    """The kernels' `log_sizes` in floats, times LOG_GAIN. `responses` are in steps."""
    return np.log(np.abs(responses) + 1) * _GAIN_PER_NAT


def log_size_slope(responses: np.ndarray) -> np.ndarray:
    return _GAIN_PER_NAT / (responses + np.copysign(np.float32(1), responses))


def dense_backward(
    inputs: np.ndarray, errors: np.ndarray, weights: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """For outputs = inputs · weights: set `gradient`, and return the inputs' errors."""
    gradient[:] = product(inputs.T, errors)
    return product(errors, pad_columns(weights.T))


def softmax_errors(logits: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> float:
    """Turn padded `logits` into the errors of their cross-entropy, and return that in nats."""
    used, rows = logits[:, : offsets.shape[-1]], np.arange(len(labels))
    logits[:, offsets.shape[-1] :] = 0
    used += offsets
    used -= used.max(axis=1, keepdims=True)
    np.exp(np.maximum(used, -30, out=used), out=used)  # any lower, and denormals slow it all
    used /= used.sum(axis=1, keepdims=True)
    nats = -np.log(used[rows, labels]).sum()
    used[rows, labels] -= 1
    return float(nats)


@kernel
def add_rows(table: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """Add each of the (n, width) float32 `rows` to the `table`, at each of its (n, k) `places`."""
    for index in range(len(rows)):
        for place in places[index]:
            for column in range(rows.shape[1]):
                table[place, column] += rows[index, column]
