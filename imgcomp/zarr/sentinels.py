"""Find the values that stand for missing data, which a codec is not told of.

xarray keeps `_FillValue` among an array's attributes, and Zarr's own fill value may differ.
"""

import numpy as np

_OUTERMOST = 3  # a page may have a second marker, or a hot pixel, beyond the first
_LEAST_GAP = 8  # in typical distances between a page's values
_CUSTOMARY = (-32767, -9999, -999, 9999)  # as are the limits of the type


def lone_extremes(samples: np.ndarray, fill: int, distance: int) -> np.ndarray:
    """Those of the lowest and highest values that have no other within `distance`, but `fill`."""
    values = np.unique(samples).astype(int)
    values = values[values != fill]
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    is_lone = np.minimum(gaps[:-1], gaps[1:]) > distance
    is_lone[_OUTERMOST:-_OUTERMOST] = False
    return values[is_lone]


def sentinels(samples: np.ndarray, fill: int) -> list[int]:
    """The isolated extremes that are unlikely to be measurements, the most frequent first.

    The fill value may be one, but hides no other, since it may only mark what is not yet written.
    """
    values, counts = np.unique(samples, return_counts=True)
    values, limits = values.astype(int), np.iinfo(samples.dtype)
    found = {}
    for is_seen in values != fill, np.ones(len(values), bool):
        if len(seen := values[is_seen]) < 2:
            continue
        inner = seen[1:-1]
        usual_gap = np.median(np.diff(inner)) if len(inner) > 1 else 1
        spread = np.ptp(inner) if len(inner) else 0
        for end, next_in in (0, 1), (-1, -2):
            value, count, gap = int(seen[end]), counts[is_seen][end], abs(seen[end] - seen[next_in])
            is_likely = count > 1 or value in (limits.min, limits.max, *_CUSTOMARY)
            if gap > max(spread, _LEAST_GAP) or (is_likely and gap >= _LEAST_GAP * usual_gap):
                found[value] = count
    return sorted(found, key=lambda value: -found[value])
