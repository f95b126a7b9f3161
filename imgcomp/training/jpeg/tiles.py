"""JPEG files cut into tiles to learn from."""

from collections.abc import Iterator

from imgcomp.coders.jpeg.bitstream import UnusableJpegError, find_stream, read_stream
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.stripes import as_first_quantised
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import spans

Tile = list[Component]  # a piece of a frame, in whole MCUs
_SIDE = 32  # in blocks of the finest component


def tiles_of(file: bytes, threads: int) -> Iterator[Tile]:
    """Of about equal size, covering each picture in the file whose coefficients can be read."""
    view, position = memoryview(file), 0
    while (start := find_stream(view, position)) is not None:
        try:
            stream, position = read_stream(view, start, DEFAULT_MAX_PIXELS, threads)
        except UnusableJpegError as error:
            position = max(error.position, start + 1)
        else:
            yield from cut_tiles([as_first_quantised(part) for part in stream.components()])


def cut_tiles(components: list[Component]) -> Iterator[Tile]:
    for rows in _runs(components, 0):
        for columns in _runs(components, 1):
            yield [_cropped(component, rows, columns) for component in components]


def _runs(components: list[Component], axis: int) -> list[slice]:
    """Of MCUs."""
    mcus = components[0].coefficients.shape[axis] // components[0].sampling[axis]
    count = max(round(max(c.coefficients.shape[axis] for c in components) / _SIDE), 1)
    return spans(mcus, -(-mcus // count))


def _cropped(component: Component, rows: slice, columns: slice) -> Component:
    down, across = component.sampling
    band = component.coefficients[rows.start * down : rows.stop * down]
    return component._replace(
        coefficients=band[:, columns.start * across : columns.stop * across].copy()
    )
