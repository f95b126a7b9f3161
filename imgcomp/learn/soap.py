"""SOAP (Vyas et al. 2024): Adam, run for each matrix in the eigenbases of its gradients.

Where a layer's inputs are strongly correlated, it needs several times fewer steps than Adam.
"""

import math
from collections.abc import Sequence

import numpy as np

from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import load, splat, total
from imgcomp.learn.adam import Adam, adam_step, new_adam, shaped_like
from imgcomp.learn.products import LANES, multiply, product

_STEPS_PER_SAMPLE = 4  # of the gradients' covariances
_STEPS_PER_TURN = 64  # of the bases
_COVARIANCE_DECAY = 0.75  # at each turn
_NORM_LIMIT = 1.5  # times the usual norm of the gradient, which a few examples can far exceed
_DAMPING = 1e-3


class Soap:
    """`parameters` and `gradients` are float32 arrays like `initial`; the caller fills the latter.

    Matrices whose sides are multiples of LANES are turned, also where several are stacked.
    """

    def __init__(self, initial: Sequence[np.ndarray], limits: Sequence[float]) -> None:
        """No parameter's magnitude will pass its array's limit."""
        self._adam, changes, turned = new_adam(initial)
        self._flat_parameters = self._adam.parameters.copy()
        self._flat_gradients = np.zeros_like(self._flat_parameters)
        self._limits = np.repeat(limits, [array.size for array in initial]).astype(np.float32)
        self.parameters = shaped_like(initial, self._flat_parameters)
        self.gradients = shaped_like(initial, self._flat_gradients)
        self._usual_norm = np.zeros(1)
        self._matrices = [
            _Matrix(*matrices)
            for arrays in zip(turned, changes, shaped_like(initial, self._adam.means), strict=True)
            if arrays[0].ndim > 1 and not any(side % LANES for side in arrays[0].shape[-2:])
            for matrices in zip(*(a.reshape(-1, *a.shape[-2:]) for a in arrays), strict=True)
        ]

    def step(self, rate: float) -> None:
        """Move the parameters against the gradients, and clear those."""
        steps = int(self._adam.steps[0])
        _take_gradients(self._flat_gradients, self._usual_norm, self._adam.gradients)
        for matrix in self._matrices:
            if steps % _STEPS_PER_SAMPLE == 0:
                matrix.sample()
            if steps % _STEPS_PER_TURN == 0:
                matrix.turn()
            matrix.into_bases(matrix.gradient)
        _find_changes(self._adam, rate)
        for matrix in self._matrices:
            matrix.out_of_bases(matrix.change)
        self._flat_parameters += self._adam.parameters
        np.clip(self._flat_parameters, -self._limits, self._limits, out=self._flat_parameters)


class _Matrix:
    def __init__(self, gradient: np.ndarray, change: np.ndarray, momentum: np.ndarray) -> None:
        self.gradient, self.change, self._momentum = gradient, change, momentum
        self._covariances = [np.zeros((side, side), np.float32) for side in gradient.shape]
        self._bases = self._inverses = [np.eye(side, dtype=np.float32) for side in gradient.shape]
        self._halfway = np.empty_like(gradient)

    def sample(self) -> None:
        transposed = self.gradient.T.copy()
        self._covariances[0] += product(self.gradient, transposed)
        self._covariances[1] += product(transposed, self.gradient)

    def turn(self) -> None:
        """Adam's mean squares stay as they are: eigenvectors come in the same order each time."""
        self.out_of_bases(self._momentum)
        self._bases = [np.linalg.eigh(covariance)[1].copy() for covariance in self._covariances]
        self._inverses = [basis.T.copy() for basis in self._bases]
        self.into_bases(self._momentum)
        for covariance in self._covariances:
            covariance *= _COVARIANCE_DECAY

    def into_bases(self, matrix: np.ndarray) -> None:
        _sandwich(self._inverses[0], matrix, self._bases[1], self._halfway)

    def out_of_bases(self, matrix: np.ndarray) -> None:
        _sandwich(self._bases[0], matrix, self._inverses[1], self._halfway)


@kernel
def _sandwich(left: np.ndarray, matrix: np.ndarray, right: np.ndarray, halfway: np.ndarray) -> None:
    """matrix = left @ matrix @ right."""
    multiply(left, matrix, halfway)
    multiply(halfway, right, matrix)


@kernel
def _take_gradients(gradients: np.ndarray, usual_norm: np.ndarray, taken: np.ndarray) -> None:
    """Move the flat float32 `gradients` to `taken`, and clear them.

    Their norm is held to _NORM_LIMIT times `usual_norm[0]`, a running mean that this updates.
    """
    squares = splat(np.float32(0), LANES)
    for first in range(0, len(gradients) - LANES + 1, LANES):
        squares += load(gradients, first, LANES) * load(gradients, first, LANES)
    norm = math.sqrt(total(squares)) + _DAMPING
    usual = usual_norm[0] or norm
    allowed = min(norm, _NORM_LIMIT * usual)
    usual_norm[0] = 0.95 * usual + 0.05 * allowed
    for index in range(len(gradients)):
        taken[index] = gradients[index] * np.float32(allowed / norm)
    gradients[:] = 0


@kernel
def _find_changes(adam: Adam, rate: float) -> None:
    """Leave Adam's step itself in `adam.parameters`, by taking it from zero."""
    adam.parameters[:] = 0
    adam_step(adam, rate, _DAMPING)
