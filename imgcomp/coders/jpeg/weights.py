"""A JPEG network's arrays, checked and laid out for the kernels.

The lead and the followers have weights of their own. Each keeps two vectors for a block, of one
width: the *signal*, Q4, which is linear in all that is known of the block and its border, and the
*state*, Q10, which knows only magnitudes. Qn means a fixed-point number with n fraction bits.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.jpeg import context
from imgcomp.coders.jpeg.symbols import OFFSETS, SCALES, SYMBOLS, TAILS, symbol_starts
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, DIAGONALS
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import WIDTH, aligned, packed

ROLES = ("lead", "follower")
LAYER_BITS = 12
ROW_BITS = 15
STOP_CLASSES = 128
MOST_WIDTH = 256


class Weights(NamedTuple):
    """Layers are Q12 and packed. Biases are Q10, and all else is Q15."""

    filters: np.ndarray  # border → signal
    trunk: np.ndarray  # features → state
    mixers: np.ndarray  # each: the rectified state and the signal's sizes → added to the state
    mixer_numbers: np.ndarray  # (DIAGONALS,) int8: the mixer that runs before each, or −1
    hint_weights: np.ndarray  # (hints + 1, COEFFICIENTS): the last row weighs the step's octave
    hint_biases: np.ndarray  # (COEFFICIENTS,)
    updates: np.ndarray  # (3, COEFFICIENTS, width): value → signal; error, next scale → state
    outputs: np.ndarray  # (2, COEFFICIENTS, width): gated signal → mean; state → log scale
    stops: np.ndarray  # (DIAGONALS, width): state → half the log odds of stopping before it
    stop_biases: np.ndarray  # (DIAGONALS,)


class Tables(NamedTuple):
    starts: np.ndarray  # as `symbol_starts` gives them
    stop_slots: np.ndarray  # (STOP_CLASSES,) int16: the slots for going on


class Network(NamedTuple):
    roles: list[Weights]  # without a follower's, every plane is coded as a lead
    tables: Tables


def array_shapes(role: str, width: int, mixers: int) -> dict[str, tuple[int, ...]]:
    """Of a role's learned arrays, as a model holds them."""
    is_lead = role == "lead"
    return {
        "filters": (context.LEAD_BORDER if is_lead else context.BORDER, width),
        "trunk": (context.LEAD_FEATURES if is_lead else context.FEATURES, width),
        "mixers": (mixers, 2 * width, width),
        "hint_weights": ((context.LEAD_HINTS if is_lead else context.HINTS) + 1, COEFFICIENTS),
        "hint_biases": (COEFFICIENTS,),
        "updates": (3, COEFFICIENTS, width),
        "outputs": (2, COEFFICIENTS, width),
        "stops": (DIAGONALS, width),
        "stop_biases": (DIAGONALS,),
    }


def roles_of(model: Model) -> tuple[str, ...]:
    return ROLES if "jpeg_follower_trunk" in model.arrays else ROLES[:1]


def read_network(model: Model) -> Network:
    table = model.array("jpeg_tables", np.uint8, SCALES, TAILS, OFFSETS, SYMBOLS)
    stop_slots = model.array("jpeg_stop_slots", np.int16, STOP_CLASSES)
    model.require(stop_slots.min() > 0, "jpeg_stop_slots")
    tables = Tables(symbol_starts(table), stop_slots.copy())
    return Network([_read_weights(model, role) for role in roles_of(model)], tables)


def _read_weights(model: Model, role: str) -> Weights:
    prefix = f"jpeg_{role}_"
    mixers, _, width = model.array(prefix + "mixers", np.int16, None, None, None).shape
    model.require(0 < width <= MOST_WIDTH and width % WIDTH == 0, prefix + "mixers")
    numbers = model.array(prefix + "mixer_numbers", np.int8, DIAGONALS)
    model.require(numbers.min() >= -1 and numbers.max() < mixers, prefix + "mixer_numbers")
    arrays = {"mixer_numbers": numbers.copy()}
    for name, shape in array_shapes(role, width, mixers).items():
        array = model.array(prefix + name, np.int16, *shape)
        arrays[name] = packed(array) if name in ("filters", "trunk", "mixers") else aligned(array)
    return Weights(**arrays)
