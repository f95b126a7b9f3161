"""A page that was once a JPEG, coded as that JPEG where this is both smaller and closer."""

import numpy as np

from imgcomp.channels import Channels
from imgcomp.formats.groups import Mode, join_groups
from imgcomp.primitives.steps import step_size

_SMALLEST_SIDE = 96  # below it, there are too few blocks to show the steps and to repay them
_STEP_UNIT = 256  # an 8-bit level
# In steps, a lossy coder's root mean square error is rarely less than this,
_USUAL_ERROR = 0.26
_WORST_ERROR = 2.0  # and the mixture allows this much in a block of a picture with layers.
_ROUNDING = 0.5  # levels that count towards a step, as they do for the mixture
_SIDE = 8


def as_jpeg(
    page: np.ndarray, channels: Channels, room: int, code: int, effort: int, threads: int
) -> tuple[bytes, np.ndarray] | None:
    """The coded page and its pixels, if it fits in `room` and errs less than the step `code`."""
    if not _suits(page, channels):
        return None
    from imgcomp.coders.jpeg_pixels.recovery import least_size, recover

    if least_size(page) > room:
        return None
    (frame := recover(page)).to_pixels(pixels := np.empty(page.shape, np.uint8))
    squares, step = _block_squares(page, pixels), step_size(code) / _STEP_UNIT
    if squares.sum(dtype=float) > (_USUAL_ERROR * step) ** 2 * page.size:
        return None
    if squares.max() > (_WORST_ERROR * (step + _ROUNDING) * _SIDE) ** 2:
        return None
    data = join_groups([page.shape[2]], [bytes([Mode.JPEG]) + frame.to_bytes(effort, threads)])
    return (data, pixels) if len(data) <= room else None


def _suits(page: np.ndarray, channels: Channels) -> bool:
    is_plain = not (channels.alpha or channels.codes) and channels.nodata is None
    is_picture = page.shape[2] == 1 or (page.shape[2] == 3 and channels.colour)
    is_large = min(page.shape[:2]) >= _SMALLEST_SIDE
    return page.dtype == np.uint8 and is_large and is_plain and is_picture


def _block_squares(page: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """The sum of the squared errors in each block."""
    height, width, channels = page.shape
    errors = np.zeros((height + -height % _SIDE, width + -width % _SIDE, channels), np.float32)
    np.subtract(decoded, page, out=errors[:height, :width], dtype=np.float32)
    blocks = errors.reshape(len(errors) // _SIDE, _SIDE, -1, _SIDE * channels)
    return np.einsum("ijkl,ijkl->ik", blocks, blocks)
