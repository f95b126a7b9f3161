"""Where an uncompressed file holds its samples, so that it can come back byte for byte."""

import itertools
import math
import struct
from collections.abc import Callable, Iterator

import tifffile

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import Blob, loaded, open_blob
from imgcomp.formats.placed_pages import holds_page
from imgcomp.formats.segments import Place, Places, are_valid, fit_page, pixel_strides
from imgcomp.images.pnm import read_pages
from imgcomp.images.source import SourceImage, reading
from imgcomp.images.tiff import pages_in
from imgcomp.images.tiff_places import following, places_of

Guess = list[list[Place]]  # for each page
_ORIGIN = (0, 0, 0)
_BMP_CORE_HEADER, _BMP_RAW, _BMP_MASKED = 12, 0, (3, 6)
_BMP_HEADER_BYTES = 34


def is_uncompressed(data: Blob, image: SourceImage) -> bool:
    """Whether the file holds its samples as they are, in binary or as text."""
    match image.description.format:
        case "tiff":
            with reading("tiff"):
                return all(page.compression == 1 for page in _tiff_pages(data))
        case "bmp":
            return _bmp_header(data)[-1] in (_BMP_RAW, *_BMP_MASKED)
        case other:
            return other in _GUESSERS or other in ("npy", "pfm")


def find_places(data: Blob, image: SourceImage) -> Places | None:
    """The places of each page's samples, if the file holds exactly `image.pages()` there."""
    if image.places:
        return image.places if are_valid(image.places, len(data)) else None
    if image.layout is None or not is_uncompressed(data, image):
        return None
    try:
        with reading(image.description.format):
            guesses = _GUESSERS[image.description.format](data, image)
            return next((guess for guess in guesses if _holds(data, image, guess)), None)
    except ImageError:
        return None


def _holds(data: Blob, image: SourceImage, places: Guess) -> bool:
    if not are_valid(places, len(data)):
        return False
    for of_page, page in itertools.zip_longest(places, image.lazy_pages()):
        if of_page is None or page is None or not fit_page(of_page, page):
            return False
        if not holds_page(data, of_page, page):
            return False
    return True


def _page_count(image: SourceImage) -> int:
    return image.layout.pages if image.layout else 0


def _rows(offset: int, image: SourceImage, depth: int, row_bytes: int) -> Place:
    """A whole page, row by row, with the channels of each pixel together."""
    shape = image.height, image.width, image.channel_count
    return Place(offset, _ORIGIN, shape, (row_bytes, *pixel_strides(shape[2], depth)), depth)


def _tiff_pages(data: Blob) -> list[tifffile.TiffPage]:
    return pages_in(open_blob(data)).full


def _tiff_guesses(data: Blob, image: SourceImage) -> Iterator[Guess]:
    count = _page_count(image)
    planes = (plane for page in _tiff_pages(data) for plane in places_of(page))
    places = list(itertools.islice(planes, count))
    if len(places) == 1:
        places = following(places[0], math.prod(image.shape) * image.dtype.itemsize // count, count)
    yield places
    yield [[place._replace(is_inverted=True) for place in of_page] for of_page in places]


def _bmp_header(data: Blob) -> tuple[int, int, int, int]:
    """Where the rows start, the signed height, the bits of a pixel, and the compression."""
    data = loaded(data[:_BMP_HEADER_BYTES])
    start, info_bytes = struct.unpack_from("<II", data, 10)
    if info_bytes == _BMP_CORE_HEADER:
        height, depth = struct.unpack_from("<H2xH", data, 20)
        return start, height, depth, _BMP_RAW
    return start, *struct.unpack_from("<i2xHI", data, 22)


def _bmp_guesses(data: Blob, image: SourceImage) -> Iterator[Guess]:
    start, height, depth, _ = _bmp_header(data)
    row_bytes = (image.width * depth + 31) // 32 * 4
    if height > 0:  # the bottom row comes first
        start, row_bytes = start + (height - 1) * row_bytes, -row_bytes
    if depth <= 8:
        yield [[_rows(start, image, depth, row_bytes)]]
        return
    shape, pixel_bytes = (image.height, image.width), depth // 8
    yield [[Place(start + 2, _ORIGIN, (*shape, 3), (row_bytes, pixel_bytes, -1))]]
    for order in itertools.permutations(range(pixel_bytes), image.channel_count):
        yield [
            [
                Place(start + byte, (0, 0, channel), (*shape, 1), (row_bytes, pixel_bytes, 1))
                for channel, byte in enumerate(order)
            ]
        ]


def _pnm_guesses(data: Blob, image: SourceImage) -> Iterator[Guess]:
    if bytes(data[:2]) >= b"P4":  # else the samples are text
        yield [[page.place] for page in read_pages(data)]


_GUESSERS: dict[str, Callable[[Blob, SourceImage], Iterator[Guess]]] = {
    "tiff": _tiff_guesses,
    "bmp": _bmp_guesses,
    "pnm": _pnm_guesses,
}
