"""Which images `resize` shrinks, and by which filter."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from imgcomp.formats.resizing import Resizing
from imgcomp.images import Codes, SourceImage
from imgcomp.images.resizing import resized_image, size_within
from imgcomp.images.resizing.metadata import fixed_scale
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.codes import find_codes
from imgcomp.pipeline.mosaic import stand_in

_NARROWEST_ARRAY = 16  # boxes, key points and tokens lie in `.npy` files beside their pictures


class Unresized(StrEnum):
    DEEP = "it is neither an 8-bit picture nor a mask"
    TABLE = "it is so narrow that it may be a table of numbers"
    HEADER = "its header gives the number and size of its samples"
    ON_THE_MAP = "a sidecar places its pixels on the map"
    NO_PIXELS = "its pixels cannot be decoded"


class Resized(NamedTuple):
    image: SourceImage
    resizing: Resizing


def is_too_large(image: SourceImage, options: EncodeOptions) -> bool:
    return options.resize is not None and max(image.height, image.width) > options.resize


def resized(image: SourceImage, options: EncodeOptions, has_nodata: bool = False) -> Resized | str:
    """Of an image that `is_too_large`; or the reason to leave it as it is."""
    assert options.resize is not None
    if reason := _obstacle(image):
        return reason
    codes = _channels_of_codes(image)
    is_mask = len(codes) >= image.channel_count - image.channels.alpha
    if image.dtype != np.uint8 and not is_mask:
        return Unresized.DEEP
    # A filter would make up labels, and smear a no-data value into its neighbours.
    has_nodata = has_nodata or (image.nodata, options.nodata) != (None, None)
    picked = frozenset(range(image.channel_count)) if is_mask or has_nodata else codes
    small = resized_image(image, size_within(image.height, image.width, options.resize), picked)
    small = replace(small, declared_channels=small.channels._replace(codes=codes))
    return Resized(small, Resizing(image.height, image.width, picked))


def _obstacle(image: SourceImage) -> str | None:
    if image.layout is None or image.is_animation:
        return image.unkeepable
    if image.codes is Codes.MOSAIC:
        return image.codes
    is_array = image.description.format == "npy"
    if is_array and min(image.height, image.width) < _NARROWEST_ARRAY:
        return Unresized.TABLE
    return image.protection or fixed_scale(image)


def _channels_of_codes(image: SourceImage) -> frozenset[int]:
    """On any page. A JPEG's labels are blurred already, so its pixels need not be read."""
    if image.codes is not None or image.dtype == bool:
        return frozenset(range(image.channel_count - image.channels.alpha))
    if image.draft is not None or image.dtype.kind == "c":
        return frozenset()
    pages = (stand_in(page) for page in image.lazy_pages())
    if image.page_count > 1:  # a blank page says nothing about the others
        pages = (page for page in pages if page.min() != page.max())
    return frozenset().union(*(find_codes(page, image.channels) for page in pages))
