"""A container's sections as one array, or as an image file."""

import io

import numpy as np

from imgcomp.errors import LimitError
from imgcomp.formats.container import Section, Sections
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.layout import read_layout
from imgcomp.formats.model import Model
from imgcomp.pipeline.pages import decode_pages


def to_array(sections: Sections, model: Model | None, threads: int, max_pixels: int) -> np.ndarray:
    if Section.STORED in sections:
        from imgcomp.images import read_array

        return read_array(bytes(sections[Section.STORED]), max_pixels=max_pixels)
    layout, _ = read_layout(ByteReader(sections[Section.PIXELS]))
    pages = decode_pages(sections, model, threads=threads, max_pixels=max_pixels)
    if layout.pages == 1:
        return next(pages).reshape(layout.shape)
    try:
        return np.fromiter(pages, (layout.dtype, layout.page_shape), layout.pages)
    except MemoryError as error:
        raise LimitError(f"an array of shape {layout.shape} does not fit in memory") from error


def to_file(sections: Sections, model: Model | None, max_pixels: int) -> bytes:
    """What the command `decode` would write, with the palette and the other metadata."""
    from imgcomp.images import Description, default_extension, format_of_extension, write_image

    if Section.STORED in sections:
        return bytes(sections[Section.STORED])
    layout, _ = read_layout(ByteReader(sections[Section.PIXELS]))
    description, file = Description.from_bytes(sections[Section.SOURCE]), io.BytesIO()
    format = format_of_extension(default_extension(description, layout)) or ""
    pages = decode_pages(sections, model, max_pixels=max_pixels)
    write_image(file, pages, layout, description, format)
    return file.getvalue()
