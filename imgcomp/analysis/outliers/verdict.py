"""Where to draw the line between ordinary images and outliers."""

import math
from enum import StrEnum

import numpy as np

from imgcomp.training.threshold import Norm, fit_norm

_ORDINARY_SHARE = 0.75  # of the images at hand, at the least
_FALSE_ALARMS = 0.01
# Above a gap of this ratio between scores, images are clearly apart, unless they score too low.
_CLEAR_GAP, _LEAST_APART = 1.3, 5
_FEWEST_BELOW_A_GAP = 8


class Origin(StrEnum):
    TRAINING = "learned in training"
    IMAGES = "set by these images, as the model holds none"
    GAP = "lowered into a clear gap in these scores"


def judged(
    measures: np.ndarray, norm: Norm | None, reference: str | None
) -> tuple[np.ndarray, float, Origin]:
    """The scores and the threshold. Without a `norm`, the images are compared with each other."""
    origin = Origin.IMAGES if norm is None else Origin.TRAINING
    norm = norm or fit_norm(measures, reference, trusted=_ORDINARY_SHARE)
    scores, threshold = norm.scores(measures), norm.threshold
    if origin is Origin.IMAGES:
        threshold = max(threshold, _end_of_tail(scores))
    if (gap := _lowest_gap(scores)) is not None and ((gap < scores) & (scores <= threshold)).any():
        return scores, gap, Origin.GAP
    return scores, threshold, origin


def _end_of_tail(scores: np.ndarray) -> float:
    """Varied photographs score with a long tail, whose share halves at even steps."""
    median, quartile = np.quantile(scores, [0.5, _ORDINARY_SHARE])
    return float(median + (quartile - median) * math.log2(0.5 / _FALSE_ALARMS))


def _lowest_gap(scores: np.ndarray) -> float | None:
    """The middle of the lowest clear gap that has the ordinary share of the scores below it."""
    below = max(math.ceil(_ORDINARY_SHARE * len(scores)), _FEWEST_BELOW_A_GAP)
    highest = np.sort(scores)[below - 1 :]
    is_clear = highest[1:] >= np.maximum(_CLEAR_GAP * highest[:-1], _LEAST_APART)
    return float(highest[is_clear.argmax() :][:2].mean()) if is_clear.any() else None
