"""Measure white noise, and remove it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imgcomp.analysis.restore.denoisers import Denoiser
from imgcomp.analysis.restore.float_planes import Frame, Tile, doubled, halved, tiles
from imgcomp.analysis.restore.windows import filtered, window_corners
from imgcomp.learn.covariance import covariance
from imgcomp.learn.products import pad_columns, product
from imgcomp.primitives.dct import dct_basis
from imgcomp.threads import map_threads

_OVERSHOOT = 0.7  # times σ: about how far past its limit a clipped sample would have been
_SCALES = 3
_STRIDES_PER_BLOCK = 4
_PATCH = 7
_CLEARANCE = 2  # times σ
_CALM_SHARE = 0.1
_FEWEST_CALM = 1024
_MOST_PATCHES = 1 << 15
_PATCHES_PER_SAMPLE = 4


def measure_noise(pixels: np.ndarray, holes: np.ndarray | None, frame: Frame) -> list[float]:
    """Each plane's σ, in plane units; 0 where the image is too small to tell.

    Pictures fill only some directions of the space of patches, and white noise all alike. So σ²
    is the level of the lowest eigenvalues of the patches' covariance.
    """
    patches = _sampled_patches(pixels, holes)
    varied = patches[(patches != patches[:, :1]).any(axis=(1, 2))]
    if 2 * len(varied) <= len(patches):  # mostly flat, as a drawing is; less is only a border
        return [0.0] * pixels.shape[2]
    means, planes = varied.mean(axis=1), frame.to_planes(varied)
    room = np.minimum(means - frame.low, frame.high - means).min(axis=1) * frame.gain
    most = np.sort(room)[-min(max(len(room) // 10, _FEWEST_CALM), len(room))]
    noises = [_noise_floor(plane[room >= most]) for plane in planes]
    # Near the limits, clipping has cut the noise short.
    return [_noise_floor(plane[room >= min(_CLEARANCE * min(noises), most)]) for plane in planes]


def _sampled_patches(pixels: np.ndarray, holes: np.ndarray | None) -> np.ndarray:
    """(n, side², C) patches without holes, as large as leaves enough of them."""
    for side in range(min(_PATCH, *pixels.shape[:2]), 1, -1):
        windows = sliding_window_view(pixels, (side, side), (0, 1))
        total = windows.shape[0] * windows.shape[1]
        chosen = np.random.default_rng(0).choice(total, min(total, _MOST_PATCHES), replace=False)
        places = np.divmod(np.sort(chosen), windows.shape[1])
        patches = windows[places].reshape(len(chosen), -1, side**2).swapaxes(1, 2)
        if holes is not None:
            patches = patches[~sliding_window_view(holes, (side, side))[places].any(axis=(1, 2))]
        if len(patches) >= _PATCHES_PER_SAMPLE * side**2:
            return patches
    return pixels[:0]


def _noise_floor(patches: np.ndarray) -> float:
    """Noise's eigenvalues lie evenly about their mean, so drop the highest until these do.

    Calm patches are picked by their low frequencies and measured in the others, where white noise
    is independent of the choice.
    """
    side = math.isqrt(patches.shape[1])
    spectra = product(patches, pad_columns(dct_basis(side).T))[:, 1 : side**2]
    is_low = np.add.outer(np.arange(side), np.arange(side)).ravel()[1:] < side
    calmest = np.argsort(np.square(spectra[:, is_low]).sum(axis=1))
    kept = calmest[: max(int(len(patches) * _CALM_SHARE), _FEWEST_CALM)]
    values = np.linalg.eigvalsh(covariance(spectra[kept][:, ~is_low], 1)).clip(0)
    while len(values) > 1 and values.mean() > np.median(values):
        values = values[:-1]
    return float(np.sqrt(values.mean()))


def remove_noise(
    denoiser: Denoiser, pixels: np.ndarray, frame: Frame, noises: list[float], threads: int
) -> np.ndarray:
    """(H, W, 1 or 3) `pixels` without noise of these strengths, one for each plane."""
    result = np.empty_like(pixels)
    overshoot = np.float32(_OVERSHOOT * np.sqrt(np.mean(np.square(noises))) / frame.gain)

    def work(tile: Tile) -> None:
        samples = pixels[tile.around]
        unclipped = (
            samples + overshoot * (samples == frame.high) - overshoot * (samples == frame.low)
        )
        planes = frame.to_planes(unclipped)
        for plane, noise in zip(planes, noises, strict=True):
            if noise > 0:
                plane[:] = _denoised(denoiser, plane, noise, _SCALES)
        result[tile.own] = frame.to_samples(planes[:, *tile.inner])

    map_threads(work, tiles(pixels.shape, denoiser.size << _SCALES >> 1), threads)
    return result


def _denoised(denoiser: Denoiser, plane: np.ndarray, noise: float, scales: int) -> np.ndarray:
    """Blocks keep the noise of their means, so the coarse shapes come from a plane of half size."""
    size = denoiser.size
    whole = np.pad(plane, size - 2, "symmetric")
    corners = window_corners(whole.shape, size, size // _STRIDES_PER_BLOCK)
    fine = filtered(denoiser, whole, noise, corners)[size - 2 : 2 - size, size - 2 : 2 - size]
    if scales == 1:
        return fine
    change = _denoised(denoiser, halved(plane), noise / 2, scales - 1) - halved(fine)
    return fine + doubled(doubled(halved(change), change.shape), plane.shape)
