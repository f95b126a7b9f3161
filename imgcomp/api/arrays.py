"""Arrays to containers, and back."""

import io
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.api.container import Container, Decoding
from imgcomp.api.outline import Outline
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels, usual_channels
from imgcomp.errors import ImageError
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.layout import SAMPLE_TYPES, Layout, check_axes, known_layout, usual_axes
from imgcomp.formats.model import Model, check_model
from imgcomp.images import Description, SourceImage
from imgcomp.options import DEFAULT_MAX_PIXELS, EncodeOptions, bears_loss, check_max_pixels
from imgcomp.threads import thread_count

_MOST_COLOURS = 4


def encode(
    pixels: ArrayLike,
    model: Model | None = None,
    *,
    alpha: bool | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> bytes:
    """Compress an (H, W), (H, W, C) or (pages, H, W, C) array, or any other that `axes` describes.

    It is exact unless loss is asked for: by one target (`quality`, `psnr`, `bpp`, `ratio` or
    `max_error`), or by `fixed_rate`, `tune`, `method`, `resize` or a lossy `model`. Only float32
    and integers of up to 32 bits ever bear loss. `method`, with `train`'s options, learns a model
    from these pixels and embeds it. `resize` shrinks an 8-bit picture, or a mask, to a longer side
    of at most that. Other options are `effort`, `peak`, `nodata` and `embed_model`. `alpha`
    says whether the last channel is kept exact; by default it is when there are two or four.
    """
    recipe, cores = Recipe.of(model, options, max_pixels=max_pixels), thread_count(threads)
    if (array := as_array(pixels)).dtype not in SAMPLE_TYPES:
        return encode_as_npy(array, recipe, cores)
    pages, layout = as_pages(array, max_pixels, axes_of(array.shape, recipe.options, alpha))
    if recipe.options.resize is not None:  # which must tell masks from pictures
        from imgcomp.api.exactness import encode_sparing_codes

        image = SourceImage.of_pages(pages, layout, channels_of(layout, alpha), Description("png"))
        return encode_sparing_codes(image, recipe, cores, None)
    data = bytes(recipe.encode_pages(pages, layout, channels_of(layout, alpha), cores))
    if recipe.options.targets_size and not bears_loss(layout.dtype):
        from imgcomp.api.exactness import Reason, check_size_target  # these wait for numba

        check_size_target(len(data), layout, recipe.options, Reason.EXACT_TYPE)
    return data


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
    how = Decoding(model, thread_count(threads), max_pixels)
    if isinstance(data, bytes):
        return _small_images().decode_bytes(data, how)
    return Container.from_bytes(data).array(how)


@cache
def _small_images() -> ModuleType:
    """It waits for numba, which opening a file must not; and an import statement is slow."""
    return import_module("imgcomp.api.small_images")


def as_array(pixels: ArrayLike) -> np.ndarray:
    """With numbers in this machine's byte order."""
    try:
        array = np.asarray(pixels)
    except ValueError as error:
        raise ImageError(f"the pixels are not an array: {error}") from error
    if array.dtype.hasobject:
        raise ImageError("the pixels are Python objects, not an array of numbers")
    native = array.dtype.newbyteorder("=")
    return array.astype(native, copy=False) if native in SAMPLE_TYPES else array


def axes_of(shape: tuple[int, ...], options: EncodeOptions, alpha: bool | None) -> str | None:
    """Three axes are (H, W, C), unless that is plainly not meant and no option counts on it."""
    is_stack = len(shape) == 3 and 2 * shape[0] <= min(shape[1:]) and shape[2] > _MOST_COLOURS
    return options.axes or ("ZYX" if is_stack and not alpha and options.bpp is None else None)


def as_pages(
    pixels: ArrayLike, max_pixels: int, axes: str | None = None
) -> tuple[np.ndarray, Layout]:
    array = as_array(pixels)
    layout = known_layout(array.shape, array.dtype, axes or "")
    layout.check_limit(max_pixels)
    return layout.to_stack(array), layout


def encode_as_npy(array: np.ndarray, recipe: Recipe, threads: int) -> bytes:
    """For records, text and dates, which only general compression takes."""
    from imgcomp.api.exactness import Reason, check_size_target
    from imgcomp.api.forms import bytes_form

    check_axes(array.shape, recipe.options.axes or usual_axes(array.shape))
    np.save(file := io.BytesIO(), array)
    outline, data = Outline("npy", 1, 1, 1, 1, 0), file.getvalue()
    coded = bytes(bytes_form(data, outline, Fingerprint.of([data]), recipe, threads).data)
    check_size_target(len(coded), None, recipe.options, Reason.EXACT_TYPE)
    return coded


def channels_of(layout: Layout, alpha: bool | None) -> Channels:
    channels = usual_channels(layout.channels)
    if alpha is None:
        return channels
    return channels._replace(alpha=bool(alpha) and layout.channels > 1)
