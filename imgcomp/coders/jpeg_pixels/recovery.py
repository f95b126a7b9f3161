"""The JPEG frame that some 8-bit pixels were decoded from, if there was one on their own grid."""

import math

import numpy as np

from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, SIDE
from imgcomp.coders.jpeg_pixels.frame import BASIS, MIDDLE, SUBSAMPLINGS, TO_YCC, Frame, samples_of
from imgcomp.coders.jpeg_pixels.steps import find_steps
from imgcomp.learn.products import product
from imgcomp.primitives.scattering import scattered_fractions

_FORWARD = np.ascontiguousarray(BASIS.T)
_SCREENED_BLOCKS, _SEARCHED_BLOCKS = 256, 16_000  # at most
_LOW_FREQUENCIES = slice(1, 15)  # they have enough coefficients to show a lattice in few blocks
_LEAST_EVIDENCE = 40  # in nats
_BITS_A_LEVEL, _BITS_A_DOUBLING = 2.6, 1.3  # less than luma and chroma together nearly ever take
_REFINEMENTS = 3


def least_size(pixels: np.ndarray) -> float:
    """A low guess at the frame's bytes, from a few blocks. Infinite if they show no JPEG."""
    rows, columns = len(pixels) // SIDE, pixels.shape[1] // SIDE
    row, column = np.divmod(_scattered(rows * columns, _SCREENED_BLOCKS), columns)
    blocks = pixels[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE, -1)
    chosen = blocks[row, :, column].reshape(len(row), COEFFICIENTS, -1)
    coefficients = product(_plane(chosen, 0), _FORWARD)
    unclipped = coefficients[~_is_clipped(chosen).any(axis=1)]
    if find_steps(unclipped[:, _LOW_FREQUENCIES].copy())[1].clip(0).sum() < _LEAST_EVIDENCE:
        return math.inf
    steps = find_steps(unclipped)[0]
    levels = np.abs(np.rint(coefficients / steps)[:, 1:][np.abs(coefficients[:, 1:]) > 2])
    bits = (
        _BITS_A_LEVEL * np.count_nonzero(levels) + _BITS_A_DOUBLING * np.log2(levels.clip(1)).sum()
    )
    return float(bits / 8 * rows * columns / len(row))


def recover(pixels: np.ndarray) -> Frame:
    """Clipped samples and those past the edges are lost, so a few rounds guess at them."""
    is_clipped, count = _is_clipped(pixels), pixels.shape[2]
    planes = [_plane(pixels, number) for number in range(count)]
    steps, subsampling = [_steps_of(planes[:1], is_clipped, (1, 1))[0]], (1, 1)
    if count > 1:
        found = {each: _steps_of(planes[1:], is_clipped, each) for each in SUBSAMPLINGS}
        subsampling = max(reversed(found), key=lambda each: found[each][1])
        steps.append(found[subsampling][0])
    frame = Frame.empty((len(pixels), pixels.shape[1]), np.stack(steps), subsampling)
    unclipped = np.empty(pixels.shape, np.int16)
    for index in range(_REFINEMENTS + 1):
        if index:
            frame.to_pixels(unclipped)
            np.copyto(unclipped, pixels, where=unclipped.clip(0, 255) != pixels)
            planes = [_plane(unclipped, number) for number in range(count)]
        for number, (component, plane) in enumerate(zip(frame.components, planes, strict=True)):
            _quantise(component, _reduced(plane, subsampling) if number else plane, index > 0)
    return frame


def _quantise(component: Component, plane: np.ndarray, has_guess: bool) -> None:
    """Fill the component's coefficients. Past the plane's edges it keeps any earlier guess."""
    rows, columns, _ = component.coefficients.shape
    height, width = plane.shape
    if has_guess:
        whole = samples_of(component).astype(np.float32)
        is_known = whole[:height, :width].clip(-MIDDLE, MIDDLE - 1) == whole[:height, :width]
        is_known |= np.abs(plane) < MIDDLE - 2
        np.copyto(whole[:height, :width], plane, where=is_known)
    else:
        whole = np.pad(plane, ((0, rows * SIDE - height), (0, columns * SIDE - width)), "edge")
    levels = product(_blocks(whole), _FORWARD / component.quantisation.astype(np.float32))
    component.coefficients[:] = np.rint(levels).reshape(rows, columns, COEFFICIENTS)


def _steps_of(
    planes: list[np.ndarray], is_clipped: np.ndarray, subsampling: tuple[int, int]
) -> tuple[np.ndarray, float]:
    """The steps that these planes share, and each block's evidence for them."""
    is_spoilt = _blocks(is_clipped, subsampling).any(axis=1)
    usable = np.flatnonzero(~is_spoilt)
    chosen = usable[_scattered(len(usable), _SEARCHED_BLOCKS)]
    rows, columns = (
        side // (SIDE * by) * SIDE for side, by in zip(is_clipped.shape, subsampling, strict=True)
    )
    blocks = [_blocks(_reduced(plane, subsampling)[:rows, :columns])[chosen] for plane in planes]
    steps, evidence = find_steps(product(np.vstack(blocks), _FORWARD))
    return steps, evidence.clip(0).sum() / max(len(chosen), 1)


def _plane(pixels: np.ndarray, number: int) -> np.ndarray:
    """Luma or chroma in float32. A decoder's were whole numbers, so rounding removes noise."""
    weights = TO_YCC[:, number] if pixels.shape[-1] > 1 else [np.float32(1)]
    plane = sum(pixels[..., channel] * weight for channel, weight in enumerate(weights))
    return np.rint(plane - np.float32(MIDDLE * (number == 0)))


def _reduced(plane: np.ndarray, subsampling: tuple[int, int]) -> np.ndarray:
    """Undo the triangle filter: these four taps are an exact inverse, rounding aside."""
    for axis in np.flatnonzero(np.array(subsampling) > 1):
        lines = plane.swapaxes(0, axis)
        lines = np.pad(lines, ((1, 1 + len(lines) % 2), (0, 0)), "edge")
        plane = 0.75 * (lines[1:-2:2] + lines[2:-1:2]) - 0.25 * (lines[:-3:2] + lines[3::2])
        plane = plane.swapaxes(0, axis)
    return plane


def _blocks(plane: np.ndarray, scale: tuple[int, int] = (1, 1)) -> np.ndarray:
    """A row for each whole block, or each whole area of so many blocks down and across."""
    height, width = SIDE * scale[0], SIDE * scale[1]
    rows, columns = len(plane) // height, plane.shape[1] // width
    whole = plane[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return np.ascontiguousarray(whole.swapaxes(1, 2)).reshape(-1, height * width)


def _is_clipped(pixels: np.ndarray) -> np.ndarray:
    channels = np.moveaxis(pixels - np.uint8(1) >= 254, -1, 0)  # 0 wraps round to 255
    return np.logical_or.reduce(list(channels))


def _scattered(count: int, most: int) -> np.ndarray:
    """All of so many numbers, or `most` from all over them."""
    return np.arange(count) if count <= most else (scattered_fractions(most) * count).astype(int)
