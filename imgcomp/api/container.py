"""An opened container: what it holds, and every way to decode it.

Opening imports no numba, so `info` and `Image.open` start at once.
"""

import io
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self, cast

import numpy as np

from imgcomp.api.outline import Outline
from imgcomp.errors import (
    DamagedFileError,
    Error,
    ImageError,
    MissingModelError,
    OutputError,
    WrongModelError,
)
from imgcomp.formats.blobs import Blob, LazyBytes, chunks_of, loaded
from imgcomp.formats.builtin import builtin_model, is_builtin
from imgcomp.formats.container import Section, Sections, read_container
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.layout import Layout, check_pixel_limit, may_go_in_parts
from imgcomp.formats.model import Model, read_model
from imgcomp.formats.page import Page
from imgcomp.formats.placed_pages import spilled
from imgcomp.formats.resizing import Resizing
from imgcomp.formats.segments import take_head
from imgcomp.formats.spool import Spool, spooled
from imgcomp.formats.tiff import TiffSection, take_tiff_head
from imgcomp.formats.tiles import describe, names_later_builtin, read_tiles
from imgcomp.images import (
    Description,
    SourceImage,
    default_extension,
    format_of_extension,
    open_image,
    read_array,
    write_image,
)
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.extensions import can_hold, extension_of, usual_extension
from imgcomp.images.gzip_files import PLAIN_HEADER, repack
from imgcomp.options import DEFAULT_MAX_PIXELS

STREAMING_BYTES = 128 << 20  # of samples or of a file, that a job holds at once however long it is
_PIXELS_PER_BYTE = 1 << 18  # more than the encoder's tiles hold, even of a blank page

Watcher = Callable[[Iterator[Page]], Iterator[Page]]
if TYPE_CHECKING:
    from imgcomp.pipeline.tile_reader import TileReader
_MOST_NAMED = 8


class Fidelity(StrEnum):
    """What comes back as it was."""

    BYTES = "bytes"
    SAMPLES = "samples"  # and the metadata
    LOSSY = "lossy"


class Decoding(NamedTuple):
    """`model` is needed only if the container names one that is not embedded or built in."""

    model: Model | None = None
    threads: int = 1
    max_pixels: int = DEFAULT_MAX_PIXELS


class Container:
    """It holds coded pages, which have a `layout`; or a file's bytes; or both."""

    def __init__(self, sections: Sections, size: int = 0) -> None:
        self.sections = sections
        self.size = size  # of the file or the record that held the sections
        self.layout: Layout | None = None
        self.model_id: str | None = None
        self.file_size: int | None = None  # of the file whose bytes it holds
        self.gzip_header = b""  # if the source was that file in gzip
        self.codes_an_image = Section.PIXELS in sections  # or stores one as any compressor would
        if Section.STORED in sections:
            self.file_size = len(sections[Section.STORED])
        if Section.SEGMENTS in sections:
            head = take_head(ByteReader(sections[Section.SEGMENTS]))
            self.file_size, self.model_id = head.file_size, head.model_id
            self.gzip_header = head.gzip_header
            self.codes_an_image |= head.has_parts
        if Section.TIFF in sections:  # the segments are then not the source, but its hollow form
            self.model_id = take_tiff_head(ByteReader(sections[Section.TIFF]))[1] or self.model_id
            self.file_size, self.codes_an_image = None, True
        if Section.PIXELS in sections:
            self.tiles = read_tiles(sections[Section.PIXELS])
            self.layout = self.tiles.head.grid.layout
            self.model_id = self.tiles.head.model_id or self.model_id
            self._reader: tuple[Decoding, TileReader] | None = None

    @classmethod
    def from_bytes(cls, data: Blob | bytearray, *, in_part: bool = False) -> Self:
        """If only some of it is to be decoded, `in_part` spares reading the rest where it can."""
        try:
            blob = data if isinstance(data, LazyBytes) else memoryview(data).cast("B")
        except TypeError as error:
            raise DamagedFileError(f"a container is bytes, not {type(data).__name__}") from error
        return cls(read_container(blob, in_part=in_part), len(blob))

    @property
    def fingerprint(self) -> Fingerprint | None:
        section = self.sections.get(Section.FINGERPRINT)
        return None if section is None else Fingerprint.from_bytes(loaded(section))

    @cached_property
    def description(self) -> Description | None:
        """The metadata that goes with coded pages."""
        section = self.sections.get(Section.SOURCE)
        return None if section is None else Description.from_bytes(loaded(section))

    @property
    def resizing(self) -> Resizing | None:
        """If its pages are smaller than its source's."""
        if self.layout is None or (section := self.sections.get(Section.RESIZING)) is None:
            return None
        return Resizing.from_bytes(loaded(section), self.layout.channels)

    @property
    def tiff(self) -> TiffSection | None:
        """Of a TIFF file that comes back with its structure."""
        section = self.sections.get(Section.TIFF)
        return None if section is None else TiffSection.from_bytes(section)

    @cached_property
    def error_bound(self) -> float | None:
        """The largest error that it allows a sample; None if there is no limit."""
        bounds = [0 if self.layout is None else self.tiles.bound]
        if self.layout is not None and self.tiff is not None:
            inner = (image.samples for image in self.tiff.images if image.samples is not None)
            bounds += (self._inner(samples).tiles.bound for samples in inner)
        return None if None in bounds else max(bound or 0 for bound in bounds)

    @cached_property
    def fidelity(self) -> Fidelity:
        if self.error_bound != 0 or Section.RESIZING in self.sections:
            return Fidelity.LOSSY
        return Fidelity.SAMPLES if self.file_size is None or self.gzip_header else Fidelity.BYTES

    @cached_property
    def outline(self) -> Outline | None:
        """None for a file that is not an image."""
        if (layout := self.layout) is not None:
            format = description.format if (description := self.description) else None
            return Outline(format, *layout.page_shape, layout.pages, layout.dtype.itemsize)
        if Section.OUTLINE in self.sections:
            return Outline.from_bytes(loaded(self.sections[Section.OUTLINE]))
        return self._stored_outline

    @property
    def needs_model(self) -> bool:
        """Whether a model must come from outside."""
        if self.model_id is None or Section.MODEL in self.sections:
            return False
        return not is_builtin(self.model_id)

    @property
    def names_builtin(self) -> bool:
        """Whether its model is a built-in one, of this release or a later."""
        if is_builtin(self.model_id or ""):
            return True
        return self.layout is not None and names_later_builtin(self.sections[Section.PIXELS])

    @property
    def working_bytes(self) -> int:
        """Roughly what decoding holds at once."""
        if self.layout is not None:
            grid = self.tiles.head.grid
            return max(grid.tile_bytes, min(self.layout.raw_bytes, STREAMING_BYTES))
        page_bytes = outline.raw_bytes // max(outline.pages, 1) if (outline := self.outline) else 0
        return max(page_bytes, min(self.size, STREAMING_BYTES))

    @cached_property
    def extension(self) -> str:
        """That of the file which decoding writes unless asked for another format."""
        if (outline := self.outline) and outline.format in SCIENTIFIC:
            return usual_extension(outline.format)
        if self.layout is not None:
            return default_extension(self.description, self.layout)
        return f".{outline.format}" if outline else ""

    @property
    def losses(self) -> str | None:
        """What `repair` could not save, if it made this file."""
        if self.layout is None or not self.tiles.head.has_losses:
            return None
        parts = [describe(self.tiles.head.grid, box) for box in self.tiles.missing_boxes()]
        if not parts:
            return "it was repaired: its pages are whole, but metadata or other parts are lost"
        more = f", and {len(parts) - _MOST_NAMED:,} more" if len(parts) > _MOST_NAMED else ""
        return f"it was repaired, and has zeros in place of {'; '.join(parts[:_MOST_NAMED])}{more}"

    def warn_of_losses(self) -> None:
        if (losses := self.losses) is not None:
            warnings.warn(f"the file is incomplete: {losses}", stacklevel=2)

    def added_extension(self, name: str) -> str:
        """What decoding adds to `name`, the source's, so that it shows the format."""
        extension = self.extension
        if format_of_extension(extension_of(name)) == format_of_extension(extension):
            return ""
        description, fingerprint = self.description, self.fingerprint
        is_restored = self.file_size is not None or (description and description.lossless_format)
        keeps_name = fingerprint is not None and fingerprint.own_name and is_restored
        return "" if keeps_name else extension

    def own_format(self, name: str) -> str | None:
        """That of the source, if `name` shows it and it can hold the pages again."""
        format = format_of_extension(extension_of(name))
        is_own = (description := self.description) is not None and description.format == format
        return (
            format if is_own and format and self.layout and can_hold(format, self.layout) else None
        )

    def model(self, given: Model | None) -> Model | None:
        """The one that it names, if any."""
        if (model_id := self.model_id) is None:
            return None
        if given is not None and given.id == model_id:
            return given
        if Section.MODEL in self.sections:
            return self._embedded_model
        if self.names_builtin:
            return builtin_model(model_id)
        if given is None:
            raise MissingModelError(f"the file needs the model {model_id}, which was not given")
        raise WrongModelError(f"the file needs the model {model_id}, not {given.id}")

    def reader(self, how: Decoding) -> "TileReader":
        """Of the coded pages. The model and the size of a tile are checked at once."""
        from imgcomp.pipeline.tile_reader import TileReader

        if (kept := self._reader) is None or kept[0] != how:
            grid = self.tiles.head.grid
            what = "a tile" if grid.cuts_pages else "a page"
            check_pixel_limit(grid.height, grid.width, grid.layout.channels, how.max_pixels, what)
            model = self.model(how.model) if self.tiles.head.model_id else None
            kept = self._reader = how, TileReader(self.tiles, model, how.threads, how.max_pixels)
        return kept[1]

    def lazy_pages(self, how: Decoding, indices: Iterable[int] | None = None) -> Iterator[Page]:
        """The coded pages, or some of them. One that is cut into tiles decodes as it is sliced."""
        return self.reader(how).pages(indices)

    def pages(self, how: Decoding, indices: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """`lazy_pages` as whole (H, W, C) arrays."""
        assert self.layout is not None
        self.layout.check_limit(how.max_pixels)
        return map(np.asarray, self.lazy_pages(how, indices))

    def pages_to_write(self, how: Decoding, indices: Iterable[int] | None = None) -> Iterator[Page]:
        """`lazy_pages`, for those who read all of each in bands of rows."""
        grid = self.tiles.head.grid
        pixels = grid.layout.height * grid.layout.width
        believed = len(self.sections[Section.PIXELS]) * _PIXELS_PER_BYTE
        if not may_go_in_parts(pixels, believed, how.max_pixels):
            grid.layout.check_limit(how.max_pixels)
        pages = self.lazy_pages(how, indices)
        is_wide = grid.cuts_pages and grid.tile_bytes * grid.across > STREAMING_BYTES
        if is_wide and grid.layout.dtype.itemsize <= 8:  # the most that a place's samples have
            return chain.from_iterable(spilled([page]) for page in pages)
        return pages

    def array(self, how: Decoding) -> np.ndarray:
        """Every page, in the shape that was encoded."""
        if (layout := self.layout) is None:
            return read_array(self.file_bytes(how), max_pixels=how.max_pixels, guide=self._guide)
        layout.check_limit(how.max_pixels)
        self.warn_of_losses()
        return layout.from_stack(self.reader(how).whole())

    def file_chunks(self, how: Decoding, watch: Watcher = iter) -> Iterator[Buffer]:
        """The source file, but for any loss in its pages, and without its gzip."""
        if Section.STORED in self.sections:
            return chunks_of(self.sections[Section.STORED])
        if self.file_size is None:
            raise ImageError("it holds the source's pixels, but not its bytes")
        return self._segments(how, () if self.layout is None else watch(self.pages_to_write(how)))

    def hollow_tiff(self, how: Decoding) -> Blob:
        """All its tags and other data, without the strips and tiles that were coded."""
        return spooled(self._segments(how, ()))

    def tiff_file(self, how: Decoding) -> Blob:
        from imgcomp.api.tiff.rebuilding import rebuilt_tiff

        def pages_in(samples: Blob | None) -> Iterator[Page]:
            holder = self if samples is None else self._inner(samples)
            return holder.pages_to_write(how._replace(model=model)) if holder.layout else iter(())

        section, model = self.tiff, self.model(how.model)
        assert section is not None
        return rebuilt_tiff(self.hollow_tiff(how), section, pages_in, how.threads, how.max_pixels)

    def _inner(self, samples: Blob) -> "Container":
        """That of an overview, a mask or a series."""
        if (inner := Container.from_bytes(samples, in_part=True)).layout is None:
            raise DamagedFileError("the file is damaged: an image of its TIFF has no pixels")
        return inner

    def _segments(self, how: Decoding, pages: Iterable[Page]) -> Iterator[Buffer]:
        from imgcomp.pipeline.segments import decode_segments

        return decode_segments(
            self.sections[Section.SEGMENTS],
            pages,
            model=self.model(how.model),
            threads=how.threads,
            max_pixels=how.max_pixels,
            lacks_samples=self.layout is not None and bool(self.tiles.missing),
        )

    def file_bytes(self, how: Decoding, format: str | None = None) -> bytes:
        self.write(file := io.BytesIO(), how, format)
        return file.getvalue()

    def file_blob(self, how: Decoding) -> Blob:
        """`file_bytes`, for a file of any size."""
        self.write(cast(BinaryIO, spool := Spool()), how)
        return spool.blob()

    def write(
        self, file: BinaryIO, how: Decoding, format: str | None = None, watch: Watcher = iter
    ) -> None:
        """The decoded file. `watch` passes on the pages, if the file is made from those."""
        own_format = format_of_extension(self.extension)
        if self.file_size is not None and format in (None, own_format):
            chunks = self.file_chunks(how, watch)
            file.writelines(repack(self.gzip_header, chunks) if self.gzip_header else chunks)
        elif self.gzip_header and f"{format}.gz" == own_format:
            file.writelines(self.file_chunks(how, watch))
        elif self.file_size is not None and format == f"{own_format}.gz":
            file.writelines(repack(PLAIN_HEADER, self.file_chunks(how, watch)))
        elif Section.TIFF in self.sections and format in (None, own_format):
            file.writelines(chunks_of(self.tiff_file(how)))
        elif self.layout is not None:
            self.write_pages(file, watch(self.pages_to_write(how)), how, format)
        else:
            with self.open_source(how, in_parts=True) as image:
                pages = image.lazy_pages()
                first = None if image.is_animation else next(pages, None)
                if image.layout is None or first is None:
                    raise OutputError(f"it comes back only in its own format: {image.unkeepable}")
                pages, description = chain([first], pages), image.description
                write_image(file, pages, image.layout, description, format or "", how.threads)

    def write_pages(
        self, file: BinaryIO, pages: Iterable[Page], how: Decoding, format: str | None
    ) -> None:
        """An image file with its metadata."""
        assert self.layout is not None
        format = format or format_of_extension(self.extension) or ""
        write_image(file, pages, self.layout, self.metadata(how), format, how.threads)

    def metadata(self, how: Decoding) -> Description:
        """Unlike `description`, this may have to decode the file."""
        if Section.TIFF in self.sections:
            with open_image(
                self.hollow_tiff(how), max_pixels=sys.maxsize, headers_only=True
            ) as tags:
                return tags.description
        if self.layout is not None:
            return self.description or Description("png")
        with self.open_source(how, in_parts=True) as image:
            return image.description

    def open_source(self, how: Decoding, *, in_parts: bool = False) -> SourceImage:
        return open_image(
            self.file_blob(how), max_pixels=how.max_pixels, in_parts=in_parts, guide=self._guide
        )

    @property
    def _guide(self) -> bytes:
        section = self.sections.get(Section.OUTLINE)
        return b"" if section is None else Outline.from_bytes(bytes(section)).guide

    @cached_property
    def _embedded_model(self) -> Model:
        model = read_model(loaded(self.sections[Section.MODEL]))
        if model.id != self.model_id:
            raise DamagedFileError("the file is damaged: it embeds another model than it names")
        return model

    @cached_property
    def _stored_outline(self) -> Outline | None:
        """From the stored file's headers. No pixels are read, so no limit applies."""
        stored = self.sections.get(Section.STORED, b"")
        with (
            suppress(Error),
            open_image(stored, max_pixels=sys.maxsize, headers_only=True) as image,
        ):
            return Outline.of(image)
        return None
