"""A mixture's float weights to a model's integers, and back."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.encoder.trellis import STOP_TABLES_PER_NAT
from imgcomp.coders.mixture.weights import BASIS_BITS, PREDICTOR_BITS, STOP_TABLES
from imgcomp.primitives.tokens import bits_of, bounds_from_table, table_from_counts
from imgcomp.training.mixture.gradients import LOG_GAIN
from imgcomp.training.mixture.level_gradients import FIRST_TABLE_NATS, TABLES_PER_NAT

_BITS_PER_NAT = 1 / math.log(2)


class Scale(NamedTuple):
    """integer = float × factor + offset, rounded to a multiple of `grain`, which packs smaller."""

    factor: float
    offset: float = 0
    grain: int = 1
    dtype: type = np.int16


_CONTEXT = {
    "filters": Scale(256),
    "trunk": Scale(LOG_GAIN * 1024),
    "embeddings": Scale(256, grain=2),
    "class_odds": Scale(_BITS_PER_NAT * 1024, grain=4),
    "class_biases": Scale(_BITS_PER_NAT * 16),
    "first_state": Scale(1024),
    "class_states": Scale(256, grain=2),
    "updates": Scale(64),
    "scales": Scale(TABLES_PER_NAT * 256),
    "class_scales": Scale(
        TABLES_PER_NAT * 128, (0.5 - FIRST_TABLE_NATS * TABLES_PER_NAT) * 128, 16
    ),
    "couplings": Scale(TABLES_PER_NAT * 32, grain=2, dtype=np.int8),
    "stops": Scale(STOP_TABLES_PER_NAT * 256),
    "class_stops": Scale(STOP_TABLES_PER_NAT * 128, STOP_TABLES // 2 * 128, 32),
    "predictors": Scale(1 << PREDICTOR_BITS),
    "bases": Scale(1 << BASIS_BITS),
    "traits": Scale(1, dtype=np.uint8),
    "slope_trust": Scale(32768, dtype=np.int32),
}
_RESTORER = {
    "phases": Scale(1, dtype=np.uint8),
    "analysis": Scale(1024, grain=2),
    "mixing": Scale(LOG_GAIN * 1024),
    "gates": Scale(4096, grain=8),
    "gate_biases": Scale(1024),
    "synthesis": Scale(1024),
}
# Times the grain, in a model that a user trains: its own bytes count against its gain.
_COARSENING = {
    **dict.fromkeys(("trunk", "couplings", "filters"), 2),
    **dict.fromkeys(("class_odds", "first_state", "hidden", "odds", "scales", "stops"), 4),
    **dict.fromkeys(("traits", "analysis", "mixing", "gates", "synthesis"), 4),
    **dict.fromkeys(("embeddings", "class_states", "class_scales", "class_stops"), 6),
}
_SCALES = {
    "lead_restorer": _RESTORER,
    "follower_restorer": _RESTORER,
    "lead": _CONTEXT,
    "follower": _CONTEXT,
    "chooser": {
        "filters": Scale(256),
        "hidden": Scale(LOG_GAIN * 1024),
        "hidden_biases": Scale(256),
        "odds": Scale(_BITS_PER_NAT * 1024, grain=4),
    },
}


def to_integers(
    part: str, arrays: Mapping[str, np.ndarray], base: Mapping[str, np.ndarray] | None = None
) -> dict[str, np.ndarray]:
    """For a model that is kept as its differences from `base`, those are rounded, and coarsely."""
    integers = {}
    for name, array in arrays.items():
        key = f"{part}_{name}"
        if name not in _SCALES[part]:  # a probability table
            integers[key] = table_from_counts(array)
            continue
        factor, offset, grain, dtype = _SCALES[part][name]
        exact, start = array * factor + offset, np.zeros(())
        if base is not None:
            grain *= _COARSENING.get(name, 1)
            start = base[key] if key in base and base[key].shape == array.shape else start
        rounded = start + np.rint((exact - start) / grain) * grain
        integers[key] = np.array(rounded.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
    return integers


def to_floats(integers: Mapping[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of each part that a model has."""
    parts: dict[str, dict[str, np.ndarray]] = {}
    for key, array in integers.items():
        if part := next((part for part in _SCALES if key.startswith(f"{part}_")), None):
            name = key.removeprefix(f"{part}_")
            if scale := _SCALES[part].get(name):
                floats = (array.astype(np.float32) - scale.offset) / np.float32(scale.factor)
            else:
                floats = 2 ** -bits_of(bounds_from_table(array))
            parts.setdefault(part, {})[name] = floats
    return parts
