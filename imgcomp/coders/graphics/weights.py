"""A model's networks and dictionary for graphics, checked and laid out for the kernels."""

from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.memory import MOST_CONFIDENCE, VALUE_BITS
from imgcomp.coders.graphics.state import BUCKET, FEATURES, QUESTIONS, UNITS, Profile, Weights
from imgcomp.formats.model import Model, builtin_path, load_model
from imgcomp.primitives.fixed_point import aligned

BUILTIN_ID = "09eda12d"  # part of the format: files that name no model need just this one
TABLES_SHAPE = (QUESTIONS, FEATURES, 256, UNITS)
ENTRIES, VALUES = "graphics_entries", "graphics_values"


class Summary(NamedTuple):
    entries: int  # of the dictionary, each a pixel of some training pictures with its surroundings
    colours: np.ndarray  # (n, 3) uint8: the last three bytes of its values, the commonest first
    tuned: tuple[str, ...]  # the profiles that have a network of their own


def network_names(profile: Profile) -> tuple[str, str]:
    """Of its tables and its outputs."""
    prefix = f"graphics_{profile.name.lower()}"
    return f"{prefix}_tables", f"{prefix}_outputs"


@cache
def builtin_weights() -> dict[Profile, Weights]:
    return read_weights(load_model(builtin_path(BUILTIN_ID)))


def read_weights(model: Model) -> dict[Profile, Weights]:
    """For each profile that the model has a network for.

    Only shapes need checking: kernels mask or clamp whatever they take from the arrays.
    """
    entries, values = np.empty((0, BUCKET), np.uint32), np.zeros(1 << VALUE_BITS, np.uint32)
    if ENTRIES in model.arrays:
        entries = aligned(model.array(ENTRIES, np.int32, None, BUCKET).view(np.uint32))
        used = model.array(VALUES, np.int32, None)
        model.require(len(used) <= len(values), VALUES)
        values[: len(used)] = used.view(np.uint32)
    weights = {}
    for profile in Profile:
        tables, outputs = network_names(profile)
        if tables in model.arrays:
            weights[profile] = Weights(
                aligned(model.array(tables, np.int8, *TABLES_SHAPE).ravel()),
                aligned(model.array(outputs, np.int32, QUESTIONS, UNITS)),
                entries,
                values,
            )
    return weights


def summarise(model: Model) -> Summary | None:
    """What the model holds for graphics, if anything."""
    if not (weights := model.derived(read_weights)):
        return None
    _, _, entries, values = next(iter(weights.values()))
    numbers = entries[entries >> VALUE_BITS & MOST_CONFIDENCE > 0] & (1 << VALUE_BITS) - 1
    counts = np.bincount(numbers)
    commonest = values[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    colours = commonest.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    return Summary(len(numbers), colours, tuple(profile.name.lower() for profile in weights))
