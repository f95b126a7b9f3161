"""Arrays, files, folders and packs to a model."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pkgutil import resolve_name
from typing import Any

import numpy as np

from imgcomp.api.arrays import as_pages, channels_of
from imgcomp.api.sources import find_images, open_input, unpacked
from imgcomp.channels import Channels
from imgcomp.devices import check_device
from imgcomp.errors import ImageError
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model
from imgcomp.formats.page import Page
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.walk import Selection
from imgcomp.learn.points import Progress, no_progress
from imgcomp.model_kinds import KINDS
from imgcomp.options import DEFAULT_MAX_PIXELS, TrainOptions, check_max_pixels, train_options
from imgcomp.pipeline.tiling import plan_grid
from imgcomp.threads import thread_count
from imgcomp.training import train_model
from imgcomp.training.exact_parts import Run
from imgcomp.training.sample import worth_reading

Image = np.ndarray | bytes | str | os.PathLike
Example = np.ndarray | Run | bytes  # a page; or, for an exact model, pages or a JPEG file
_LARGEST_EXAMPLE = 2048  # a side; of a larger page, exact training takes the middle


def train(
    images: Image | Iterable[Image],
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> Model:
    """Learn a model from arrays, image files, folders, packs or archives, one at a time.

    With `lossless=True` it learns to code exactly, with `max_error` within that bound, and else
    with loss. The other options are `method`, `components`, `codebook_size`, `block_size`,
    `variant`, `epochs`, `learning_rate`, `seed`, `axes` and `device`. The same images and options
    give the same model.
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
    return found, worth_reading(found, [item.size for item in found], options.seed)


def examples_in(item: Input, options: TrainOptions, max_pixels: int) -> Iterator[Example]:
    item = unpacked(item, max_pixels)
    with open_input(item, max_pixels, options.axes) as image:
        if not options.is_exact:
            yield from image.training_pages()
        elif image.description.format == "jpeg" and not options.max_error:
            yield item.read()
        elif (image := image.uniform()).layout is None:
            raise ImageError(f"cannot learn from this image: {image.unkeepable}")
        else:
            yield from _runs(image.lazy_pages(), image.layout, image.channels)


def learn(
    examples: Iterable[Any], options: TrainOptions, threads: int, progress: Progress = no_progress
) -> Model:
    examples = iter(examples)
    if (first := next(examples, None)) is None:
        raise ImageError("there is no readable image to learn from")
    examples = chain([first], examples)
    if options.is_exact:
        return resolve_name(KINDS["exact"].trainer)(examples, options, threads, progress)
    return train_model(examples, options, threads=threads, progress=progress)


def _runs(pages: Iterable[Page], layout: Layout, channels: Channels) -> Iterator[Run]:
    """Pages in the runs in which they would be coded."""
    middle = tuple(
        slice(start := max(side - _LARGEST_EXAMPLE, 0) // 2, start + _LARGEST_EXAMPLE)
        for side in layout.page_shape[:2]
    )
    parts = (page[middle] for page in pages)
    for first in parts:
        others = islice(parts, plan_grid(layout, first, is_lossy=False).run - 1)
        samples = np.stack([first, *others])
        yield Run(samples, channels, samples[..., 0].size / layout.pixels)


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
    else:
        pages, layout = as_pages(image, max_pixels, options.axes)
        yield from _runs(pages, layout, channels_of(layout, None)) if options.is_exact else pages
