"""What the channels of an image mean."""

import math
from typing import NamedTuple

import numpy as np


class Channels(NamedTuple):
    colour: bool  # the first three may be coded together
    alpha: bool  # the last stays exact, and does not count towards the PSNR
    nodata: float | None = None  # this value stays where it is, and appears nowhere else
    codes: frozenset[int] = frozenset()  # these channels hold labels, so they stay exact


def usual_channels(count: int) -> Channels:
    """The meaning of a bare array's channels: grey, grey and alpha, RGB, RGBA, or else bands."""
    return Channels(colour=count in (3, 4), alpha=count in (2, 4))


def nodata_in(dtype: np.dtype, value: float | None) -> float | None:
    """The value as a sample of this type has it; None if none can, or if it is NaN.

    NaN and infinities always stay where they are, so they need no declaring.
    """
    if value is None or not math.isfinite(value) or dtype.kind not in "iuf":
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rounded = float(dtype.type(value))
        return rounded if math.isfinite(rounded) else None
    limits = np.iinfo(dtype)
    return int(value) if value % 1 == 0 and limits.min <= value <= limits.max else None
