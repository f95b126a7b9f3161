"""Run a denoiser over overlapping windows of a float32 plane, and blend what it returns."""

from functools import cache

import numpy as np

from imgcomp.analysis.restore.denoisers import Denoiser
from imgcomp.jit.decorators import kernel
from imgcomp.learn.products import padded
from imgcomp.threads import spans

_SYMMETRIES = 8
_VALUES_AT_ONCE = 1 << 17
_RESIDUAL_NOISE = 1.25  # times σ²: what a block's residual must pass to count as lost detail
_BUSY = 0.2  # times σ²: the variance from which a block starts to count for less
_FAINTEST_NOISE = 1e-3


def window_corners(shape: tuple[int, ...], size: int, stride: int, phase: int = 0) -> np.ndarray:
    """(n, 3): top, left, and which way the window is turned. Windows cover the whole plane."""
    tops, lefts = (
        np.unique(
            np.arange(shift % stride - stride, side - size + stride, stride).clip(0, side - size)
        )
        for side, shift in zip(shape, (phase, phase // stride + phase), strict=True)
    )
    rows, columns = np.indices((len(tops), len(lefts))).reshape(2, -1)
    return np.column_stack([tops[rows], lefts[columns], (3 * rows + columns + phase) % _SYMMETRIES])


def filtered(
    denoiser: Denoiser, plane: np.ndarray, noise: float, corners: np.ndarray
) -> np.ndarray:
    """Pixels that no window covers stay as they are.

    Windows are turned and mirrored in turn, which averages out the model's errors at no cost.
    """
    (ys, xs, taper), noise = _window(denoiser.size), max(noise, _FAINTEST_NOISE)
    offsets = (ys * plane.shape[1] + xs).astype(np.uint32)
    places = np.column_stack([corners[:, 0] * plane.shape[1] + corners[:, 1], corners[:, 2]])
    flat, sums = plane.ravel(), np.zeros((plane.size, 2), np.float32)
    for span in spans(len(places), _VALUES_AT_ONCE // len(taper)):
        blocks = np.zeros((span.stop - span.start, padded(len(taper))), np.float32)
        _cut(flat, places[span], offsets, blocks)
        clean = denoiser.apply(blocks, noise)
        removed = blocks - clean
        left, kept = (np.einsum("ij,ij->i", part, part) / len(taper) for part in (removed, clean))
        # More was removed than noise accounts for: that is detail which the model cannot hold.
        shares = np.minimum(_RESIDUAL_NOISE * noise**2 / (left + 1e-9), 1)
        weights = (_BUSY + kept / noise**2) ** -0.75  # busy blocks are rebuilt less surely
        factors = np.column_stack([weights * shares, weights]).astype(np.float32)
        _blend(removed, places[span], offsets, taper, factors, sums)
    return plane - (sums[:, 0] / (sums[:, 1] + 1e-20)).reshape(plane.shape)


@cache
def _window(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's row and column under each symmetry, and its weight."""
    grids = [np.rot90(np.indices((size, size)), turns, (1, 2)) for turns in range(4)]
    ys, xs = np.stack(grids + [grid[:, ::-1] for grid in grids], axis=1).reshape(2, _SYMMETRIES, -1)
    slope = np.sin(np.pi * np.arange(1, size + 1) / (size + 1))
    return ys, xs, np.outer(slope, slope).ravel().astype(np.float32)


@kernel
def _cut(plane: np.ndarray, places: np.ndarray, offsets: np.ndarray, blocks: np.ndarray) -> None:
    """Fill (n, padded samples) float32 `blocks` with windows of the flat `plane`, less their means.

    `places` is (n, 2): where a window starts, and its row of `offsets`, (symmetries, samples).
    """
    for block in range(len(places)):
        window, turned, total = plane[places[block, 0] :], offsets[places[block, 1]], np.float32(0)
        for sample in range(len(turned)):
            blocks[block, sample] = window[turned[sample]]
            total += window[turned[sample]]
        for sample in range(len(turned)):
            blocks[block, sample] -= total / np.float32(len(turned))


@kernel
def _blend(
    blocks: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    taper: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each block times its first factor to `sums[:, 0]`, and its second to `sums[:, 1]`."""
    for block in range(len(places)):
        window, turned = sums[places[block, 0] :], offsets[places[block, 1]]
        scale, weight = factors[block, 0], factors[block, 1]
        for sample in range(len(turned)):
            window[turned[sample], 0] += blocks[block, sample] * scale * taper[sample]
            window[turned[sample], 1] += weight * taper[sample]
