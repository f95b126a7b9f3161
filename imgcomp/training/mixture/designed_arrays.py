"""The arrays of a mixture model that are designed rather than learned."""

import numpy as np

from imgcomp.coders.mixture.encoder.trellis import STOP_TABLES_PER_NAT
from imgcomp.coders.mixture.header import WEIGHTINGS
from imgcomp.coders.mixture.weights import AREA_TABLES, SAMPLES, STOP_TABLES
from imgcomp.primitives.rans import TOTAL
from imgcomp.primitives.tokens import heavy_tailed, table_from_counts

# The eight-state machine of dependent quantisation in MPEG's neural network coding standard.
TRANSITIONS = np.array([[0, 2], [7, 5], [1, 3], [6, 4], [2, 0], [5, 7], [3, 1], [4, 6]], np.uint8)
_LANCZOS_TAPS = np.array([2, -17, 69, 229, -34, 7], np.int16)
_WEIGHTING_EXPONENT = 0.12


def designed_arrays(classes: int, positions: int) -> dict[str, np.ndarray]:
    logits = (np.arange(STOP_TABLES) + 0.5 - STOP_TABLES / 2) / STOP_TABLES_PER_NAT
    shapes = (1 + np.arange(SAMPLES) / 2) ** (_WEIGHTING_EXPONENT * np.arange(WEIGHTINGS)[:, None])
    shapes /= shapes[:, 4:5]  # the fifth component keeps the layer's step
    return {
        "classes": np.array(classes, np.int32),
        "positions": np.array(positions, np.int32),
        "transitions": TRANSITIONS,
        "stop_slots": np.rint(TOTAL / (1 + np.exp(logits))).astype(np.int16),
        "step_shapes": np.rint(shapes * 64).astype(np.int16),
        "area_odds": table_from_counts(heavy_tailed(0.3 + 0.2 * np.arange(AREA_TABLES))),
        "doubling_taps": _LANCZOS_TAPS,
    }
