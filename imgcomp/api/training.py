"""Arrays, files, folders and packs to a model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from imgcomp.api.sources import find_images
from imgcomp.api.training_examples import Example, ExampleReader
from imgcomp.devices import check_device
from imgcomp.errors import BesideImagesError, ImageError
from imgcomp.formats.model import Model
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.walk import Selection
from imgcomp.learn.points import Progress, no_progress
from imgcomp.model_kinds import KINDS
from imgcomp.options import DEFAULT_MAX_PIXELS, TrainOptions, check_max_pixels, train_options
from imgcomp.threads import thread_count
from imgcomp.training import train_model
from imgcomp.training.sample import worth_reading

File = bytes | str | os.PathLike
Image = np.ndarray | File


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
    is_one = isinstance(images, Image) or not isinstance(images, Iterable)
    many = cast(Iterable[Image], [images] if is_one else images)
    # An iterator may delete or overwrite each file when it is asked for the next.
    batches = [many] if isinstance(many, Sequence) else ([image] for image in many)
    reader = ExampleReader(settings, max_pixels, threads)
    examples = (example for batch in batches for example in _examples_of(batch, reader))
    return learn(examples, settings, threads)


def sample_inputs(selection: Selection, options: TrainOptions) -> tuple[list[Input], list[Input]]:
    """All that could be learned from, and as many of those as are worth reading."""
    found = find_images(selection)
    return found, worth_reading(found, [item.size for item in found], options.seed)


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


def _examples_of(images: Iterable[Image], reader: ExampleReader) -> Iterator[Example]:
    for are_files, run in groupby(images, lambda image: isinstance(image, File)):
        if not are_files:
            yield from chain.from_iterable(map(reader.of_array, run))
            continue
        items = (item for file in run for item in _inputs_of(file, reader.options))
        for item, examples in reader.of_files(items):
            try:
                if item.kind is Kind.UNREADABLE:
                    raise ImageError(item.reason)
                if item.is_file:
                    yield from examples
            except BesideImagesError:
                continue
            except ImageError as error:
                raise ImageError(f"{item.path}: {error}".removeprefix(": ")) from error


def _inputs_of(file: Any, options: TrainOptions) -> list[Input]:
    if isinstance(file, bytes):
        return [Input("", "", size=len(file), data=file)]
    return sample_inputs(Selection([os.fspath(file)]), options)[1]
