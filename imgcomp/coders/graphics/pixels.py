"""Samples as pixels of one to four bytes."""

import numpy as np

from imgcomp.threads import spans

_MOST_BYTES = 4


def channel_groups(channels: int, sample_bytes: int) -> list[slice]:
    """Channels that make one pixel. Those of a wider one are coded group by group."""
    return spans(channels, _MOST_BYTES // sample_bytes)


def pixel_bytes(samples: np.ndarray) -> np.ndarray:
    """(..., C) samples as (..., bytes), each sample's highest first. They may be the same memory.

    They are writable, although nothing writes to them, so that one kernel serves.
    """
    if samples.dtype == bool:  # which Pillow fills with 255 for true
        samples = samples.view(np.uint8) != 0
    elif samples.itemsize > 1:
        samples = samples.astype(samples.dtype.newbyteorder(">"), order="C")
    if not (samples.flags.c_contiguous and samples.flags.writeable):
        samples = samples.copy()
    return samples.view(np.uint8)


def as_samples(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `pixel_bytes`, in any byte order."""
    return pixels != 0 if dtype == np.bool_ else pixels.view(dtype.newbyteorder(">"))
