"""How well a model fits an image: what it spends on it, and what it loses."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from imgcomp.channels import usual_channels
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.fields import BitReader, BitWriter, ByteReader
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.registry import coder_for
from imgcomp.primitives.picture import Picture, lossy_groups, new_picture
from imgcomp.primitives.scattering import scattered_fractions

Item = TypeVar("Item")
QUALITIES = (20, 80)
_TILE_SIDE = 128
_GRID = 32
_STEPS = np.array([33.0, 4.4])  # about the mixture's at those qualities, in 8-bit grey levels
_PRICE = 0.43  # squared steps a bit, as in the mixture's encoder
_LEAST = 0.02  # bits and squared steps a pixel, so that a blank image has logarithms too


def pictures_of(page: np.ndarray) -> list[Picture]:
    """The groups of channels that are coded together, of an (H, W, C) page without alpha."""
    channels = usual_channels(page.shape[2])._replace(alpha=False)
    return [new_picture(page[:, :, group]) for group in lossy_groups(page, channels)]


def scattered(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` items from all over, in no rhythm that rows of tiles could share."""
    order = np.argsort(scattered_fractions(len(items)))
    return [items[index] for index in np.sort(order[:most])]


def tiles_of(pictures: Iterable[Picture], most: int) -> list[Picture]:
    """Pieces of about one size, copied so that they keep no page alive."""
    areas = [
        (picture, area)
        for picture in pictures
        for area in product(*map(_pieces, picture.pixels.shape[:2]))
    ]
    return [whole._replace(pixels=whole.pixels[at].copy()) for whole, at in scattered(areas, most)]


def _pieces(length: int) -> list[slice]:
    count = max(round(length / _TILE_SIDE), 1)
    starts = [round(index * length / count / _GRID) * _GRID for index in range(count)]
    return [slice(*ends) for ends in pairwise([*starts, length])]


def round_trips(
    model: Model, picture: Picture, qualities: Iterable[float], effort: int
) -> Iterable[tuple[int, np.ndarray]]:
    """At each quality, the bytes of the coded picture and each sample's error in 8-bit levels."""
    coder = coder_for(model)
    encode = coder.encoder(picture, EncodeOptions(effort=effort), 1)
    level = picture.spread * 2.0 ** (4 - picture.colour.shift)
    for quality in qualities:
        header, decoded = BitWriter(), np.empty(picture.pixels.shape, picture.pixels.dtype)
        code = max(picture.code_for(quality, coder.step_at_quality_50), coder.finest_code)
        body, reconstruct, _ = encode(code, header)
        data = header.to_bytes() + body
        if reconstruct is None:
            coder.decode(BitReader(ByteReader(data)), picture.colour, decoded, 1)
        else:
            reconstruct(decoded)
        yield len(data), np.subtract(decoded, picture.pixels, dtype=np.float32) / np.float32(level)


def measure_fit(model: Model, reference: str | None, tiles: Sequence[Picture]) -> np.ndarray:
    """A row for each tile: the logarithms of its bits and its errors at two qualities; its blank
    share, which costs any model nothing; and last what it costs more than under the built-in model
    `reference`, in bits a pixel with errors priced in."""
    own = np.array([_costs(model, tile) for tile in tiles])
    other = np.array([_costs(builtin_model(reference), t) for t in tiles]) if reference else own
    excess = ((own - other) @ [1, 1 / _PRICE]).mean(axis=1)
    blank = [blank_share(tile) for tile in tiles]
    return np.column_stack([np.log2(own.reshape(len(own), -1) + _LEAST), blank, excess])


def blank_share(tile: Picture) -> float:
    """The share of samples that equal those below and beside them."""
    pixels = tile.pixels
    is_blank = (pixels[1:, 1:] == pixels[:-1, 1:]) & (pixels[1:, 1:] == pixels[1:, :-1])
    return np.count_nonzero(is_blank) / max(is_blank.size, 1)


def _costs(model: Model, tile: Picture) -> np.ndarray:
    """At each quality, bits and squared steps a pixel."""
    trips = round_trips(model, tile, QUALITIES, effort=1)
    sums = [
        (8 * size, np.square(errors).sum(dtype=np.float64) / step**2)
        for (size, errors), step in zip(trips, _STEPS, strict=True)
    ]
    return np.array(sums) / tile.pixels[:, :, 0].size
