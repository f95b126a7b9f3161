"""Perceptual tuning: coarser steps where texture hides the error."""

import numpy as np

from imgcomp.coders.mixture.area_steps import AREA_BLOCKS, AREA_GRAIN
from imgcomp.coders.mixture.weights import SAMPLES, SIDE
from imgcomp.primitives.blocks import block_grid, cut_blocks
from imgcomp.primitives.steps import CODES_PER_OCTAVE

_EXPONENT = 0.16
_FLOOR, _USUAL = 10, 80  # variances, in squared 8-bit levels; the usual one gets the layer's step


def area_offsets(plane: np.ndarray, level: float) -> np.ndarray:
    """Steps ∝ (variance + a floor)^exponent. `level` is an 8-bit level in plane units."""
    blocks = cut_blocks(plane, SIDE)[0].astype(np.float32)
    variances = np.einsum("ij,ij->i", blocks, blocks) / (SAMPLES * level**2)
    logs = np.log2((variances + _FLOOR) / (_USUAL + _FLOOR)).reshape(block_grid(plane, SIDE))
    logs = np.pad(logs, [(0, -length % AREA_BLOCKS) for length in logs.shape], "edge")
    areas = logs.reshape(len(logs) // AREA_BLOCKS, AREA_BLOCKS, -1, AREA_BLOCKS)
    return areas.mean(axis=(1, 3), dtype=np.float64) * (_EXPONENT * CODES_PER_OCTAVE / AREA_GRAIN)
