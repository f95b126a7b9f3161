"""The library's entry points: arrays and models to bytes, and back."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.channels import usual_channels
from imgcomp.codec.pages import decode_pages, encode_pages
from imgcomp.errors import DamagedFileError, ImageError, LimitError, OptionError
from imgcomp.formats.container import Section, read_container
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.layout import Layout, read_layout
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_MAX_PIXELS, check_whole, encode_options, train_options
from imgcomp.threads import thread_count

Image = np.ndarray | str | os.PathLike[str]


def train(
    images: Image | Iterable[Image],
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> Model:
    """Learn a model from arrays, image files or folders, read one at a time.

    The options are `method`, `components`, `codebook_size`, `block_size`, `epochs`,
    `learning_rate` and `seed`. The same images, options and seed give the same model.
    """
    from imgcomp.training import train_model

    settings, threads = train_options(options), thread_count(threads)
    _check_max_pixels(max_pixels)
    if isinstance(images, np.ndarray | str | os.PathLike) or not isinstance(images, Iterable):
        images = [images]
    pages = (page for image in images for page in _training_pages(image, max_pixels, settings.seed))
    return train_model(pages, settings, threads=threads)


def encode(
    pixels: ArrayLike,
    model: Model | None = None,
    *,
    alpha: bool | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> bytes:
    """Compress an (H, W), (H, W, C) or (pages, H, W, C) array of uint8, uint16 or int16.

    Give at most one target: `quality`, `psnr`, `bpp`, `ratio`, `max_error` or `lossless`. Other
    options are `fixed_rate`, `effort`, `tune`, `peak` and `embed_model`; and `method`, with
    `train`'s options, learns a model from these pixels and embeds it. `alpha` says whether the
    last channel is kept exact; by default it is when there are two or four.
    """
    settings, training = encode_options(options)
    _check_model(model)
    pages, layout = _as_pages(pixels, max_pixels)
    channels = usual_channels(layout.channels)
    if alpha is not None:
        channels = channels._replace(alpha=bool(alpha) and layout.channels > 1)
    threads = thread_count(threads)
    return encode_pages(
        pages, layout, model, settings, training=training, channels=channels, threads=threads
    )


def decode(
    data: bytes | bytearray | memoryview,
    model: Model | None = None,
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> np.ndarray:
    """The pixels in `data`, with the shape and type that were encoded."""
    _check_model(model)
    _check_max_pixels(max_pixels)
    try:
        view = memoryview(data).cast("B")
    except TypeError as error:
        raise DamagedFileError(f"decode takes bytes, not {type(data).__name__}") from error
    sections = read_container(view)
    if Section.STORED in sections:
        from imgcomp.images import read_array

        return read_array(bytes(sections[Section.STORED]), max_pixels=max_pixels)
    layout, _ = read_layout(ByteReader(sections[Section.PIXELS]))
    pages = decode_pages(sections, model, threads=thread_count(threads), max_pixels=max_pixels)
    if layout.pages == 1:
        return next(pages).reshape(layout.shape)
    try:
        return np.fromiter(pages, (layout.dtype, layout.page_shape), layout.pages)
    except MemoryError as error:
        raise LimitError(f"an array of shape {layout.shape} does not fit in memory") from error


def _as_pages(pixels: ArrayLike, max_pixels: int) -> tuple[np.ndarray, Layout]:
    _check_max_pixels(max_pixels)
    try:
        array = np.asarray(pixels)
    except ValueError as error:
        raise ImageError(f"the pixels are not an array: {error}") from error
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    layout = Layout(array.shape, array.dtype)
    layout.check_limit(max_pixels)
    return array.reshape(layout.pages, *layout.page_shape), layout


def _training_pages(image: Image, max_pixels: int, seed: int) -> Iterator[np.ndarray]:
    if not isinstance(image, str | os.PathLike):
        yield from _as_pages(image, max_pixels)[0]
        return
    from imgcomp.images import is_image_name, open_image
    from imgcomp.training.sample import worth_reading

    files = [path := Path(image)]
    if path.is_dir():
        found = sorted(file for file in path.rglob("*") if is_image_name(file) and file.is_file())
        files = worth_reading(found, [file.stat().st_size for file in found], seed)
    for file in files:
        try:
            with open_image(file, max_pixels=max_pixels) as source:
                yield from source.training_pages()
        except ImageError as error:
            raise ImageError(f"{file}: {error}") from error


def _check_model(model: object) -> None:
    if model is not None and not isinstance(model, Model):
        raise OptionError(
            f"the model must come from train or load_model, not be a {type(model).__name__}"
        )


def _check_max_pixels(max_pixels: int) -> None:
    check_whole("max_pixels", max_pixels, 1, 2**62)
