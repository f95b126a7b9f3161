"""The discrete cosine transform, as matrices."""

import numpy as np


def dct_basis(side: int) -> np.ndarray:
    """(side², side²) orthonormal rows. Row `side·u + v` has the frequencies u down and v across."""
    waves = np.cos(np.outer(np.arange(side), np.arange(side) + 0.5) * np.pi / side)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves)
