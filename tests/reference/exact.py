"""format-graphics.md: the methods of an exact or bounded group."""

import numpy as np

from . import bounded, graphics, samples
from .notation import Reader, ceil_div


def decode(data, shape, dtype, bound, model, met, holes=None):
    method, reader = data[0], Reader(data[1:])
    if method == 0:
        return samples.decode(reader.rest(), shape, dtype, bound, model, met, holes)
    if method == 2:
        return graphics.decode(reader.rest(), shape, dtype, holes, model, met)
    if method == 4:
        met.add("WebP pages")
        return np.stack([bounded.read_webp(part, *shape[1:]) for part in reader.parts(shape[0])])
    assert method == 3
    met.add("mixed")
    coded_map, picture, photographs = reader.parts(3)
    map_shape = 1, ceil_div(shape[1], 16), ceil_div(shape[2], 16), 1
    blocks = graphics.decode(coded_map, map_shape, np.dtype(bool), None, None, met)
    is_photo = np.broadcast_to(blocks.repeat(16, 1).repeat(16, 2)[:, : shape[1], : shape[2]], shape)
    holes = np.zeros(shape, bool) if holes is None else holes
    out = graphics.decode(picture, shape, dtype, holes | is_photo, model, met)
    window = tuple(slice(places.min(), places.max() + 1) for places in is_photo.nonzero())
    elsewhere = (holes | ~is_photo)[window]
    own_holes = elsewhere if elsewhere.any() else None
    own = samples.decode(photographs, elsewhere.shape, dtype, bound, model, met, own_holes)
    out[window] = np.where(is_photo[window], own, out[window])
    return out
