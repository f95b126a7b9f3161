"""Places from all over a range, for estimates that must not depend on chance."""

import numpy as np

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def scattered_fractions(count: int, first: float = 0) -> np.ndarray:
    """From 0 to under 1. They fall evenly, in no rhythm that a picture's rows could share."""
    return (np.arange(count) * _GOLDEN_RATIO + first) % 1
