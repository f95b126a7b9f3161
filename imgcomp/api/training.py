"""Arrays, files, folders and packs to a model."""

import os
from collections.abc import Iterable, Iterator
from pkgutil import resolve_name
from typing import Any

import numpy as np

from imgcomp.api.arrays import as_pages
from imgcomp.api.sources import find_images, open_input, unpacked
from imgcomp.devices import check_device
from imgcomp.errors import ImageError
from imgcomp.formats.model import Model
from imgcomp.images import format_of_extension, open_image
from imgcomp.images.extensions import extension_of
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.walk import Selection
from imgcomp.learn.points import Progress, no_progress
from imgcomp.model_kinds import KINDS
from imgcomp.options import DEFAULT_MAX_PIXELS, TrainOptions, check_max_pixels, train_options
from imgcomp.threads import thread_count
from imgcomp.training import train_model
from imgcomp.training.sample import worth_reading

Image = np.ndarray | bytes | str | os.PathLike
Example = np.ndarray | bytes  # a page; or, for an exact model, a JPEG file
_ONLY_JPEG = "`lossless=True` learns only from JPEG files; other images stay exact with no model"


def train(
    images: Image | Iterable[Image],
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> Model:
    """Learn a model from arrays, image files, folders, packs or archives, one at a time.

    With `lossless=True` it learns to keep JPEG files exactly, and else to code with loss. The other
    options are `method`, `components`, `codebook_size`, `block_size`, `variant`, `epochs`,
    `learning_rate`, `seed` and `device`. The same images and options give the same model.
    """
    settings, threads = train_options(options), thread_count(threads)
    check_max_pixels(max_pixels)
    check_device(settings.device)
    if isinstance(images, Image) or not isinstance(images, Iterable):
        images = [images]
    examples = (found for image in images for found in _examples_of(image, settings, max_pixels))
    return learn(examples, settings, threads)


def sample_inputs(selection: Selection, options: TrainOptions) -> tuple[list[Input], list[Input]]:
    """All that could be learned from, and as many of those as are worth reading."""
    found = find_images(selection)
    if options.lossless:
        found = [item for item in found if _may_be_jpeg(item)]
        if not found:
            raise ImageError(_ONLY_JPEG)
    return found, worth_reading(found, [item.size for item in found], options.seed)


def examples_in(item: Input, options: TrainOptions, max_pixels: int) -> Iterator[Example]:
    if not options.lossless:
        with open_input(item, max_pixels, options.axes) as image:
            yield from image.training_pages()
        return
    with open_image(data := unpacked(item, max_pixels).read(), max_pixels=max_pixels) as image:
        if image.description.format != "jpeg":
            raise ImageError(_ONLY_JPEG)
    yield data


def learn(
    examples: Iterable[Any], options: TrainOptions, threads: int, progress: Progress = no_progress
) -> Model:
    if options.lossless:
        return resolve_name(KINDS["exact"].trainer)(examples, options, threads, progress)
    return train_model(examples, options, threads=threads, progress=progress)


def _may_be_jpeg(item: Input) -> bool:
    is_named = item.folder is None
    return is_named or not item.is_file or format_of_extension(extension_of(item.path)) == "jpeg"


def _examples_of(image: Image, options: TrainOptions, max_pixels: int) -> Iterator[Example]:
    if isinstance(image, bytes):
        yield from examples_in(Input("", "", size=len(image), data=image), options, max_pixels)
    elif isinstance(image, str | os.PathLike):
        for item in sample_inputs(Selection([os.fspath(image)]), options)[1]:
            try:
                if item.kind is Kind.UNREADABLE:
                    raise ImageError(item.reason)
                if item.is_file:
                    yield from examples_in(item, options, max_pixels)
            except ImageError as error:
                raise ImageError(f"{item.path}: {error}") from error
    elif options.lossless:
        raise ImageError(_ONLY_JPEG)
    else:
        yield from as_pages(image, max_pixels, options.axes)[0]
