"""Make the files of tests/golden/types/ that are missing, with PYTHONPATH=tests.

Each is named after the start of the SHA-256 of the `.npy` file that decoding must give.
"""

from unittest.mock import patch

import golden
import numpy as np

import imgcomp
from imgcomp.coders.exact.choice import Chooser

FROZEN = golden.Folder("types")
ROWS, COLUMNS = np.mgrid[:24, :28]
NOISE = np.random.default_rng(0).normal(size=ROWS.shape)
FIELD = 40 * np.sin(ROWS / 5) * np.cos(COLUMNS / 7) + NOISE
COUNTS = np.rint(FIELD)
COAST = 4 * ROWS + COLUMNS < 40


def singles(values: np.ndarray, *odd: float) -> np.ndarray:
    """With the `odd` values in its last row."""
    samples = values.astype(np.float32)
    samples[-1, : len(odd)] = odd
    return samples


CASES = {
    "fields": (singles(np.where(COAST, np.nan, FIELD), 0, -0.0, 1e-30, np.inf, 3e9), {}),
    "doubles": (FIELD, {}),
    "halves": (singles(FIELD.astype(np.float16)), {}),
    "complex": (np.complex64(COUNTS + 0.5j * COUNTS[::-1]), {}),
    "decimals": (singles(np.round(FIELD + 50, 2), np.pi), {}),
    "normalised": ((singles(COUNTS + 124) / 255 - np.float32(0.485)) / np.float32(0.229), {}),
    "rescaled": (np.float32([COUNTS * 0.7313131 + 5, COUNTS * 1.1771717 + 5]), {"axes": "TYX"}),
    "moving_holes": (
        np.float32([np.where(COAST[::step], np.nan, COUNTS) for step in (1, -1)]),
        {"axes": "TYX"},
    ),
    "smooth": (singles(FIELD - NOISE), {"max_error": 4}),
    "flags": (singles(np.sign(COUNTS) / 3), {}),
    "missing": (singles(FIELD * np.nan), {}),
    "bounded": (singles(np.where(COAST, -9999, FIELD)), {"max_error": 0.3}),
    "lossy": (singles(np.where(COAST, np.nan, FIELD)), {"quality": 50}),
    "lossy_int32": (np.where(COAST, 0, FIELD * 1e6).astype(np.int32), {"quality": 50, "nodata": 0}),
    "int64": ((FIELD * 1e15).astype(np.int64), {}),
    "nodata": (np.where(COAST, 0, COUNTS).astype(np.int8), {"max_error": 2, "nodata": 0}),
    "axes": (np.stack([FIELD > 0, COAST], axis=1)[..., None], {"axes": "XZYC"}),
}

if __name__ == "__main__":
    for name, (samples, options) in FROZEN.missing(CASES):
        with patch.object(Chooser, "best", Chooser.as_samples):  # graphics have their own files
            data = imgcomp.encode(samples, **options)
        FROZEN.add(name, data, golden.array_hash(data))
