"""The head of the pixel section: the array's shape and type, and the model that it needs."""

from dataclasses import dataclass, field

import numpy as np

from imgcomp.errors import DamagedFileError, ImageError, LimitError, NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader, varint
from imgcomp.formats.model import ID_BYTES

SAMPLE_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.int16))
MAX_CHANNELS = 65535
_SAMPLES_PER_ALLOWED_PIXEL = 4  # so that a header cannot dodge the limit with many channels
_NEEDS_MODEL = 0x10
_SQUARE = 0x20  # the width is left out; a byte counts in a thumbnail


@dataclass(frozen=True)
class Layout:
    """`shape` is (H, W), (H, W, C) or (pages, H, W, C)."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pages: int = field(init=False)
    height: int = field(init=False)
    width: int = field(init=False)
    channels: int = field(init=False)
    page_shape: tuple[int, int, int] = field(init=False)

    def __post_init__(self) -> None:
        shape = self.shape
        if self.dtype not in SAMPLE_TYPES:
            raise ImageError(f"samples must be uint8, uint16 or int16, not {self.dtype}")
        if not 2 <= len(shape) <= 4 or min(shape) < 1:
            raise ImageError(
                f"pixels must be (H, W), (H, W, C) or (pages, H, W, C), none 0, not {shape}"
            )
        pages, height, width, channels = shape if len(shape) == 4 else (1, *shape, 1)[:4]
        if channels > MAX_CHANNELS:
            raise LimitError(f"{channels} channels are more than the {MAX_CHANNELS} allowed")
        vars(self).update(pages=pages, height=height, width=width, channels=channels)
        vars(self).update(page_shape=(height, width, channels))

    @property
    def pixels(self) -> int:
        return self.pages * self.height * self.width

    @property
    def raw_bytes(self) -> int:
        return self.pixels * self.channels * self.dtype.itemsize

    def check_limit(self, max_pixels: int) -> None:
        height, width, channels = self.page_shape
        if height * width * max(channels / _SAMPLES_PER_ALLOWED_PIXEL, 1) > max_pixels:
            raise LimitError(
                f"a page of {width}×{height}×{channels} is over the limit of {max_pixels:,} "
                "pixels; raise `max_pixels` to allow it"
            )


def write_layout(layout: Layout, model_id: str | None) -> bytes:
    form = SAMPLE_TYPES.index(layout.dtype) | (len(layout.shape) - 2) << 2
    form |= _NEEDS_MODEL if model_id else 0
    lengths = list(layout.shape)
    if layout.height == layout.width:
        form |= _SQUARE
        del lengths[1]
    return b"".join([bytes([form]), *map(varint, lengths), bytes.fromhex(model_id or "")])


def read_layout(reader: ByteReader) -> tuple[Layout, str | None]:
    """Return the layout, and the id of the model if decoding needs one."""
    form = reader.byte()
    sample_type, extra_axes = form & 3, form >> 2 & 3
    if form >= 2 * _SQUARE or sample_type >= len(SAMPLE_TYPES) or extra_axes == 3:
        raise NewerFormatError("the file holds an unknown kind of pixels; upgrade imgcomp")
    shape = _read_lengths(reader, form)
    if form & _SQUARE:
        shape.insert(1, shape[extra_axes >= 2])
    try:
        layout = Layout(tuple(shape), SAMPLE_TYPES[sample_type])
    except ImageError as error:
        raise DamagedFileError(f"the file is damaged: {error}") from error
    return layout, reader.take(ID_BYTES).hex() if form & _NEEDS_MODEL else None


def without_model_id(pixels: Buffer) -> bytes:
    """A pixel section as a pack keeps it."""
    end = _end_of_shape(pixels)
    return b"".join([pixels[:end], pixels[end + ID_BYTES * bool(pixels[0] & _NEEDS_MODEL) :]])


def with_model_id(pixels: Buffer, model_id: str) -> bytes:
    end = _end_of_shape(pixels)
    named = bytes.fromhex(model_id) if pixels[0] & _NEEDS_MODEL else b""
    return b"".join([pixels[:end], named, pixels[end:]])


def _end_of_shape(pixels: Buffer) -> int:
    reader = ByteReader(pixels)
    _read_lengths(reader, reader.byte())
    return len(pixels) - len(reader.rest())


def _read_lengths(reader: ByteReader, form: int) -> list[int]:
    return [reader.varint() for _ in range(2 + (form >> 2 & 3) - bool(form & _SQUARE))]
