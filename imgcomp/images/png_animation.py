"""The frames of an animated PNG, as they are shown. Pillow would cut 16 bits to 8."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.images.png_samples import Header, decode_samples
from imgcomp.images.source import damaged

_CONTROL = struct.Struct(">4x4I4xBB")
_CLEAR, _RESTORE = 1, 2  # what becomes of a frame's area before the next is drawn


class Frame(NamedTuple):
    width: int
    height: int
    left: int
    top: int
    disposal: int
    is_blended: bool
    pieces: list[memoryview]

    def samples(self, header: Header) -> np.ndarray:
        return decode_samples(header._replace(width=self.width, height=self.height), self.pieces)


def read_frames(header: Header, chunks: list[tuple[bytes, memoryview]]) -> list[Frame]:
    """As in Pillow, a still image that is no part of the animation comes first."""
    frames = [Frame(header.width, header.height, 0, 0, _CLEAR, False, [])]
    for name, content in chunks:
        if name == b"fcTL":
            width, height, left, top, disposal, blending = _CONTROL.unpack(content)
            if left + width > header.width or top + height > header.height:
                raise damaged("png", "a frame lies outside the picture")
            frames.append(Frame(width, height, left, top, disposal, bool(blending), []))
        elif name in (b"IDAT", b"fdAT"):
            frames[-1].pieces.append(content[4:] if name == b"fdAT" else content)
    declared = next(int.from_bytes(content[:4]) for name, content in chunks if name == b"acTL")
    if frames[1:] and len(frames) - 1 < declared and chunks[-1][0] != b"IEND":
        raise damaged("png")
    return frames if frames[0].pieces else frames[1:]


def composited(
    canvas: np.ndarray, frames: list[Frame], pictures: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """Draw each frame's picture on the blank (H, W, C) `canvas`, and yield a copy of that."""
    for frame, picture in zip(frames, pictures, strict=True):
        area = canvas[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
        before = area.copy()
        has_alpha = canvas.shape[2] in (2, 4)
        area[...] = _over(picture, before) if frame.is_blended and has_alpha else picture
        yield canvas.copy()
        if frame.disposal in (_CLEAR, _RESTORE):
            area[...] = before if frame.disposal == _RESTORE else 0


def _over(front: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Porter and Duff's operator, on colours that are not premultiplied."""
    front_alpha = front[..., -1:].astype(np.float32)
    alpha = front_alpha + back[..., -1:] * (1 - front_alpha / np.iinfo(front.dtype).max)
    share = front_alpha / np.maximum(alpha, 1)
    return np.rint(np.dstack([front[..., :-1] * share + back[..., :-1] * (1 - share), alpha]))
