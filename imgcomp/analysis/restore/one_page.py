"""Restore one page, group of channels by group."""

import math

import numpy as np

from imgcomp.analysis.restore.denoisers import Denoiser
from imgcomp.analysis.restore.float_planes import Frame
from imgcomp.analysis.restore.holes import fill_holes
from imgcomp.analysis.restore.noise import measure_noise, remove_noise
from imgcomp.analysis.viewing import full_range
from imgcomp.channels import Channels
from imgcomp.errors import ImageError
from imgcomp.primitives.colour import PLANE_RANGE
from imgcomp.primitives.picture import lossy_groups

_SAMPLE_PIXELS = 1 << 20


def restore_page(
    denoiser: Denoiser,
    page: np.ndarray,
    channels: Channels,
    holes: np.ndarray | None,
    noise: float | None,
    threads: int,
) -> tuple[np.ndarray, float]:
    """The (H, W, C) page restored, and the σ of the noise that was removed, in samples' units.

    `noise` is measured if it is None. What the holes held has no effect, and alpha is kept.
    """
    if holes is not None and holes.all():
        raise ImageError("the mask covers the whole image, which leaves nothing to fill it from")
    known = np.broadcast_to(True, page.shape[:2]) if holes is None else ~holes
    sample, result, variances = _known_sample(page, known), page.copy(), []
    for group in lossy_groups(sample, channels):
        pixels = page[:, :, group]
        if np.all(pixels[:, :, 1:] == pixels[:, :, :1], where=known[..., None]):
            pixels = pixels[:, :, :1]  # grey in three channels has the same noise in each
        frame = _frame(pixels, known, sample[:, :, group])
        if noise is None:
            noises = measure_noise(pixels, holes, frame)
        else:
            noises = [noise * frame.gain] * pixels.shape[2]
        if holes is not None:
            pixels = fill_holes(denoiser, pixels, holes, frame, threads)
        if any(noises):
            pixels = remove_noise(denoiser, pixels, frame, noises, threads)
        result[:, :, group] = pixels
        variances += [(sigma / frame.gain) ** 2 for sigma in noises]
    return result, math.sqrt(np.mean(variances))


def _known_sample(page: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(n, 1, C) pixels from outside the holes."""
    rows = np.flatnonzero(known.any(axis=1))
    rows = rows[:: len(rows) * page.shape[1] // _SAMPLE_PIXELS + 1]
    return page[rows][known[rows]][:, None]


def _frame(pixels: np.ndarray, known: np.ndarray, sample: np.ndarray) -> Frame:
    """Results stay within the values that occur, which respects a depth such as 12 bits in 16."""
    limits, where = np.iinfo(pixels.dtype), known[..., None]
    low, high = (
        pixels.min(initial=limits.max, where=where),
        pixels.max(initial=limits.min, where=where),
    )
    bottom, top = full_range(sample)
    return Frame(int(low), int(high), PLANE_RANGE / max(top - bottom, 1))
