"""Roughly what a page's size and error will be at any step, for a few percent of coding it.

This is reverse water-filling on a sample of its blocks, with constants that were fitted to the
mixture. It is usually within 15% and 1 dB, and its slopes within 10%.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels
from imgcomp.learn.products import product
from imgcomp.pipeline.spectrum import SIDE, detail_scatter, sample_spectrum
from imgcomp.primitives.colour import PLANE_RANGE
from imgcomp.primitives.picture import Ranges, lossy_groups
from imgcomp.threads import spans

_SAMPLED_BLOCKS = 768  # of all channels together
_FEWEST_BLOCKS = 32
_MOST_TOGETHER = 256  # channels in one PCA
_LARGEST = 1 << 16  # plane units: only a hole's edge gives more
# The top bits of a float32 are the bin of its size, at four to the octave.
_BIN_SHIFT, _BINS = 21, range(4 * (127 - 4), 4 * (127 + 20))
_MIDDLES = (np.array(_BINS, np.int32) << _BIN_SHIFT | 1 << _BIN_SHIFT - 1).view(np.float32)
KNOTS = _MIDDLES.astype(float)  # the steps of a forecast, in plane units
_SQUARED_STEPS = np.square(KNOTS / KNOTS[:, None])  # of each bin's coefficients, at each knot
_BYTES = 0.544 / 8 * np.log2(np.maximum(_SQUARED_STEPS / 0.31, 1))
_ERRORS = np.minimum(1.62 * _SQUARED_STEPS, 0.293) * KNOTS[:, None] ** 2
_HEADER_BYTES = 7
_ROUNDING = 1 / 12  # the squared error that whole samples add


class Forecast(NamedTuple):
    """At each of the `KNOTS`."""

    size: np.ndarray  # bytes
    mean_squared_error: np.ndarray


def forecast(sample: np.ndarray, channels: Channels, ranges: Ranges, pixels: int) -> Forecast:
    """For a page of so many `pixels`, of which the (H, W, C) `sample` is all or a mosaic."""
    count = sample.shape[2] - channels.alpha
    widths = np.zeros((count, 1))  # stays 0 for the channels that are exact
    for group in lossy_groups(sample, channels, ranges):
        lows, highs = zip(*ranges[group], strict=True)
        widths[group] = (max(highs) - min(lows)) * (group.start not in channels.codes)
    spectrum, _ = sample_spectrum(sample, max(_SAMPLED_BLOCKS // count, _FEWEST_BLOCKS))
    with np.errstate(all="ignore"):
        spectrum = spectrum[:count] * (PLANE_RANGE / widths).astype(np.float32)
    spectrum[~(np.abs(spectrum) < _LARGEST)] = 0
    for run in spans(count, _MOST_TOGETHER) if count > 1 else ():
        axes = np.linalg.eigh(detail_scatter(spectrum[run]))[1].T.astype(np.float32, "C")
        spectrum[run] = product(axes, spectrum[run])
    bins = np.abs(spectrum).view(np.int32).ravel() >> _BIN_SHIFT
    counts = np.bincount(bins, minlength=_BINS.stop)[_BINS.start : _BINS.stop]
    unit = math.hypot(*widths.ravel().tolist()) / PLANE_RANGE / math.sqrt(count)
    error = _ERRORS @ counts * (unit**2 / spectrum.size) + _ROUNDING * (sample.dtype.kind != "f")
    padded = math.prod(-(-side // SIDE) * SIDE / side for side in sample.shape[:2]) * pixels
    return Forecast(_BYTES @ counts * (padded / spectrum.shape[1]) + _HEADER_BYTES, error)
