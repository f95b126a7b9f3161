"""Where an uncompressed TIFF image holds its samples."""

import itertools
from collections.abc import Iterator

from tifffile import TiffPage

from imgcomp.formats.segments import Place, Places, pixel_strides


def guess_places(pages: list[TiffPage], count: int, page_bytes: int) -> Iterator[Places]:
    """Of `count` planes in all, which may have only one directory."""
    planes = (plane for page in pages for plane in places_of(page))
    places = list(itertools.islice(planes, count))
    if len(places) == 1:
        places = following(places[0], page_bytes, count)
    yield places
    yield [[place._replace(is_inverted=True) for place in of_page] for of_page in places]


def places_of(page: TiffPage) -> list[list[Place]]:
    """The places of each plane of a directory; only volumes have more than one."""
    separate, plane_count, height, width, channels = page.shaped
    depth = page.bitspersample
    if page.is_tiled:
        tile = page.tiledepth, page.tilelength, page.tilewidth
    else:
        tile = 1, min(page.rowsperstrip, height), width
    row_bytes = -(-tile[2] * channels * depth // 8)
    strides = row_bytes, *pixel_strides(channels, depth)
    is_big_endian = page.parent.byteorder == ">" and depth > 8
    corners = itertools.product(
        range(separate), *map(range, (0, 0, 0), (plane_count, height, width), tile)
    )
    planes: list[list[Place]] = [[] for _ in range(plane_count)]
    for offset, (channel, front, top, left) in zip(page.dataoffsets, corners, strict=False):
        shape = min(tile[1], height - top), min(tile[2], width - left), channels
        for index, plane in enumerate(planes[front : front + tile[0]]):
            start = offset + index * tile[1] * row_bytes
            _append(plane, Place(start, (top, left, channel), shape, strides, depth, is_big_endian))
    return planes


def _append(places: list[Place], place: Place) -> None:
    """A strip that continues the one before only lengthens it."""
    if places:
        last = places[-1]
        rows = last.shape[0]
        below = last.offset + rows * last.strides[0], (last.corner[0] + rows, *last.corner[1:])
        if (place.offset, place.corner) == below:
            places[-1] = last._replace(shape=(rows + place.shape[0], *last.shape[1:]))
            return
    places.append(place)


def following(places: list[Place], page_bytes: int, count: int) -> list[list[Place]]:
    """Those of a stack whose pages follow the first with no directory, as ImageJ's may."""
    return [
        [place._replace(offset=place.offset + index * page_bytes) for place in places]
        for index in range(count)
    ]
