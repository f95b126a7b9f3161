"""An opened image file: its headers have been read, and its pixels come on demand."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO, Self

import numpy as np

from imgcomp.channels import Channels, usual_channels
from imgcomp.errors import Error, ImageError, LimitError
from imgcomp.formats.fields import Buffer
from imgcomp.formats.layout import Layout
from imgcomp.images import samples
from imgcomp.images.description import Description

ANIMATED = "it is animated"


@dataclass
class SourceImage:
    """`shape` and `dtype` are those of the array that `pages` make up.

    Of an animation, or of pages that differ, that is the first alone. `indexed` says that samples
    are codes, such as palette indices or a colour key, which any loss would ruin. `unkeepable`
    says why the pixels and the description could not bring the file back whole.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    description: Description
    decode: Callable[[], Iterable[np.ndarray]]
    indexed: bool = False
    unkeepable: str | None = None
    frames: int | None = None
    declared_channels: Channels | None = None
    # A further reason for `unkeepable`, sought after the size is checked and metadata is stripped.
    examine: Callable[[Description], str | None] = lambda description: None
    file: BinaryIO | None = None

    def __post_init__(self) -> None:
        if 0 in self.shape:
            raise ImageError("the image is damaged: its header gives it no pixels")
        *leading, self.height, self.width, self.channel_count = (
            (*self.shape, 1) if len(self.shape) == 2 else self.shape
        )
        self.page_count = self.frames or (leading[0] if leading else 1)
        self.channels = self.declared_channels or usual_channels(self.channel_count)
        self.layout: Layout | None = None
        with suppress(ImageError, LimitError):
            self.layout = Layout(self.shape, self.dtype)
        if self.layout is None and not self.unkeepable:
            self.unkeepable = f"its samples are {self.dtype}, {self.channel_count} to a pixel"

    def check_limit(self, max_pixels: int) -> None:
        Layout((self.height, self.width), np.dtype(np.uint8)).check_limit(max_pixels)
        if self.layout:
            self.layout.check_limit(max_pixels)

    def pages(self) -> Iterator[np.ndarray]:
        """Decode the pages afresh, one at a time, each as (H, W, C)."""
        with reading(self.description.format):
            for page in self.decode():
                if self.layout and page.dtype != self.dtype:
                    raise ValueError(f"its samples are {page.dtype}, not {self.dtype}")
                yield np.ascontiguousarray(page).reshape(
                    self.height, self.width, self.channel_count
                )

    def expanded(self) -> Self:
        """The same picture in plain samples that bear loss: no palette, colour key or low depth."""
        if self.layout is None:
            return self
        layout, description = samples.expanded_form(self.layout, self.description)
        return replace(
            self,
            shape=layout.shape,
            dtype=layout.dtype,
            description=description,
            decode=lambda: (samples.expand(page, self.description) for page in self.pages()),
            indexed=self.indexed and description == self.description,
            declared_channels=self.channels if layout == self.layout else None,
        )

    def training_pages(self) -> Iterator[np.ndarray]:
        """The pages as a viewer sees them: palettes looked up, and alpha dropped."""
        if self.layout is None:
            raise ImageError(f"cannot learn from this image: {self.unkeepable}")
        plain = self.expanded()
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


def damaged(format: str, cause: str = "it is cut short") -> ImageError:
    return ImageError(f"the {format.upper()} image is damaged: {cause}")


def trailing_data(rest: Buffer) -> str | None:
    """The reason to store a file in which `rest` follows the image, unless it is padding."""
    if bytes(rest).strip(b"\0\xff\r\n\t "):
        return f"{len(rest):,} bytes of other data follow the image"
    return None


def page_shape(height: int, width: int, channels: int) -> tuple[int, ...]:
    return (height, width) if channels == 1 else (height, width, channels)
