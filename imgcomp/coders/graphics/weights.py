"""A model's networks and dictionary for graphics, checked and laid out for the kernels."""

from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.memory import MOST_CONFIDENCE, VALUE_BITS
from imgcomp.coders.graphics.shortcut import SLOTS_SHIFT, first_risks
from imgcomp.coders.graphics.state import (
    BUCKET,
    FEATURES,
    PATTERNS,
    QUESTIONS,
    UNITS,
    Profile,
    Weights,
)
from imgcomp.formats.model import Model, builtin_path, load_model
from imgcomp.primitives.fixed_point import aligned

BUILTIN_ID = "9c684dc9"  # part of the format: files that name no model need just this one
TABLES_SHAPE = (QUESTIONS, FEATURES, 256, UNITS)
ENTRIES, VALUES = "graphics_entries", "graphics_values"


class Summary(NamedTuple):
    entries: int  # of the dictionary, each a pixel of some training pictures with its surroundings
    colours: np.ndarray  # (n, 3) uint8: the last three bytes of its values, the commonest first
    tuned: tuple[str, ...]  # the profiles that have a network of their own


def _network_names(profile: Profile) -> tuple[str, str, str]:
    """Of its tables, its outputs and its risks."""
    prefix = f"graphics_{profile.name.lower()}"
    return f"{prefix}_tables", f"{prefix}_outputs", f"{prefix}_risks"


def network_arrays(profile: Profile, weights: Weights) -> dict[str, np.ndarray]:
    """As a model holds them."""
    risks = (weights.risks >> SLOTS_SHIFT).astype(np.uint16)
    arrays = weights.tables.reshape(TABLES_SHAPE), weights.outputs, risks
    return dict(zip(_network_names(profile), arrays, strict=True))


@cache
def builtin_weights() -> dict[Profile, Weights]:
    return read_weights(load_model(builtin_path(BUILTIN_ID)))


def read_weights(model: Model) -> dict[Profile, Weights]:
    """For each profile that the model has a network or a dictionary for.

    Only shapes need checking: kernels mask or clamp whatever they take from the arrays.
    """
    weights = {}
    for profile in Profile:
        tables, outputs, risks = _network_names(profile)
        if tables in model.arrays:
            weights[profile] = Weights(
                aligned(model.array(tables, np.int8, *TABLES_SHAPE).ravel()),
                aligned(model.array(outputs, np.int32, QUESTIONS, UNITS)),
                first_risks(model.array(risks, np.uint16, PATTERNS)),
                np.empty((0, BUCKET), np.uint32),
                np.empty(0, np.uint32),
            )
    if ENTRIES in model.arrays:
        entries = model.array(ENTRIES, np.int32, None, BUCKET).view(np.uint32)
        values = model.array(VALUES, np.int32, None).view(np.uint32)
        model.require(len(values) <= 1 << VALUE_BITS, VALUES)
        own = weights.get(Profile.COLOURS) or builtin_weights()[Profile.COLOURS]
        weights[Profile.COLOURS] = with_dictionary(own, entries, values)
    return weights


def with_dictionary(weights: Weights, entries: np.ndarray, values: np.ndarray) -> Weights:
    """Every number that an entry can hold gets a value, 0 if there is none."""
    every_value = np.pad(values, (0, (1 << VALUE_BITS) - len(values)))
    return weights._replace(entries=aligned(entries), values=every_value)


def summarise(model: Model) -> Summary | None:
    """What the model holds for graphics, if anything."""
    if not (weights := model.derived(read_weights)):
        return None
    *_, entries, values = weights[max(weights)]
    numbers = entries[entries >> VALUE_BITS & MOST_CONFIDENCE > 0] & (1 << VALUE_BITS) - 1
    counts = np.bincount(numbers)
    commonest = values[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    colours = commonest.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    tuned = [profile for profile in Profile if _network_names(profile)[0] in model.arrays]
    return Summary(len(numbers), colours, tuple(profile.name.lower() for profile in tuned))
