"""Shrink an image: its `pixels`, and what its `metadata` says of their number and size."""

from collections.abc import Collection

from imgcomp.images.resizing.metadata import describe_resized
from imgcomp.images.resizing.pixels import Size, resized_pages
from imgcomp.images.source import SourceImage


def size_within(height: int, width: int, longest: int) -> Size:
    """The longer side becomes `longest`, and the other is rounded. Nothing is enlarged."""
    longer = max(height, width, longest)
    down, across = (
        max((2 * side * longest + longer) // (2 * longer), 1) for side in (height, width)
    )
    return down, across


def resized_image(image: SourceImage, size: Size, picked: Collection[int]) -> SourceImage:
    """The channels in `picked` take their nearest sample, and the others are filtered."""
    assert image.layout is not None
    sides = dict(zip("YX", size, strict=True))
    return SourceImage(
        tuple(map(sides.get, image.layout.axes, image.shape)),
        image.dtype,
        describe_resized(image, size),
        lambda: resized_pages(image, size, picked),
        axes=image.axes,
        codes=image.codes,
        nodata=image.nodata,
        declared_channels=image.channels,
    )
