"""format-jpeg.md: a frame that stands for pixels."""

from types import SimpleNamespace

import numpy as np

from . import jpeg
from .notation import Reader, ceil_div, rounded, rounded_dot, sat, wrap

INVERSE = jpeg.fixed(jpeg.BASIS.reshape(64, 64))
COLOURS = np.array([[65536, 65536, 65536], [0, -22554, 116130], [91881, -46802, 0]])


def decode(data, shape, networks, met):
    (height, width, channels), reader = shape, Reader(data)
    down, across = [(1, 1), (1, 2), (2, 2)][reader.u(8)]
    met.add(f"chroma over {down} × {across}")
    tables = [np.array(list(reader.take(64))) for _ in range(min(channels, 2))]
    rows, columns = ceil_div(height, 8 * down), ceil_div(width, 8 * across)
    components = [
        SimpleNamespace(
            coefficients=np.zeros((rows * v, columns * h, 64), np.int64),
            quantisation=tables[min(number, 1)],
            sampling=(v, h),
        )
        for number, (v, h) in enumerate([(down, across), (1, 1), (1, 1)][:channels])
    ]
    jpeg.decode(reader.rest(), components, None, networks, met)
    planes = [plane_of(component) for component in components]
    for number in range(1, channels if across == 2 else 0):
        plane = planes[number][: ceil_div(height, down), : ceil_div(width, 2)]
        plane = doubled(doubled(plane).T).T if down == 2 else doubled(plane.T).T
        even, odd = (8, 7) if down == 2 else (1, 2)
        planes[number] = (plane + np.resize([even, odd], plane.shape[1])) >> 2 * down
    stacked = np.dstack([plane[:height, :width] for plane in planes])
    return np.clip(128 + rounded(stacked @ COLOURS[:channels, :channels], 16), 0, 255)


def plane_of(component):
    values = wrap(component.coefficients * component.quantisation, 16)
    blocks = [[sat(rounded_dot(one, INVERSE, 14)).reshape(8, 8) for one in row] for row in values]
    return np.clip(np.block(blocks), -128, 127)


def doubled(x):
    i = np.arange(2 * len(x))
    return 3 * x[i // 2] + x[np.clip(i // 2 + 2 * (i % 2) - 1, 0, len(x) - 1)]
