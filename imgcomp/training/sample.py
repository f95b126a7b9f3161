"""A bounded, uniform sample of tiles from a stream of pages."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from imgcomp.channels import usual_channels
from imgcomp.errors import ImageError
from imgcomp.primitives.picture import Picture, lossy_groups, new_picture
from imgcomp.threads import spans
from imgcomp.training.reservoir import Reservoir

File = TypeVar("File")
_FEWEST_FILES, _MOST_FILES = 20, 20_000
_MOST_FILE_BYTES = 400 << 20
_TILE_OVERHEAD = 1024  # bytes, for the objects around a tile's samples


class Tile(NamedTuple):
    picture: Picture
    page: int  # which page of the stream it came from


class Sample(NamedTuple):
    tiles: list[Tile]  # in random order
    pages: int
    pixels: int

    def notes(self) -> dict[str, int]:
        return {"images": self.pages, "pixels": self.pixels}


def worth_reading(files: Sequence[File], sizes: Sequence[int], seed: int) -> list[File]:
    """All the files, or of very many a random few: they fill a sample as well, in bounded time."""
    order = np.random.default_rng(seed).permutation(len(files))[:_MOST_FILES]
    fitting = np.searchsorted(np.cumsum(np.asarray(sizes)[order]), _MOST_FILE_BYTES, "right")
    return [files[index] for index in np.sort(order[: max(int(fitting), _FEWEST_FILES)])]


def sample_tiles(
    pages: Iterable[np.ndarray], side: int, budget: int, random: np.random.Generator
) -> Sample:
    """As many as fit in `budget` bytes."""
    kept, page_count, pixels = Reservoir[Tile](random, budget), 0, 0
    for page in pages:
        height, width, count = page.shape
        for group in lossy_groups(page, usual_channels(count)):
            whole = None
            for area in product(spans(height, side), spans(width, side)):
                if key := kept.draw():
                    whole = whole or new_picture(page[:, :, group])
                    tile = whole._replace(pixels=whole.pixels[area].copy())
                    kept.keep(key, Tile(tile, page_count), tile.pixels.nbytes + _TILE_OVERHEAD)
        page_count, pixels = page_count + 1, pixels + height * width
    if not kept:
        raise ImageError("there are no images to train on")
    return Sample(kept.drain(), page_count, pixels)
