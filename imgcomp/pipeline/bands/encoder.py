"""Code bands as components, and mend whatever that leaves far wrong in any one band."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.mixture.encoder.error_limit import error_limit, step_with_rounding
from imgcomp.coders.protocol import Coded, Coder
from imgcomp.formats.fields import join_parts
from imgcomp.formats.groups import Mode, join_groups
from imgcomp.learn.products import pad_columns, product
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.bands.axes import Axes, find_axes
from imgcomp.pipeline.bands.mixing import (
    BLOCK_SIDE,
    SPAN_BITS,
    WEIGHT_BITS,
    WIDEST_SPAN,
    Mix,
    row_runs,
)
from imgcomp.pipeline.group_decoder import GroupDecoder
from imgcomp.pipeline.groups import encode_integer_group
from imgcomp.pipeline.lossy_picture import StepEncoder, picture_encoder
from imgcomp.pipeline.nodata import fill_holes
from imgcomp.pipeline.patches import list_samples, with_patches
from imgcomp.primitives.colour import PLANE_RANGE
from imgcomp.primitives.picture import Ranges, new_picture, some_channels
from imgcomp.primitives.steps import COARSEST_CODE, STEP_FRACTION_BITS, step_size
from imgcomp.threads import map_threads

_LARGEST_COMPONENT = 30_000  # int16, less room for what rounding the axes adds
_FARTHEST_SAMPLE = 4  # steps: such an error is worth the bytes that list the sample


def band_encoders(
    page: np.ndarray,
    bands: list[int],
    ranges: Ranges,
    coder: Coder,
    threads: int,
) -> Iterator[tuple[list[int], StepEncoder]]:
    """Each set of these `bands` that gains from being coded together, and its encoder."""
    for axes in find_axes(page, bands, ranges):
        pixels, own = some_channels(page, axes.members), [ranges[band] for band in axes.members]
        yield axes.members, _BandEncoder(pixels, axes, own, coder, threads)


class _BandEncoder:
    """Called with a step code, it returns a group."""

    def __init__(
        self,
        pixels: np.ndarray,
        axes: Axes,
        ranges: Ranges,
        coder: Coder,
        threads: int,
    ) -> None:
        """`pixels` and `ranges` are those of the members of `axes`."""
        self._pixels, self._axes = pixels, axes
        self._coder, self._threads = coder, threads
        lows, highs = np.array(ranges).T
        widths = highs - lows
        # A hot pixel would show in every component, so it is listed, and hidden from them.
        is_outlier = pixels < lows - widths // 2
        is_outlier |= pixels > highs + widths // 2
        self._outliers = np.flatnonzero(is_outlier)
        self._usual = usual = fill_holes(pixels, is_outlier) if len(self._outliers) else pixels
        self._means = means = np.rint(usual.mean(axis=(0, 1))).astype(np.int64)
        reach = np.maximum(usual.max(axis=(0, 1)) - means, means - usual.min(axis=(0, 1)))
        longest = math.hypot(*(reach / widths).tolist()) * (1 << SPAN_BITS)
        self._unit = max(longest / _LARGEST_COMPONENT, 1)  # of components, in plane units
        self._spans = np.rint(widths * self._unit).astype(np.int64).clip(max=WIDEST_SPAN)

    def __call__(self, code: int, options: EncodeOptions) -> Coded:
        step = step_size(min(max(code, self._coder.finest_code), COARSEST_CODE))
        mix = Mix(self._means, self._spans, *self._axes.rounded(step / (1 << STEP_FRACTION_BITS)))
        groups = self._code(components := self._components(mix), code, options)
        rounded_step = step_with_rounding(step) / self._unit
        worst, listed = self._faults(mix, components, rounded_step)
        if len(wrong := np.flatnonzero(worst > error_limit(options))):
            # What is rare in the page lies off its axes. Such a band gets a component of its own.
            rests = np.empty((len(wrong), *components.shape[1:]), np.int16)
            for rows, errors in self._errors(mix, components):
                rests[:, rows] = _as_planes(errors[:, :, wrong])
            groups += self._code(rests, code, options)
            components = np.concatenate([components, rests])
            mix = mix._replace(
                grains=np.append(mix.grains, [1 << WEIGHT_BITS] * len(wrong)),
                matrix=np.vstack([mix.matrix, np.eye(len(mix.means), dtype=np.int16)[wrong]]),
            )
            listed = self._faults(mix, components, rounded_step)[1]
        data = bytes([Mode.BANDS]) + mix.head(self._pixels.dtype)
        if groups:
            matrix = encode_integer_group(
                mix.matrix[None, ..., None], None, 0, ExactCoder(), 1, True
            )
            data += join_parts([matrix, join_groups([1] * len(groups), groups)])
        patches = list_samples(self._pixels, np.union1d(self._outliers, listed))
        return with_patches(patches, Coded(data, partial(mix.to_pixels, components)))

    def _components(self, mix: Mix) -> np.ndarray:
        """(K, H, W) int16, by least squares, so that they make up for the axes' rounding."""
        weights, (height, width, bands) = mix.weights / (1 << WEIGHT_BITS), self._usual.shape
        inverse = pad_columns(np.linalg.solve(weights @ weights.T, weights).T)
        components = np.empty((len(weights), height, width), np.int16)
        for rows in row_runs(self._usual.shape) if len(weights) else ():
            found = product(self._scaled(rows).reshape(-1, bands), inverse)
            components[:, rows] = _as_planes(
                found[:, : len(weights)].reshape(-1, width, len(weights))
            )
        return components

    def _code(self, components: np.ndarray, code: int, options: EncodeOptions) -> list[bytes]:
        """A group for each. The components become what decoding will make of them."""
        threads = -(-self._threads // max(len(components), 1))

        def encode(plane: np.ndarray) -> bytes:
            low, pixels = int(plane.min()), plane[:, :, None]
            # A weak one is not magnified: the models know steps and signals of the usual sizes.
            picture = new_picture(pixels, [(low, max(int(plane.max()), low + PLANE_RANGE))])
            picture = picture._replace(spread=2.0**picture.colour.shift / self._unit)
            coded = picture_encoder(picture, None, self._coder, threads)(code, options)
            GroupDecoder(self._coder, ExactCoder(), threads).reconstruct(coded, pixels)
            return coded.data

        return map_threads(encode, components, self._threads)

    def _faults(
        self, mix: Mix, components: np.ndarray, step: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each band's largest `block_error`, and the flat places of samples that are far wrong."""
        _, width, bands = self._usual.shape
        worst, places = np.zeros(bands, np.float32), []
        farthest = np.float32((_FARTHEST_SAMPLE * step) ** 2)
        for rows, errors in self._errors(mix, components):
            squares = np.square(errors)
            places.append(np.flatnonzero(squares > farthest) + rows.start * width * bands)
            np.minimum(squares, farthest, out=squares)  # a few in a block are cheaper to list
            for axis in 0, 1:
                squares = np.add.reduceat(squares, range(0, squares.shape[axis], BLOCK_SIDE), axis)
            worst = np.maximum(worst, squares.max(axis=(0, 1)))
        return np.sqrt(worst) / (step * BLOCK_SIDE), np.concatenate(places)

    def _errors(self, mix: Mix, components: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        return ((rows, self._scaled(rows) - sums) for rows, sums in mix.sums(components))

    def _scaled(self, rows: slice) -> np.ndarray:
        """(h, W, C) float32, in component units."""
        centred = np.subtract(self._usual[rows], self._means, dtype=np.float32, order="C")
        return centred * ((1 << SPAN_BITS) / self._spans).astype(np.float32)


def _as_planes(values: np.ndarray) -> np.ndarray:
    """(h, W, K) floats as (K, h, W), fit for int16. Its ends would count as clipped."""
    return np.rint(values).clip(-32766, 32766).transpose(2, 0, 1)
