"""The one image that a flag such as `--image` or `--mask` names."""

from collections.abc import Iterator
from contextlib import contextmanager

from imgcomp.api.sources import open_input
from imgcomp.errors import DamagedFileError, ImageError, LimitError, OptionError
from imgcomp.images import SourceImage
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Selection, find_inputs


def find_named(flag: str, path: str) -> Input:
    selection = Selection([path])
    if not selection.is_one_file:
        raise OptionError(f"{flag} takes one image; name one in a folder or pack as {path}/NAME")
    (item,) = find_inputs(selection)
    if not item.is_file:
        raise ImageError(f"{flag} {path}: {item.reason}")
    return item


@contextmanager
def open_named(flag: str, item: Input, max_pixels: int) -> Iterator[SourceImage]:
    """Errors name the flag and the file, since no report does."""
    try:
        with open_input(item, max_pixels) as image:
            yield image
    except (DamagedFileError, ImageError, LimitError, OSError) as error:
        raise ImageError(f"{flag} {item.path}: {error}") from error
