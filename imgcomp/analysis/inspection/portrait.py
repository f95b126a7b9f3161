"""What `inspect` asks of each kind of model. `model_kinds` says which subclass answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from imgcomp.analysis.inspection.charts import Panel
from imgcomp.errors import WrongModelError
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.model_kinds import kind_named
from imgcomp.primitives.blocks import paste_blocks
from imgcomp.primitives.picture import Picture

SHEET_WIDTH = 11.0  # inches, like all these sizes
CHART_HEIGHT = 2.8
TITLE_HEIGHT = 0.4
_PART_COUNTS = (1, 5, 8, 16, 32, 64)

# From a number of parts to a plane's blocks and the means to add to them.
Rebuild = Callable[[int], tuple[np.ndarray, np.ndarray]]


class Band(NamedTuple):
    """A strip across the sheet, with its panels in a grid."""

    heading: str
    height: float
    columns: int
    panels: list[Panel]


class Portrait(ABC):
    part = "component"  # what a block is a sum of
    widest_mosaic = 5.1

    def __init__(self, model: Model, block_size: int, parts: int) -> None:
        self.model, self.block_size = model, block_size
        self.part_counts = sorted({min(count, parts) for count in _PART_COUNTS})

    @abstractmethod
    def mosaics(self) -> list[Panel]:
        """The model's weights as small pictures."""

    @abstractmethod
    def rebuilds(self, picture: Picture, planes: np.ndarray) -> list[Rebuild]:
        """One for each of the picture's planes."""

    def remarks(self, page: np.ndarray) -> list[str]:
        """What a reader must know about the reconstructions of this page."""
        return []

    def bits_spent(self, header: BitReader) -> list[int] | None:
        """On each part of a luma block, from the header of a fixed-rate image."""
        return None

    def bands(self, mosaics: list[Panel], charts: list[Panel]) -> list[Band]:
        bands = []
        if mosaics:
            side = min(SHEET_WIDTH / len(mosaics) - 0.1, self.widest_mosaic)
            bands.append(Band("", side + 2 * TITLE_HEIGHT, len(mosaics), mosaics))
        if charts:
            bands.append(Band("", CHART_HEIGHT, len(charts), charts))
        return bands

    def reconstructions(self, picture: Picture, counts: list[int]) -> Iterator[np.ndarray]:
        """The picture from each number of leading parts, with nothing quantised."""
        planes = picture.planes(slice(None), self.block_size)
        rebuilds = self.rebuilds(picture, planes)
        for count in counts:
            rebuilt, pixels = np.empty_like(planes), np.empty_like(picture.pixels, order="C")
            for plane, rebuild in zip(rebuilt, rebuilds, strict=True):
                paste_blocks(*rebuild(count), self.block_size, plane)
            picture.colour.to_pixels(rebuilt, pixels)
            yield pixels


def portrait_of(model: Model) -> Portrait:
    if (name := kind_named(model.kind).portrait) is None:
        raise WrongModelError(f"a {model.method} model has nothing that can be drawn")
    return resolve_name(name)(model)
