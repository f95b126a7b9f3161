"""A mixture model's arrays, checked and laid out for the kernels.

docs/format-mixture.md says what each array means. Matrices are int16, and `packed`.
"""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.header import WEIGHTINGS
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import WIDTH, aligned, packed, padded_width
from imgcomp.primitives.scaling import TAPS
from imgcomp.primitives.tokens import TOKENS, bounds_from_table

ROLES = ("lead", "follower")
SIDE = 8  # of a block
SAMPLES = SIDE * SIDE
BORDER = 52  # decoded samples that a block is predicted from
BLOCK_INPUTS = BORDER + SAMPLES
FILTERS = 32  # that measure the border's texture
SUMMARY = 16  # numbers that a block leaves for its neighbours' contexts
SCALARS = 8
FEATURES = FILTERS + 5 * SUMMARY + SCALARS
EMBEDDINGS = 4  # rows that apply to a block: three for classes, one for its position
STATE = 32  # numbers that the context model carries from level to level
TABLES = 64  # probability tables for levels, in each quantiser, from narrow to wide
STOP_TABLES = 128
AREA_TABLES = 4
TRELLIS_STATES = 8
WINDOW_CONTEXT = 2 * SUMMARY + 4  # what restoration knows of a window beside its samples
CLASS_BITS = 10
MOST_CLASSES = 1 << CLASS_BITS
MOST_UNITS = 1024  # in any layer of a network; kernels keep that many on the stack
PREDICTOR_BITS = 9
BASIS_BITS = 8
STEP_SHAPE_BITS = 6
_MOST_PHASES = 16
_NEVER = -(1 << 20)  # the bias of the classes that only pad a vector


class BlockWeights(NamedTuple):
    """The part of the context model that runs once a block."""

    filters: np.ndarray  # BORDER → FILTERS, Q8
    trunk: np.ndarray  # FEATURES → units, Q10
    embeddings: np.ndarray  # (3 × (classes + 1) + positions², units) Q8
    class_logits: np.ndarray  # the first few units → classes, Q10 in bits
    class_biases: np.ndarray  # (padded classes,) int32, Q4 in bits
    first_state: np.ndarray  # units → STATE, Q10
    classes: int
    positions: int
    slope_trust: int  # Q15: the most of its `lead_share` that a follower takes. 0 for the lead


class LevelWeights(NamedTuple):
    """The part of the context model that runs once a level. Its outputs are table numbers."""

    class_states: np.ndarray  # (classes, STATE) Q8
    updates: np.ndarray  # (SAMPLES, STATE) Q6
    scales: np.ndarray  # (SAMPLES + 1, STATE) Q8; its users look one row ahead
    class_scales: np.ndarray  # (classes, SAMPLES) Q7
    couplings: np.ndarray  # (classes, SAMPLES, SAMPLES) int8, Q5: from a level to the later ones
    stops: np.ndarray  # (SAMPLES, STATE) Q8, by the number of levels so far
    class_stops: np.ndarray  # (classes, SAMPLES) Q7
    bounds: np.ndarray  # (2 quantisers × TABLES, TOKENS + 1)
    stop_slots: np.ndarray  # (STOP_TABLES,) int32: the slots for going on
    transitions: np.ndarray  # (TRELLIS_STATES, 2) int32, by parity. Odd states use quantiser 1
    has_updates: bool  # whether any of `updates` is not zero


class PlaneWeights(NamedTuple):
    block: BlockWeights
    level: LevelWeights
    synthesis: np.ndarray  # (classes,) BLOCK_INPUTS → SAMPLES, Q9: the predictor, then the basis
    summary_weights: np.ndarray  # (classes, SAMPLES, SUMMARY) uint8, for each step of a value


class Restorer(NamedTuple):
    """All are indexed by phase first."""

    phases: np.ndarray  # (phases, 2): how far up and left of a block its window starts, 0 to 7
    analysis: np.ndarray  # SAMPLES → units, Q10
    mixing: np.ndarray  # WINDOW_CONTEXT + units → hidden, Q10
    gates: np.ndarray  # hidden → units, Q12
    gate_biases: np.ndarray  # (phases, units) int32, Q10
    synthesis: np.ndarray  # units → SAMPLES, Q10


class Mixture:
    """All that decoding needs of a model. Pairs hold the lead's, then the followers'."""

    def __init__(self, model: Model) -> None:
        # A model of grey images has no follower of its own, and lends its lead's weights.
        self.roles = ROLES if "follower_trunk" in model.arrays else ROLES[:1] * 2
        weights = {role: _read_plane_weights(model, role) for role in set(self.roles)}
        restorers = {role: _read_restorer(model, f"{role}_restorer") for role in set(self.roles)}
        self.weights = tuple(weights[role] for role in self.roles)
        self.restorers = tuple(restorers[role] for role in self.roles)
        self.classes = self.weights[0].block.classes
        shapes = model.array("step_shapes", np.int16, WEIGHTINGS, SAMPLES)
        model.require(shapes.min() > 0, "step_shapes")
        self.step_shapes = shapes.astype(np.int32)
        area_tables = model.array("area_odds", np.uint8, AREA_TABLES, TOKENS)
        self.area_bounds = bounds_from_table(area_tables)
        self.taps = model.array("doubling_taps", np.int16, TAPS).astype(np.int32)


def _read_plane_weights(model: Model, role: str) -> PlaneWeights:
    def array(name: str, *shape: int | None, dtype: type = np.int16) -> np.ndarray:
        return model.array(f"{role}_{name}", dtype, *shape)

    classes, positions = model.number("classes", 1, MOST_CLASSES), model.number("positions", 1, 64)
    trunk = array("trunk", FEATURES, None)
    units = trunk.shape[1]
    model.require(0 < units <= MOST_UNITS and units % WIDTH == 0, f"{role}_trunk")
    offered = classes if role == "lead" else 1
    class_logits = array("class_odds", None, offered)
    model.require(
        0 < len(class_logits) <= units and len(class_logits) % 2 == 0, f"{role}_class_odds"
    )
    biases = array("class_biases", offered).astype(np.int32)
    block = BlockWeights(
        packed(array("filters", BORDER, FILTERS)),
        packed(trunk),
        aligned(array("embeddings", 3 * (classes + 1) + positions**2, units)),
        packed(class_logits),
        np.pad(biases, (0, padded_width(offered) - offered), constant_values=_NEVER),
        packed(array("first_state", units, STATE)),
        classes,
        positions,
        model.number(trust, 0, 32767) if (trust := f"{role}_slope_trust") in model.arrays else 0,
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
        bool(array("updates", SAMPLES, STATE).any()),
    )
    # Coefficients count pairs of plane units, and meet the border in one sum.
    bases = array("bases", classes, SAMPLES, SAMPLES) << (PREDICTOR_BITS + 1 - BASIS_BITS)
    matrices = array("predictors", classes, BORDER, SAMPLES), bases
    summary_weights = aligned(array("traits", classes, SAMPLES, SUMMARY, dtype=np.uint8))
    synthesis = packed(np.concatenate(matrices, axis=1), SAMPLES)
    return PlaneWeights(block, level, synthesis, summary_weights)


def _read_restorer(model: Model, name: str) -> Restorer:
    phases = model.array(f"{name}_phases", np.uint8, None, 2).astype(np.int64)
    model.require(0 < len(phases) <= _MOST_PHASES and phases.max() < SIDE, f"{name}_phases")
    analysis = model.array(f"{name}_analysis", np.int16, len(phases), SAMPLES, None)
    units = analysis.shape[2]
    gates = model.array(f"{name}_gates", np.int16, len(phases), None, units)
    hidden = gates.shape[1]
    model.require(all(0 < n <= MOST_UNITS and n % WIDTH == 0 for n in (units, hidden)), name)
    return Restorer(
        phases,
        packed(analysis),
        packed(
            model.array(f"{name}_mixing", np.int16, len(phases), WINDOW_CONTEXT + units, hidden)
        ),
        packed(gates),
        model.array(f"{name}_gate_biases", np.int16, len(phases), units).astype(np.int32),
        packed(model.array(f"{name}_synthesis", np.int16, len(phases), units, SAMPLES)),
    )
