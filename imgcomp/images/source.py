"""An opened image file: its headers have been read, and its pixels come on demand."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import compress, repeat
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from imgcomp.channels import Channels, usual_channels
from imgcomp.errors import Error, ImageError, LimitError
from imgcomp.formats.blobs import Blob, chunks_of
from imgcomp.formats.inserts import Insert
from imgcomp.formats.layout import MAX_CHANNELS, Layout, may_go_in_parts, stack_lengths, usual_axes
from imgcomp.formats.page import LazyPage, Page, by_pixel, windows
from imgcomp.formats.segments import Places
from imgcomp.images.description import Description
from imgcomp.images.samples import expand, expanded_form

_SMALL_CANVAS, _MOST_BLANK = 1 << 25, 16  # pixels; and times the pixels that are drawn
_PIXELS_PER_BYTE = 1 << 12  # more than Deflate packs, even of a blank page

Decoder = Callable[[], Iterable[np.ndarray | LazyPage]]


class NotAnImageError(ImageError):
    """The content is in no image format that imgcomp reads."""


class ForeignFormatError(NotAnImageError):
    """The content is a picture in a known format that imgcomp does not read."""

    def __init__(self, format: str) -> None:
        super().__init__(format)
        self.format = format

    def __str__(self) -> str:
        return f"it is in the {self.format} format, which imgcomp does not read"


class UncodedFileError(ForeignFormatError):
    """A scientific file in which no samples were found. It is kept as a foreign picture is."""

    def __str__(self) -> str:
        return str(self.args[0])


# How GDAL's XML marks a map of classes, in a tag or in a sidecar.
GDAL_CLASSES = re.compile(
    r"""LAYER_TYPE["'][^<>]*>thematic<|tableType=["']thematic|<CategoryNames"""
)


class Codes(StrEnum):
    """What a file declares of its samples, by which any loss would ruin them."""

    PALETTE = "it is a palette image"
    LOW_DEPTH = "its samples have fewer than 8 bits"
    LOW_MAXIMUM = "its samples have a maximum below 255"
    COLOUR_KEY = "it has a colour key"
    LAB = "its colours are Lab"
    INNER_ALPHA = "its alpha is not its last channel"
    PREMULTIPLIED = "its colours are premultiplied by its alpha"
    MOSAIC = "it is a camera sensor's colour mosaic"
    CLASSES = "it is marked as a map of classes"
    SEVERAL_NODATA = "it has several no-data values"
    CHECKSUM = "its header holds a checksum of its samples"
    MAGNIFIED = "its header scales its samples up, and would scale an error with them"


class Protection(StrEnum):
    """Why a file stays exact, whatever its samples are like and whatever loss is asked for."""

    DICOM = "DICOM files stay exact, since their headers would not tell a reader of the loss"
    SLIDE = "whole slides stay exact, since a diagnosis may rest on them"


class Obstacle(StrEnum):
    """Reasons for `SourceImage.unkeepable`. A format's reader may also give its own, as text."""

    ANIMATED = "it is animated"
    RAGGED = "its pages differ in size or type"
    UNENDED = "it has no end marker"


class PageForm(NamedTuple):
    shape: tuple[int, int, int]
    dtype: np.dtype


class Unpacked(NamedTuple):
    """A gzip file."""

    contents: Blob
    header: bytes
    irregularity: str | None  # why the two would not bring the file back whole


@dataclass
class SourceImage:
    """`shape` and `dtype` are those of the array that all `pages` make up.

    Where pages differ (`is_ragged`) there is no such array: the two are then the first page's,
    and `layout` is None, as it is for any array that cannot be coded. `unkeepable` says why the
    pixels and the description could not bring the file back whole.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    description: Description
    decode: Decoder
    axes: str = ""  # as in a `Layout`
    codes: Codes | None = None
    nodata: float | None = None  # the sample that marks a missing one
    unkeepable: str | None = None
    declared_channels: Channels | None = None
    forms: Sequence[PageForm] = ()  # one for each page, in formats whose pages may differ
    is_animation: bool = False
    pages_at_once: int = 1  # that `decode` holds in memory
    # If large pages are read in parts, the pixels of the largest tile or strip; 1 for raw samples.
    part_pixels: int | None = None
    # Decodes every stored sample, where that is cheaper than making whole pages of them.
    decode_parts: Decoder | None = None
    # Decodes the page at no less than a height and a width, and gives how many times smaller it is.
    draft: Callable[[int, int], tuple[np.ndarray, float]] | None = None
    # A further reason for `unkeepable`, sought after the size is checked and metadata is stripped.
    examine: Callable[[Description], str | None] = lambda description: None
    is_jpeg: bool = False  # its pages are JPEG streams, and exact coding reads every code of those
    protection: Protection | None = None
    places: Places = ()  # of the pages' samples, if the reader knows them
    # If it does not, but the samples are uncompressed: places that they may have. Text has none.
    guess_places: Callable[[], Iterable[Places]] | None = None
    inserts: Callable[[], Iterable[Insert]] = list
    guide: bytes = b""  # with which its reader needs no library to find the samples again
    unpack: Callable[[], Unpacked] | None = None  # then `places` lie in the contents
    file: BinaryIO | None = None
    threads: int = 1  # that `decode` may use

    def __post_init__(self) -> None:
        if 0 in self.shape:
            raise ImageError("the image is damaged: its header gives it no pixels")
        lengths = stack_lengths(self.shape, self.axes or usual_axes(self.shape))
        pages, self.height, self.width, self.channel_count = lengths
        self.is_ragged = len(set(self.forms)) > 1
        self.page_count = len(self.forms) or pages
        self.channels = self.declared_channels or usual_channels(self.channel_count)
        self.layout: Layout | None = None
        with suppress(ImageError, LimitError):
            self.layout = None if self.is_ragged else Layout(self.shape, self.dtype, self.axes)
        if self.is_animation or self.is_ragged:
            self.unkeepable = Obstacle.ANIMATED if self.is_animation else Obstacle.RAGGED
        elif self.layout is None and not self.unkeepable:
            self.unkeepable = f"its samples are {self.dtype}, {self.channel_count} to a pixel"

    @classmethod
    def of_pages(
        cls, pages: np.ndarray, layout: Layout, channels: Channels, description: Description
    ) -> Self:
        """Pixels that have no file behind them."""
        shape, dtype = layout.shape, layout.dtype
        return cls(
            shape, dtype, description, lambda: pages, layout.axes, declared_channels=channels
        )

    @classmethod
    def without_pixels(cls, format: str, reason: str) -> Self:
        """A sound file that can only be stored: `pages` yields nothing."""
        return cls((1, 1), np.dtype(np.void), Description(format), list, unkeepable=reason)

    @property
    def is_uncompressed(self) -> bool:
        """Whether the file holds its samples as they are, in binary or as text."""
        return bool(self.places or self.guess_places)

    def page_form(self, index: int) -> PageForm:
        if self.is_ragged:
            return self.forms[index]
        return PageForm((self.height, self.width, self.channel_count), self.dtype)

    def check_limit(self, max_pixels: int, file_bytes: int = 0) -> None:
        """Give `file_bytes` if pages will be read in parts where they can be."""
        believed = file_bytes * _PIXELS_PER_BYTE
        for (height, width, channels), _ in set(self.forms) or [self.page_form(0)]:
            if self.part_pixels and may_go_in_parts(height * width, believed, max_pixels):
                height, width = 1, self.part_pixels
            held = (height * self.pages_at_once, width, min(channels, MAX_CHANNELS))
            Layout(held, np.dtype(np.uint8)).check_limit(max_pixels)

    def pages(self) -> Iterator[np.ndarray]:
        """`lazy_pages`, each whole in memory."""
        return map(np.asarray, self.lazy_pages())

    def lazy_pages(self) -> Iterator[Page]:
        """Decode the pages afresh, one at a time, each as (H, W, C).

        Damage raises an ImageError. At a page of a kind that imgcomp cannot decode, which only
        an unkeepable file has, they just end.
        """
        forms = self.forms or repeat(self.page_form(0), self.page_count)
        format = self.description.format
        with reading(format):
            for page, (shape, dtype) in zip(self.decode(), forms, strict=False):
                if page.dtype != dtype:
                    raise ValueError(f"its samples are {page.dtype}, not {dtype}")
                if isinstance(page, LazyPage):
                    yield LazyPage(shape, dtype, partial(_read_window, page, format))
                else:
                    yield np.ascontiguousarray(page).reshape(shape)

    def check_pixels(self) -> None:
        """Raise an ImageError if any samples are damaged, as cheaply as the format allows."""
        with reading(self.description.format):
            parts = (page[cut] for page in self.lazy_pages() for cut in windows(page))
            deque(self.decode_parts() if self.decode_parts else parts, maxlen=0)

    def expanded(self) -> Self:
        """The same picture in plain samples that bear loss: no palette, colour key or low depth."""
        if self.layout is None:
            return self
        layout, description = expanded_form(self.layout, self.description)
        change = partial(expand, description=self.description)
        return replace(
            self,
            shape=layout.shape,
            dtype=layout.dtype,
            description=description,
            decode=lambda: (by_pixel(page, change) for page in self.lazy_pages()),
            forms=(),
            codes=self.codes if description == self.description else None,
            nodata=self.nodata if description == self.description else None,
            declared_channels=self.channels if layout == self.layout else None,
        )

    def uniform(self) -> Self:
        """Of a ragged image, only the pages that are like the first. Of another, all."""
        if not self.is_ragged:
            return self
        is_alike = [form == self.forms[0] for form in self.forms]
        return replace(
            self,
            shape=stack_shape(sum(is_alike), *self.forms[0].shape),
            decode=lambda: compress(self.pages(), is_alike),
            forms=(),
        )

    def training_pages(self) -> Iterator[np.ndarray]:
        """The pages as a viewer sees them: palettes looked up, and alpha dropped."""
        plain = self.uniform().expanded()
        if plain.layout is None:
            raise ImageError(f"cannot learn from this image: {self.unkeepable}")
        for page in plain.pages():
            yield np.ascontiguousarray(page[..., :-1]) if plain.channels.alpha else page

    def close(self) -> None:
        if self.file:
            self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def reading(format: str) -> Iterator[None]:
    """Decoders meet bad input with exceptions of every type; make them all ours."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise damaged(format, " ".join(str(error).split()) or type(error).__name__) from error


def _read_window(page: Page, format: str, rows: slice, columns: slice) -> np.ndarray:
    with reading(format):
        return page[rows, columns]


def damaged(format: str, cause: str = "it is cut short") -> ImageError:
    return ImageError(f"the {format.upper()} image is damaged: {cause}")


def trailing_data(rest: Blob) -> str | None:
    """The reason to store a file in which `rest` follows the image, unless it is padding."""
    if any(bytes(chunk).strip(b"\0\xff\r\n\t ") for chunk in chunks_of(rest)):
        return f"{len(rest):,} bytes of other data follow the image"
    return None


def is_mostly_blank(canvas_pixels: int, largest_frame_pixels: int) -> bool:
    """A few bytes can claim a canvas of gigabytes. Such a file is stored, but gives no pages."""
    return canvas_pixels > max(_SMALL_CANVAS, _MOST_BLANK * largest_frame_pixels)


def page_shape(height: int, width: int, channels: int) -> tuple[int, ...]:
    return (height, width) if channels == 1 else (height, width, channels)


def stack_shape(pages: int, height: int, width: int, channels: int) -> tuple[int, ...]:
    return page_shape(height, width, channels) if pages == 1 else (pages, height, width, channels)


def shape_of_pages(forms: Sequence[PageForm]) -> tuple[int, ...]:
    """That of their stack if they are alike, and else of the first."""
    return stack_shape(len(forms) if len(set(forms)) == 1 else 1, *forms[0].shape)
