"""Arrays to containers, and back."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.api.container import Container, Decoding
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels, usual_channels
from imgcomp.errors import ImageError
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model, check_model
from imgcomp.options import DEFAULT_MAX_PIXELS, check_max_pixels
from imgcomp.threads import thread_count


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

    It is exact unless loss is asked for: by one target (`quality`, `psnr`, `bpp`, `ratio` or
    `max_error`), or by `fixed_rate`, `tune`, `method` or a lossy `model`. `method`, with `train`'s
    options, learns a model from these pixels and embeds it. Other options are `effort`, `peak`,
    `nodata` and `embed_model`. `alpha` says whether the last channel is kept exact; by default it
    is when there are two or four.
    """
    recipe = Recipe.of(model, options, max_pixels=max_pixels)
    pages, layout = as_pages(pixels, max_pixels)
    channels = channels_of(layout, alpha)
    return bytes(recipe.encode_pages(pages, layout, channels, thread_count(threads)))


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
    return Container.from_bytes(data).array(Decoding(model, thread_count(threads), max_pixels))


def as_pages(pixels: ArrayLike, max_pixels: int) -> tuple[np.ndarray, Layout]:
    try:
        array = np.asarray(pixels)
    except ValueError as error:
        raise ImageError(f"the pixels are not an array: {error}") from error
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    layout = Layout(array.shape, array.dtype)
    layout.check_limit(max_pixels)
    return layout.to_stack(array), layout


def channels_of(layout: Layout, alpha: bool | None) -> Channels:
    channels = usual_channels(layout.channels)
    if alpha is None:
        return channels
    return channels._replace(alpha=bool(alpha) and layout.channels > 1)
