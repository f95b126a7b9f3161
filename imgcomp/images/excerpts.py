"""Fit a description to one page, or to a region, of the image that it was for."""

import re
from dataclasses import replace

import numpy as np

from imgcomp.images.description import TIFF_TAGS, Description
from imgcomp.images.tiff_directory import Field, parse_exif

_IMAGE_DESCRIPTION, _TIEPOINTS, _TRANSFORMATION, _DOUBLE = 270, 33922, 34264, 12
_SUBFILE_TYPE, _OVERVIEW_OR_MASK = 254, 1 | 4
# The page's number, a satellite's camera model, and ImageJ's own data.
_ABOUT_THE_WHOLE = 297, 50844, 50838, 50839
_HEADER_HAS_SIZE = "bmp", "gif"
STATES_A_SHAPE = re.compile(rb'\AImageJ=|\A\{"shape"|<(\w+:)?OME\b')


def describe_excerpt(
    description: Description, pages: int, page: int | None = None, top: int = 0, left: int = 0
) -> Description:
    """For one or all of a file's full-size `pages`, from this corner on."""
    if description.format in _HEADER_HAS_SIZE:
        return replace(description, lossless_format=False)  # so it gets a new header
    directories = full_directories(description, pages)
    chosen = directories if page is None else directories[page : page + 1]
    others = [record for record in description.records if record[0] != TIFF_TAGS]
    moved = [(TIFF_TAGS, _moved(directory, top, left)) for directory in chosen]
    return replace(description, records=(*others, *moved))


def full_directories(description: Description, pages: int) -> list[bytes]:
    """The tags of each page of a TIFF, without those of overviews and masks."""
    directories = description.every(TIFF_TAGS)
    if len(directories) != pages:
        directories = list(filter(_is_full_page, directories))
    return directories if len(directories) == pages else directories[:1] * pages  # one for all


def _is_full_page(directory: bytes) -> bool:
    dialect, tags = parse_exif(directory)
    return not any(kind & _OVERVIEW_OR_MASK for kind in dialect.numbers(tags.get(_SUBFILE_TYPE)))


def _moved(directory: bytes, top: int, left: int) -> bytes:
    """A GeoTIFF's region stays at its place on the map."""
    dialect, tags = parse_exif(directory)
    tags = {code: field for code, field in tags.items() if code not in _ABOUT_THE_WHOLE}
    text = tags.get(_IMAGE_DESCRIPTION)
    if isinstance(text, Field) and STATES_A_SHAPE.search(text.value):
        del tags[_IMAGE_DESCRIPTION]
    for code, columns in (_TIEPOINTS, 6), (_TRANSFORMATION, 4):
        field = tags.get(code)
        if (
            isinstance(field, Field)
            and field.type == _DOUBLE
            and not len(field.value) % (8 * columns)
        ):
            rows = np.frombuffer(field.value, dialect.order + "f8").reshape(-1, columns).copy()
            if code == _TIEPOINTS:  # a column, a row and a height, and then their place
                rows[:, :2] -= left, top
            else:  # takes (column, row, height, 1) to a place
                rows[:, 3] += rows[:, :2] @ (left, top)
            tags[code] = Field(_DOUBLE, rows.tobytes())
    return dialect.to_exif(tags)
