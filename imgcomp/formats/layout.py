"""The head of the pixel section: the array's shape, axes and type, and the model that it needs."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from imgcomp.errors import DamagedFileError, ImageError, LimitError, NewerFormatError, OptionError
from imgcomp.formats.blobs import Blob, joined
from imgcomp.formats.builtin import MIXTURES
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.model import ID_BYTES
from imgcomp.options import AXIS_LETTERS, DEFAULT_MAX_PIXELS, axes_fault

PICTURE_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16")))  # the lossy coders take these
_OTHER_TYPES = "bool int8 uint32 int32 float32 float16 float64 uint64 int64 complex64 complex128"
SAMPLE_TYPES = (*PICTURE_TYPES, *map(np.dtype, _OTHER_TYPES.split()))  # by stored number
MAX_CHANNELS = 65535
_USUAL_AXES = ("YX", "YXC", "ZYXC")
_ROLES = {"T": 0, "Z": 0, "Y": 1, "X": 2, "C": 3}  # each letter's place in (pages, H, W, C)
_SAMPLES_PER_ALLOWED_PIXEL = 4  # so that a header cannot dodge the limit with many channels
_SPELT_OUT = 3  # as the type or the axes in the first byte: they follow it
_NEEDS_MODEL = 0x10
_SQUARE = 0x20  # the width is left out; a byte counts in a thumbnail
LATER_BUILTIN = 0x40  # so that a release which lacks the model asks for an upgrade, not for a file
_UNKNOWN = "the file holds an unknown kind of pixels; upgrade imgcomp"


@dataclass(frozen=True)
class Layout:
    """An array in its own `shape`, and the (pages, H, W, C) stack that it is coded as.

    `axes` has a letter for each axis. Those of T and Z run through the pages, and those of C
    through the channels, the last fastest. Without it, `shape` is (H, W), (H, W, C) or
    (pages, H, W, C).
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str = ""
    pages: int = field(init=False)
    height: int = field(init=False)
    width: int = field(init=False)
    channels: int = field(init=False)
    page_shape: tuple[int, int, int] = field(init=False)

    def __post_init__(self) -> None:
        shape = self.shape
        if self.dtype not in SAMPLE_TYPES:
            raise ImageError(f"samples must be numbers, not {self.dtype}")
        if 0 in shape:
            raise ImageError(f"an array of shape {shape} has no pixels")
        axes = self.axes or usual_axes(shape)
        check_axes(shape, axes)
        pages, height, width, channels = stack_lengths(shape, axes)
        if channels > MAX_CHANNELS:
            raise LimitError(f"{channels} channels are more than the {MAX_CHANNELS} allowed")
        vars(self).update(pages=pages, height=height, width=width, channels=channels)
        vars(self).update(axes=axes, page_shape=(height, width, channels))

    @property
    def pixels(self) -> int:
        return self.pages * self.height * self.width

    @property
    def raw_bytes(self) -> int:
        return self.pixels * self.channels * self.dtype.itemsize

    @property
    def has_usual_axes(self) -> bool:
        return self.axes in _USUAL_AXES

    @property
    def order(self) -> list[int]:
        """The array's axes in the order of the stack's: pages, rows, columns, channels."""
        return sorted(range(len(self.axes)), key=lambda axis: _ROLES[self.axes[axis]])

    def to_stack(self, array: np.ndarray) -> np.ndarray:
        """As (pages, H, W, C): a view, unless axes that merge lie apart."""
        turned = array if self.has_usual_axes else array.transpose(self.order)
        return turned.reshape(self.pages, *self.page_shape)

    def from_stack(self, stack: np.ndarray) -> np.ndarray:
        """Undo `to_stack`. The result is in C order."""
        if self.has_usual_axes:
            return stack.reshape(self.shape)
        turned = stack.reshape([self.shape[axis] for axis in self.order])
        return np.ascontiguousarray(turned.transpose(np.argsort(self.order)))

    def check_limit(self, max_pixels: int) -> None:
        check_pixel_limit(*self.page_shape, max_pixels)


def may_go_in_parts(pixels: int, most_believed: int, max_pixels: int) -> bool:
    """Whether `max_pixels` need bound only the parts of a page that is never whole in memory.

    A user who lowers the limit means every page, and a tiny file's claims are not believed.
    """
    return max_pixels >= DEFAULT_MAX_PIXELS and pixels <= most_believed


known_layout = lru_cache(64)(Layout)  # making one takes a tenth of a thumbnail's decoding


def check_pixel_limit(
    height: int, width: int, channels: int, max_pixels: int, what: str = "a page"
) -> None:
    if height * width * max(channels / _SAMPLES_PER_ALLOWED_PIXEL, 1) > max_pixels:
        raise LimitError(
            f"{what} of {width}×{height}×{channels} is over the limit of {max_pixels:,} "
            "pixels; raise `max_pixels` to allow it"
        )


def as_real(samples: np.ndarray) -> np.ndarray:
    """A view of contiguous samples, in which a complex channel is two real ones."""
    return samples.view(samples.real.dtype)


def check_axes(shape: tuple[int, ...], axes: str) -> None:
    if len(axes) != len(shape):
        raise OptionError(
            f"`axes` is {axes}, but needs a letter for each axis of the array, {shape}"
        )


def usual_axes(shape: tuple[int, ...]) -> str:
    """Those of (H, W), (H, W, C) or (pages, H, W, C)."""
    if not 2 <= len(shape) <= 4:
        raise ImageError(
            f"pixels must be (H, W), (H, W, C) or (pages, H, W, C), not {shape}; "
            "`axes` describes other arrays"
        )
    return _USUAL_AXES[len(shape) - 2]


def stack_lengths(shape: tuple[int, ...], axes: str) -> list[int]:
    """The (pages, H, W, C) of an array with these axes."""
    lengths = [1, 1, 1, 1]
    for letter, length in zip(axes, shape, strict=True):
        lengths[_ROLES[letter]] *= length
    return lengths


@lru_cache(64)
def write_layout(layout: Layout, model_id: str | None) -> bytes:
    type_number, lengths = SAMPLE_TYPES.index(layout.dtype), list(layout.shape)
    form = min(type_number, _SPELT_OUT) | _NEEDS_MODEL * bool(model_id)
    form |= LATER_BUILTIN * (model_id in MIXTURES.values())
    spelt = bytes([type_number] if type_number >= _SPELT_OUT else [])
    if not layout.has_usual_axes:
        form |= _SPELT_OUT << 2
        spelt += varint(len(lengths)) + layout.axes.encode()
    else:
        form |= _USUAL_AXES.index(layout.axes) << 2
    if layout.height == layout.width and "Y" in layout.axes:
        form |= _SQUARE
        del lengths[layout.axes.index("X")]
    return b"".join([bytes([form]), spelt, *map(varint, lengths), bytes.fromhex(model_id or "")])


def read_layout(reader: ByteReader) -> tuple[Layout, str | None]:
    """Return the layout, and the id of the model if decoding needs one."""
    if (form := reader.byte()) >= 2 * LATER_BUILTIN:
        raise NewerFormatError(_UNKNOWN)
    try:
        layout = known_layout(*_read_array_form(reader, form))
    except ImageError as error:
        raise DamagedFileError(f"the file is damaged: {error}") from error
    return layout, reader.take(ID_BYTES).hex() if form & _NEEDS_MODEL else None


def without_model_id(pixels: Blob) -> Blob:
    """A pixel section as a pack keeps it."""
    end = _end_of_shape(pixels)
    return joined([pixels[:end], pixels[end + ID_BYTES * bool(pixels[0] & _NEEDS_MODEL) :]])


def with_model_id(pixels: Blob, model_id: str) -> Blob:
    end = _end_of_shape(pixels)
    named = bytes.fromhex(model_id) if pixels[0] & _NEEDS_MODEL else b""
    return joined([pixels[:end], named, pixels[end:]])


def _end_of_shape(pixels: Blob) -> int:
    reader = ByteReader(pixels)
    _read_array_form(reader, reader.byte())
    return len(pixels) - len(reader.rest_blob())


def _read_array_form(reader: ByteReader, form: int) -> tuple[tuple[int, ...], np.dtype, str]:
    """The shape, type and axes that follow the first byte, `form`."""
    type_number, axes_number = form & 3, form >> 2 & 3
    if type_number == _SPELT_OUT:
        type_number = reader.byte()
    if type_number >= len(SAMPLE_TYPES):
        raise NewerFormatError(_UNKNOWN)
    axes = _read_axes(reader, form) if axes_number == _SPELT_OUT else _USUAL_AXES[axes_number]
    lengths = [reader.varint() if not (form & _SQUARE and at == "X") else 0 for at in axes]
    if form & _SQUARE:
        lengths[axes.index("X")] = lengths[axes.index("Y")]
    return tuple(lengths), SAMPLE_TYPES[type_number], axes


def _read_axes(reader: ByteReader, form: int) -> str:
    axes = bytes(reader.take(reader.varint())).decode("latin-1")
    if not set(axes) <= set(AXIS_LETTERS):
        raise NewerFormatError(_UNKNOWN)
    if axes_fault(axes) or (form & _SQUARE and "Y" not in axes):
        raise DamagedFileError("the file is damaged: its axes make no image")
    return axes
