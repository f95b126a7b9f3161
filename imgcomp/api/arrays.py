"""The library's entry points: arrays and models to bytes, and back."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.api.unpacking import to_array
from imgcomp.channels import usual_channels
from imgcomp.devices import check_device
from imgcomp.errors import DamagedFileError, ImageError
from imgcomp.formats.container import read_container
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model, check_model
from imgcomp.options import (
    DEFAULT_MAX_PIXELS,
    TrainOptions,
    check_max_pixels,
    encode_options,
    train_options,
)
from imgcomp.pipeline.pages import Learner, encode_pages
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

    The options are `method`, `components`, `codebook_size`, `block_size`, `variant`, `epochs`,
    `learning_rate`, `seed` and `device`. The same images and options give the same model.
    """
    from imgcomp.training import train_model

    settings, threads = train_options(options), thread_count(threads)
    check_max_pixels(max_pixels)
    check_device(settings.device)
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
    check_model(model)
    pages, layout = _as_pages(pixels, max_pixels)
    channels = usual_channels(layout.channels)
    if alpha is not None:
        channels = channels._replace(alpha=bool(alpha) and layout.channels > 1)
    threads = thread_count(threads)
    learner = learner_for(training, threads)
    return encode_pages(
        pages, layout, model, settings, learner=learner, channels=channels, threads=threads
    )


def decode(
    data: bytes | bytearray | memoryview,
    model: Model | None = None,
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> np.ndarray:
    """The pixels in `data`, with the shape and type that were encoded."""
    check_model(model)
    check_max_pixels(max_pixels)
    try:
        view = memoryview(data).cast("B")
    except TypeError as error:
        raise DamagedFileError(f"decode takes bytes, not {type(data).__name__}") from error
    return to_array(read_container(view), model, thread_count(threads), max_pixels)


def learner_for(training: TrainOptions | None, threads: int) -> Learner | None:
    """What `--method` needs, to learn from the image that is being encoded."""
    if training is None:
        return None
    from imgcomp.training import train_to_embed

    return Learner(training.method, partial(train_to_embed, options=training, threads=threads))


def _as_pages(pixels: ArrayLike, max_pixels: int) -> tuple[np.ndarray, Layout]:
    check_max_pixels(max_pixels)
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

    path = Path(image)
    sources: Iterable[tuple[object, Path | bytes]] = [(path, path)]
    if path.is_dir():
        found = sorted(file for file in path.rglob("*") if is_image_name(file) and file.is_file())
        files = worth_reading(found, [file.stat().st_size for file in found], seed)
        sources = zip(files, files, strict=True)
    elif path.suffix.lower() == ".imgp":
        from imgcomp.api.pack import open_pack

        pack = open_pack(path, max_pixels=max_pixels)
        indices = worth_reading(
            range(len(pack)), [path.stat().st_size // max(len(pack), 1)] * len(pack), seed
        )
        sources = ((path, pack.image_file(index)) for index in indices)
    for name, source in sources:
        try:
            with open_image(source, max_pixels=max_pixels) as opened:
                yield from opened.training_pages()
        except ImageError as error:
            raise ImageError(f"{name}: {error}") from error
