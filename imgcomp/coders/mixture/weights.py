"""A mixture model's arrays, checked and laid out for the kernels.

A layer's first plane is its lead, and chooses each block's class. The others follow, with the
same classes but weights of their own. Qn means a fixed-point number with n fraction bits.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import WIDTH, aligned, packed, padded_width
from imgcomp.primitives.tokens import TOKENS, bounds_from_table

ROLES = ("lead", "follower")
SIDE = 8
SAMPLES = 64
BORDER = 52
BLOCK_INPUTS = BORDER + SAMPLES
FILTERS = 32
SUMMARY = 16
SCALARS = 8
FEATURES = FILTERS + 5 * SUMMARY + SCALARS
STATE = 32
TABLES = 64
STOP_TABLES = 128
TRELLIS_STATES = 8
CLASS_BITS = 10
MOST_CLASSES = 1 << CLASS_BITS
MOST_UNITS = 1024
PREDICTOR_BITS = 9
BASIS_BITS = 8


class BlockWeights(NamedTuple):
    """The network that runs once a block. Matrices are packed."""

    filters: np.ndarray  # BORDER → FILTERS, Q8
    trunk: np.ndarray  # FEATURES → units, Q10
    embeddings: np.ndarray  # (3 × (classes + 1) + positions², units) Q8
    class_odds: np.ndarray  # the first few units → classes, Q10 in bits
    class_biases: np.ndarray  # (padded classes,) int32, Q4 in bits
    first_state: np.ndarray  # units → STATE, Q10
    classes: int
    positions: int


class LevelWeights(NamedTuple):
    """The network that runs once a level. Its outputs are table numbers."""

    class_states: np.ndarray  # (classes, STATE) Q8
    updates: np.ndarray  # (SAMPLES, STATE) Q6
    scales: np.ndarray  # (SAMPLES + 1, STATE) Q8
    class_scales: np.ndarray  # (classes, SAMPLES) Q7
    couplings: np.ndarray  # (classes, SAMPLES, SAMPLES) int8, Q5: from a level to the later ones
    stops: np.ndarray  # (SAMPLES, STATE) Q8, by the number of levels so far
    class_stops: np.ndarray  # (classes, SAMPLES) Q7
    bounds: np.ndarray  # (2 quantisers × TABLES, TOKENS + 1)
    stop_slots: np.ndarray  # (STOP_TABLES,) int32: the slots for going on
    transitions: np.ndarray  # (TRELLIS_STATES, 2) int32, by parity. Odd states use quantiser 1


class PlaneWeights(NamedTuple):
    block: BlockWeights
    level: LevelWeights
    synthesis: np.ndarray  # (classes,) packed BLOCK_INPUTS → SAMPLES: the predictor, then the basis
    traits: np.ndarray  # (classes, SAMPLES, SUMMARY) uint8: what a level adds to the summary


def read_plane_weights(model: Model, role: str) -> PlaneWeights:
    def array(name: str, *shape: int | None, dtype: type = np.int16) -> np.ndarray:
        return model.array(f"{role}_{name}", dtype, *shape)

    classes, positions = model.number("classes", 1, MOST_CLASSES), model.number("positions", 1, 64)
    trunk = array("trunk", FEATURES, None)
    units = trunk.shape[1]
    model.require(0 < units <= MOST_UNITS and units % WIDTH == 0, f"{role}_trunk")
    offered = classes if role == "lead" else 1
    class_odds = array("class_odds", None, offered)
    model.require(0 < len(class_odds) <= units and len(class_odds) % 2 == 0, f"{role}_class_odds")
    biases = array("class_biases", offered).astype(np.int32)
    block = BlockWeights(
        packed(array("filters", BORDER, FILTERS)),
        packed(trunk),
        aligned(array("embeddings", 3 * (classes + 1) + positions**2, units)),
        packed(class_odds),
        np.pad(biases, (0, padded_width(offered) - offered), constant_values=-(1 << 20)),
        packed(array("first_state", units, STATE)),
        classes,
        positions,
    )
    transitions = model.array("transitions", np.uint8, TRELLIS_STATES, 2).astype(np.int32)
    model.require(
        (np.arange(TRELLIS_STATES) == np.sort(transitions, axis=0).T).all(), "transitions"
    )
    stop_slots = model.array("stop_slots", np.int16, STOP_TABLES).astype(np.int32)
    model.require(stop_slots.min() > 0, "stop_slots")
    level = LevelWeights(
        aligned(array("class_states", classes, STATE)),
        aligned(array("updates", SAMPLES, STATE)),
        aligned(np.pad(array("scales", SAMPLES, STATE), ((0, 1), (0, 0)))),
        aligned(array("class_scales", classes, SAMPLES)),
        aligned(np.triu(array("couplings", classes, SAMPLES, SAMPLES, dtype=np.int8), 1)),
        aligned(array("stops", SAMPLES, STATE)),
        aligned(array("class_stops", classes, SAMPLES)),
        bounds_from_table(array("odds", 2, TABLES, TOKENS, dtype=np.uint8).reshape(-1, TOKENS)),
        stop_slots,
        transitions,
    )
    # Coefficients count pairs of plane units, and meet the border in one sum.
    bases = array("bases", classes, SAMPLES, SAMPLES) << (PREDICTOR_BITS + 1 - BASIS_BITS)
    matrices = array("predictors", classes, BORDER, SAMPLES), bases
    traits = aligned(array("traits", classes, SAMPLES, SUMMARY, dtype=np.uint8))
    return PlaneWeights(block, level, packed(np.concatenate(matrices, axis=1)), traits)
