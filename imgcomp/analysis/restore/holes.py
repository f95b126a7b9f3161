"""Fill holes of any size, from coarse to fine."""

import numpy as np

from imgcomp.analysis.restore.denoisers import Denoiser
from imgcomp.analysis.restore.float_planes import Frame, Tile, doubled, halved, tiles
from imgcomp.analysis.restore.windows import filtered, window_corners
from imgcomp.threads import map_threads

_NOISES = np.geomspace(320, 24, 24)  # in plane units
_MARGIN_BLOCKS = 4
_MOMENTUM = 0.6


def fill_holes(
    denoiser: Denoiser, pixels: np.ndarray, holes: np.ndarray, frame: Frame, threads: int
) -> np.ndarray:
    """A copy of (H, W, 1 or 3) `pixels`, of which some must lie outside the (H, W) `holes`.

    The holes start from the picture at half size, whose own holes were filled in the same way.
    """
    result = pixels.copy()
    if not holes.any():
        return result
    coarse = fill_holes(denoiser, *_at_half_size(pixels, holes), frame, threads)

    def work(tile: Tile) -> None:
        if holes[tile.own].any():
            missing = holes[tile.around]
            guess = doubled(coarse[_half_area(tile.around)], missing.shape)
            planes = frame.to_planes(np.where(missing[..., None], guess, pixels[tile.around]))
            filled = frame.to_samples(_annealed(denoiser, planes, missing)[:, *tile.inner])
            result[tile.own][holes[tile.own]] = filled[holes[tile.own]]

    map_threads(work, tiles(holes.shape, _MARGIN_BLOCKS * denoiser.size), threads)
    return result


def _at_half_size(pixels: np.ndarray, holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the known pixels, and the holes where there are none."""
    shape = -(-len(holes) // 2), -(-holes.shape[1] // 2)
    means, empty = np.empty((*shape, pixels.shape[2]), pixels.dtype), np.empty(shape, bool)
    for area, _, _ in tiles(holes.shape, 0):
        known = ~holes[area][..., None]
        shares = halved(known)
        means[_half_area(area)] = np.rint(halved(pixels[area] * known) / np.maximum(shares, 0.25))
        empty[_half_area(area)] = shares[..., 0] == 0
    return means, empty


def _half_area(area: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(slice(span.start // 2, -(-span.stop // 2)) for span in area)


def _annealed(denoiser: Denoiser, planes: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Denoise ever more gently, and put the known pixels back each time."""
    size, (height, width) = denoiser.size, holes.shape
    margins = [(0, max(size - side, 0)) for side in holes.shape]
    holes = np.pad(holes, margins, "edge")
    planes = np.pad(planes, [(0, 0), *margins], "edge")
    counts = np.pad(holes.cumsum(axis=0).cumsum(axis=1), (1, 0))
    touching = (
        counts[size:, size:] - counts[:-size, size:]
        > counts[size:, :-size] - counts[:-size, :-size]
    )
    values = earlier = planes[:, holes]
    for step, noise in enumerate(_NOISES):
        corners = window_corners(holes.shape, size, size // 2, step)
        corners = corners[touching[corners[:, 0], corners[:, 1]]]
        planes[:, holes] = values + _MOMENTUM * (values - earlier)
        cleaned = [filtered(denoiser, plane, noise, corners)[holes] for plane in planes]
        values, earlier = np.array(cleaned), values
    planes[:, holes] = values
    return planes[:, :height, :width]
