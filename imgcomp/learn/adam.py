"""The Adam optimiser, on parameters held in one flat array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.jit.decorators import subroutine

MEAN_DECAY = 0.9
SQUARE_DECAY = 0.995
TINY = 1e-15  # keeps idle moments out of the slow denormal range


class Adam(NamedTuple):
    parameters: np.ndarray
    gradients: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    steps: np.ndarray  # one element


def new_adam(initial: Sequence[np.ndarray]) -> tuple[Adam, list[np.ndarray], list[np.ndarray]]:
    """The optimiser, and views shaped like `initial` of its parameters and of its gradients."""
    flat = np.concatenate([array.ravel() for array in initial]).astype(np.float32)
    gradients, means, squares = np.zeros((3, len(flat)), np.float32)
    adam = Adam(flat, gradients, means, squares, np.zeros(1, np.int64))
    return adam, shaped_like(initial, adam.parameters), shaped_like(initial, adam.gradients)


def shaped_like(arrays: Sequence[np.ndarray], flat: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
    return [piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=True)]


def warm_then_decay(done: np.ndarray) -> np.ndarray:
    """The learning rate's factor. Adam's first steps are blind, and would undo a good start."""
    return np.minimum(done * 50 + 0.02, 1) * (1 - done)


@subroutine
def adam_step(adam: Adam, rate: float, damping: float) -> None:
    """`damping` slows the parameters whose gradients are below it."""
    parameters, gradients, means, squares, steps = adam
    steps[0] += 1
    correction = math.sqrt(1 - SQUARE_DECAY ** steps[0]) / (1 - MEAN_DECAY ** steps[0])
    size, floor = np.float32(rate * correction), np.float32(damping)
    tiny = np.float32(TINY)
    for index in range(len(parameters)):
        gradient = gradients[index]
        mean = means[index] + (gradient - means[index]) * np.float32(1 - MEAN_DECAY)
        mean = mean if abs(mean) > tiny else np.float32(0)
        square = squares[index]
        square += (gradient * gradient + tiny - square) * np.float32(1 - SQUARE_DECAY)
        means[index], squares[index] = mean, square
        parameters[index] -= size * mean / (np.sqrt(square) + floor)
