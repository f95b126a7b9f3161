"""Make the files of tests/golden/samples/ that are missing, with PYTHONPATH=tests.

Each is named after the start of the SHA-256 of the `.npy` file that decoding must give.
"""

import golden
import numpy as np

from imgcomp.coders.exact.methods import Method
from imgcomp.coders.samples import encode_samples
from imgcomp.formats.container import Section, write_container
from imgcomp.formats.groups import bounded_head, join_groups
from imgcomp.formats.layout import Layout, write_layout

FROZEN = golden.Folder("samples")
RANDOM = np.random.default_rng(0)


def hills(height: int, width: int, channels: int, noise: float) -> np.ndarray:
    rows, columns, bands = np.mgrid[:height, :width, :channels]
    field = np.sin(rows / 7 + bands / 4) * np.cos(columns / 11) + (columns > rows + 9) / 2
    return field + noise * (
        RANDOM.normal(size=field.shape) + RANDOM.normal(size=(height, width, 1))
    )


GREY = (hills(28, 28, 1, 0.02) * 150).clip(0, 255)
# The samples, their bound, and the effort.
CASES = {
    "colour": (np.uint8(hills(33, 300, 3, 0.005) * 80 + 100), 0, 3),
    "quick": (np.uint8(hills(9, 1200, 1, 0.01) * 80 + 100), 0, 1),
    "background": (np.uint8(GREY), 0, 3),
    "enlarged": (np.int16(GREY.repeat(2, axis=0).repeat(2, axis=1)[:30, :40] * 9 - 500), 0, 3),
    "bands": (np.uint16(hills(12, 20, 6, 0.1) * 9000 + 30000)[:, :, [0, 5, 1, 4, 2, 3]], 0, 3),
    "bounded": (np.int8(hills(20, 50, 2, 0.05) * 50), 2, 3),
    "listed": (np.uint16(np.rint(hills(50, 50, 1, 0.02) * 20 + 30) * 47.3), 0, 3),
    "wide": (np.int32(hills(20, 20, 1, 0.001) * 1.3e9), 0, 3),
    "raw": (RANDOM.integers(0, 65536, (3, 4, 1), np.uint16), 0, 3),
    "tiles": (np.uint8(hills(1, 2050, 1, 0) * 80 + 100), 1, 3),
    "small_network": (np.uint8(GREY), 0, 4),
    "large_network": (np.uint8(hills(16, 342, 3, 0.005) * 80 + 100), 0, 5),
    "deep_network": (np.uint16(hills(18, 20, 5, 0.02) * 9000 + 30000), 0, 5),
    "bounded_network": (np.uint8(GREY.repeat(2, axis=2)), 2, 5),
}

if __name__ == "__main__":
    for name, (samples, bound, effort) in FROZEN.missing(CASES):
        body = encode_samples(samples[None], None, bound, effort, 1)
        group = bounded_head(bound) + bytes([Method.SAMPLES]) + body
        head = write_layout(Layout(samples.shape, samples.dtype), None)
        data = write_container({Section.PIXELS: head + join_groups([samples.shape[2]], [group])})
        FROZEN.add(name, data, golden.array_hash(data))
