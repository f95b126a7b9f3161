"""Ways to get new blocks out of a tile that has been seen before."""

from collections.abc import Callable

import numpy as np

from imgcomp.coders.mixture.weights import SIDE

Augmentation = Callable[[np.ndarray, np.random.Generator], np.ndarray]
_SMALL_SIDE = 64


def is_small(pixels: np.ndarray) -> bool:
    """In a picture this small, a block's position can say much about it."""
    return max(pixels.shape[:2]) <= _SMALL_SIDE


def regridded(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The block grid at another offset, which changes no statistics. Small pictures stay put."""
    if min(pixels.shape[:2]) <= _SMALL_SIDE:
        return pixels
    top, left = random.integers(SIDE + 1, size=2)
    return pixels[top : len(pixels) - SIDE + top, left : pixels.shape[1] - SIDE + left]


def rotated(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Regridded, and in any of the eight orientations."""
    return np.rot90(_mirrored(regridded(pixels, random), random), int(random.integers(4)))


def jittered(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Perhaps mirrored, and moved a pixel or two within the same frame."""
    down, across = int(random.random() * 3) - 1, int(random.random() * 5) - 2
    moved = pixels.take(np.arange(len(pixels)) + down, axis=0, mode="clip")
    return _mirrored(moved.take(np.arange(pixels.shape[1]) + across, axis=1, mode="clip"), random)


def _mirrored(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return pixels[:, ::-1] if random.random() < 0.5 else pixels
