"""Samples as files pack them, as arrays hold them, and as a viewer sees them.

Arrays follow Pillow: palette images are indices, 1-bit grey is 0 or 1, and 2- and 4-bit grey is
stretched to 255. Deeper samples are not rescaled.
"""

from dataclasses import replace

import numpy as np

from imgcomp.formats.layout import Layout
from imgcomp.images.description import DEPTH, HEADER, Description, Record

# Records that are in terms of the stored samples, and so are false once those are expanded.
_TIED_TO_SAMPLES = (DEPTH, HEADER, b"PLTE", b"tRNS", b"bKGD", b"hIST", b"sBIT")


def stretch(depth: int | None, has_palette: bool) -> int:
    """The factor from a stored sample to an array's."""
    return 255 // (2**depth - 1) if depth in (2, 4) and not has_palette else 1


def white_level(description: Description, dtype: np.dtype) -> int:
    """A PNM file's maximum, or the largest sample of 9 to 15 bits, or else that of `dtype`."""
    if description.format == "pnm" and (header := description.first(HEADER)):
        return int.from_bytes(header[1:], "little")
    if dtype.kind not in "iu":
        return 1
    depth = description.depth or 0
    return 2**depth - 1 if 8 < depth < 8 * dtype.itemsize else int(np.iinfo(dtype).max)


def to_full_range(page: np.ndarray, white: int) -> np.ndarray:
    """Unsigned samples of 0 to `white`, scaled to all that their type holds and rounded."""
    levels = np.rint(np.linspace(0, np.iinfo(page.dtype).max, white + 1)).astype(page.dtype)
    return levels[np.minimum(page, white)]  # loss may have pushed a sample past it


def pack_rows(page: np.ndarray, depth: int, has_palette: bool) -> np.ndarray:
    """(H, W, C) samples as (H, bytes), `depth` bits each, highest first; rows start on a byte."""
    rows = page.reshape(len(page), -1) // stretch(depth, has_palette)
    rows = np.minimum(rows, 2**depth - 1)  # loss may have pushed a sample past its range
    bits = np.empty((*rows.shape, depth), np.uint8)
    for position in range(depth):
        bits[..., position] = rows >> (depth - 1 - position) & 1
    return np.packbits(bits.reshape(len(page), -1), axis=1)


def palette_of(description: Description, channels: int) -> np.ndarray | None:
    """The (entries, 3) colours that a one-channel image indexes, if it does."""
    colours = description.first(b"PLTE") if channels == 1 else b""
    return np.frombuffer(colours, np.uint8).reshape(-1, 3) if colours else None


def palette_record(colours: np.ndarray) -> Record:
    return b"PLTE", colours.astype(np.uint8).tobytes()


def expand(page: np.ndarray, description: Description) -> np.ndarray:
    """Look up a palette, turn a colour key into alpha, and stretch 1 bit to 8."""
    transparency = description.first(b"tRNS")
    if (palette := palette_of(description, page.shape[2])) is not None:
        if transparency:
            alpha = np.frombuffer(transparency.ljust(len(palette), b"\xff"), np.uint8)
            palette = np.column_stack([palette, alpha[: len(palette)]])
        return palette.take(page[..., 0], axis=0, mode="clip")
    plain = np.minimum(page, 1) * 255 if description.depth == 1 else page
    if page.shape[2] in (1, 3) and len(transparency) == 2 * page.shape[2]:
        key = np.frombuffer(transparency, ">u2") * stretch(description.depth, has_palette=False)
        is_opaque = (page != key).any(axis=2)
        return np.dstack([plain, is_opaque * page.dtype.type(np.iinfo(page.dtype).max)])
    return plain


def expanded_form(layout: Layout, description: Description) -> tuple[Layout, Description]:
    """The layout and description that go with the pages that `expand` returns."""
    pixel = expand(np.zeros((1, 1, layout.channels), layout.dtype), description)
    if pixel.shape[2] == layout.channels and (description.depth or 8) >= 8:
        return layout, description
    if pixel.shape[2] != layout.channels:
        axes = (layout.pages,) * ("Z" in layout.axes) + layout.page_shape[:2]
        layout = Layout((*axes, pixel.shape[2]), pixel.dtype)
    is_restored = description.lossless_format and description.format != "gif"
    return layout, replace(without_sample_records(description), lossless_format=is_restored)


def without_sample_records(description: Description) -> Description:
    """The description of samples that have been expanded."""
    records = tuple(record for record in description.records if record[0] not in _TIED_TO_SAMPLES)
    return replace(description, records=records)
