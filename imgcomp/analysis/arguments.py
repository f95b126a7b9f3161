"""The model that a command names, and the one image of an option such as `image` or `mask`."""

from collections.abc import Iterator
from contextlib import contextmanager

from imgcomp.api.sources import open_input
from imgcomp.errors import DamagedFileError, ImageError, LimitError, OptionError
from imgcomp.formats.builtin import builtin_model, mixture_id
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.urls import shown
from imgcomp.images import SourceImage
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Selection, find_inputs
from imgcomp.pipeline.registry import coder_for


def lossy_model(path: str | None, effort: int | None = None) -> Model:
    """The model at `path`, or the built-in one. An unfit one fails here, not on each image."""
    model = builtin_model(mixture_id(effort)) if path is None else load_model(path)
    coder_for(model)
    return model


def find_named(keyword: str, path: str) -> Input:
    selection = Selection([path])
    if not selection.is_one_file:
        raise OptionError(
            f"`{keyword}` takes one image; name one in a folder or pack as {shown(path)}/NAME"
        )
    (item,) = find_inputs(selection)
    if not item.is_file:
        raise ImageError(f"`{keyword}` {item.path}: {item.reason}")
    return item


@contextmanager
def open_named(keyword: str, item: Input, max_pixels: int) -> Iterator[SourceImage]:
    """Errors name the option and the file, since no report does."""
    try:
        with open_input(item, max_pixels) as image:
            yield image
    except (DamagedFileError, ImageError, LimitError, OSError) as error:
        raise ImageError(f"`{keyword}` {item.path}: {error}") from error
