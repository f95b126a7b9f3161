"""Arrays, files, folders and packs to a model."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from imgcomp.api.arrays import as_pages
from imgcomp.api.sources import find_images, open_input
from imgcomp.devices import check_device
from imgcomp.errors import ImageError
from imgcomp.formats.model import Model
from imgcomp.inputs.item import Kind
from imgcomp.inputs.walk import Selection
from imgcomp.options import DEFAULT_MAX_PIXELS, check_max_pixels, train_options
from imgcomp.threads import thread_count
from imgcomp.training import train_model
from imgcomp.training.sample import worth_reading

Image = np.ndarray | str | os.PathLike[str]


def train(
    images: Image | Iterable[Image],
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> Model:
    """Learn a model from arrays, image files, folders or packs, read one at a time.

    The options are `method`, `components`, `codebook_size`, `block_size`, `variant`, `epochs`,
    `learning_rate`, `seed` and `device`. The same images and options give the same model.
    """
    settings, threads = train_options(options), thread_count(threads)
    check_max_pixels(max_pixels)
    check_device(settings.device)
    if isinstance(images, np.ndarray | str | os.PathLike) or not isinstance(images, Iterable):
        images = [images]
    pages = (page for image in images for page in _pages(image, max_pixels, settings.seed))
    return train_model(pages, settings, threads=threads)


def _pages(image: Image, max_pixels: int, seed: int) -> Iterator[np.ndarray]:
    if not isinstance(image, str | os.PathLike):
        yield from as_pages(image, max_pixels)[0]
        return
    found = find_images(Selection([os.fspath(image)]))
    for item in worth_reading(found, [item.size for item in found], seed):
        try:
            if item.kind is Kind.UNREADABLE:
                raise ImageError(item.reason)
            if item.is_file:
                with open_input(item, max_pixels) as opened:
                    yield from opened.training_pages()
        except ImageError as error:
            raise ImageError(f"{item.path}: {error}") from error
