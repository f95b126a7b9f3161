"""What the pipeline asks of a lossy coder."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from imgcomp.formats.fields import BitReader, BitWriter
from imgcomp.options import EncodeOptions
from imgcomp.primitives.colour import ColourMap
from imgcomp.primitives.picture import Picture

Reconstructor = Callable[[np.ndarray], None]  # fills an (H, W, C) array as decoding would


class Coded(NamedTuple):
    data: bytes
    reconstruct: Reconstructor | None = None  # from an encoder that holds the planes anyway
    is_sound: bool = True  # False if the model left some block far more wrong than the step allows


# Takes a step code, appends its fields to the header, and returns the bytes that follow it.
Encoder = Callable[[int, BitWriter], Coded]
# Takes the bytes after a header, fills a flat uint8 array, and returns whether they were intact.
SmallDecoder = Callable[[bytes, np.ndarray], bool]
SMALL_SIDE = 96
SMALL_BYTES = 1 << 15


class Coder(Protocol):
    step_at_quality_50: float  # in 8-bit grey levels
    finest_code: int
    seeks_smallest: bool  # so the pipeline may use a way that beats it, rather than its model

    def encoder(self, picture: Picture, options: EncodeOptions, threads: int) -> Encoder:
        """Prepare to code `picture`, perhaps at several steps in search of a target."""

    def fast_options(self, options: EncodeOptions) -> EncodeOptions | None:
        """Options that give much the same result in far less time, if there are any."""

    def decode(self, header: BitReader, colour: ColourMap, out: np.ndarray, threads: int) -> None:
        """Read the fields and the bytes after them into `out`, (H, W, 1 or 3)."""
