"""Where an uncompressed file holds its samples, so that it can come back byte for byte."""

import itertools

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.placed_pages import holds_page
from imgcomp.formats.segments import Places, are_valid, fit_page
from imgcomp.images.source import SourceImage, reading


def find_places(data: Blob, image: SourceImage) -> Places | None:
    """The places of each page's samples, if the file holds exactly `image.pages()` there."""
    if image.places:
        return image.places if are_valid(image.places, len(data)) else None
    if image.layout is None or image.guess_places is None:
        return None
    try:
        with reading(image.description.format):
            return next(
                (guess for guess in image.guess_places() if _holds(data, image, guess)), None
            )
    except ImageError:
        return None


def _holds(data: Blob, image: SourceImage, places: Places) -> bool:
    if not are_valid(places, len(data)):
        return False
    for of_page, page in itertools.zip_longest(places, image.lazy_pages()):
        if of_page is None or page is None or not fit_page(of_page, page):
            return False
        if not holds_page(data, of_page, page):
            return False
    return True
