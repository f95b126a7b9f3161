"""Which bands gain from being coded together, along which axes, and which of those to keep.

Everything is judged on a `sample_spectrum`, in plane units: 4096ths of each band's range.
"""

import math
from typing import NamedTuple

import numpy as np

from imgcomp.learn.covariance import principal_axes
from imgcomp.learn.products import product
from imgcomp.pipeline.bands.mixing import BLOCK_SIDE, SPAN_BITS, WEIGHT_BITS
from imgcomp.pipeline.spectrum import detail_scatter, sample_spectrum
from imgcomp.primitives.picture import Ranges

_MOST_TOGETHER = 400  # the work for each sample grows with their number
_NARROWEST_RANGE = (
    16  # a band of fewer levels comes back exact at most steps, so has no loss to share
)
_SAMPLED_VALUES, _MOST_BLOCKS = 2 << 20, 1024
_LEAST_CORRELATION = 0.25
_TYPICAL_STEPS = 128.0, 24.0  # the choice is the same at every step, so that no target is skipped
_LEAST_GAIN = 0.03
_BIT = 0.43  # what one is worth, in squared steps of error
_SMALLEST_CODED = 2.5  # steps: smaller coefficients, on their own, do not repay their bits
_HEADER_BITS, _FEWEST_BITS_A_WEIGHT = 100, 3
_WEIGHT_STEP = 2.0  # against the step of a component's coefficients, for the same error
_COARSEST_WEIGHT = 0.5  # of a row's usual entry, so that rounded rows stay nearly orthogonal


class Axes(NamedTuple):
    members: list[int]  # the channels
    directions: np.ndarray  # (C, C): a unit row for each component, the strongest first
    spectrum: np.ndarray  # (C, n): the sample, as components
    share: float  # of the page that the sample is

    def rounded(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The grains and the matrix of a `Mix`, for the components that repay theirs."""
        bands, squares = len(self.members), np.square(self.spectrum / np.float32(step))
        gains = np.maximum(squares - _SMALLEST_CODED**2, 0).sum(axis=1) / (_BIT * self.share)
        kept = gains > _HEADER_BITS + _FEWEST_BITS_A_WEIGHT * bands
        # An error in a weight counts as often as its component is large.
        sizes = np.sqrt(squares.sum(axis=1)[kept] / self.share)
        fractions = np.minimum(_WEIGHT_STEP / sizes, _COARSEST_WEIGHT / math.sqrt(bands))
        grains = np.ceil(fractions * (1 << WEIGHT_BITS)).astype(np.int64)
        matrix = np.rint(self.directions[kept] * (1 << WEIGHT_BITS) / grains[:, None])
        return grains, matrix.astype(np.int16)


def find_axes(page: np.ndarray, bands: list[int], ranges: Ranges) -> list[Axes]:
    """For those of these channels of (H, W, C) that are better coded together than alone."""
    widths = np.array([high - low for low, high in ranges], np.float32)
    bands = [band for band in bands if widths[band] >= _NARROWEST_RANGE]
    if len(bands) < 2:
        return []
    blocks = max(_SAMPLED_VALUES // (BLOCK_SIDE**2 * min(len(bands), _MOST_TOGETHER)), 1)
    found = []
    for run in np.array_split(bands, -(-len(bands) // _MOST_TOGETHER)):
        spectrum, share = sample_spectrum(
            page[:, :, run[0] : run[-1] + 1], min(blocks, _MOST_BLOCKS)
        )
        spectrum = spectrum[run - run[0]] * ((1 << SPAN_BITS) / widths[run, None])
        found.append(_axes_if_they_gain(run, spectrum, share))
    return [axes for axes in found if axes is not None]


def _axes_if_they_gain(bands: np.ndarray, spectrum: np.ndarray, share: float) -> Axes | None:
    scatter = detail_scatter(spectrum)
    sizes = np.sqrt(np.diag(scatter))
    # A PCA would blend unrelated bands of like strength, and each would get the other's edges.
    is_member = (np.abs(scatter) >= _LEAST_CORRELATION * np.outer(sizes, sizes)).sum(axis=1) > 1
    if is_member.sum() < 2:
        return None
    directions, alone = principal_axes(scatter[np.ix_(is_member, is_member)]), spectrum[is_member]
    together = product(directions.astype(np.float32), alone)
    axes = Axes(bands[is_member].tolist(), directions, together, share)
    ratios = [
        (_bits(together, step) + share * _matrix_bits(axes, step)) / (_bits(alone, step) + 1)
        for step in _TYPICAL_STEPS
    ]
    return axes if np.mean(ratios) < 1 - _LEAST_GAIN else None


def _bits(spectrum: np.ndarray, step: float) -> float:
    """The bits that coding takes, and those that its error is worth."""
    squares = np.square(spectrum * np.float32(math.sqrt(2 * math.log(2) / _BIT) / step))
    return float(np.log2(1 + squares).sum(dtype=float)) / 2


def _matrix_bits(axes: Axes, step: float) -> float:
    return float(np.log2(4 + 4.0 * np.abs(axes.rounded(step)[1])).sum())
