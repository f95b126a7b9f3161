"""What training records for people to look at. Variances and errors are in 8-bit levels squared."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

PLANE_UNITS_PER_LEVEL = 16
_CURVE_POINTS = 200


def in_levels(squares: ArrayLike, unit: float = 1) -> list[float]:
    """From squares of `unit` plane units, to five digits."""
    scaled = np.maximum(np.ravel(squares), 0) * (unit / PLANE_UNITS_PER_LEVEL) ** 2
    return [float(f"{value:.5g}") for value in np.nan_to_num(scaled)]


def curve_note(label: str, costs: list[float], unit: float = 1) -> dict[str, Any]:
    shown = np.linspace(0, len(costs) - 1, min(len(costs), _CURVE_POINTS)).round().astype(int)
    return {"curve": {"label": label, "values": in_levels(np.take(costs, shown), unit)}}


def variance_notes(variances: np.ndarray, total: float, asked: float | None) -> dict[str, Any]:
    notes: dict[str, Any] = {
        "variances": in_levels(variances),
        "total_variance": in_levels(total)[0],
    }
    if asked is not None and asked < 1:
        count = f"{len(variances)} component{'s' * (len(variances) > 1)}"
        notes["summary"] = [f"Keeping {100 * asked:g}% of the variance takes {count}."]
    return notes
