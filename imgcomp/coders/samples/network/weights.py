"""A model's network for samples, checked and laid out for the kernels."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from imgcomp.coders.samples.filters import SPARE_BITS
from imgcomp.coders.samples.network.features import FEATURES
from imgcomp.coders.samples.network.guide import EXAMPLE_LENGTH, Guide
from imgcomp.coders.samples.network.layers import LAST_UNITS, STRIP, Layers
from imgcomp.coders.samples.network.mixture import OUTPUTS
from imgcomp.coders.samples.wavefront import FIELD, Wavefront, skew
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import aligned, packed

ROLES = ("lead", "follower")
HASTE, NO_ADAPTING = "samples_haste", -1
USUAL_PERIOD = 8  # of rows and columns: that of a JPEG's blocks, and a multiple of a mosaic's
LONGEST_PERIOD = 128
_MOST_LAYERS, _MOST_HASTE = 8, 4
_NO_EXAMPLES = np.empty((0, EXAMPLE_LENGTH), np.int32)


class Role(NamedTuple):
    layers: Layers
    final: np.ndarray  # these two as in a `Guide`, at the start of a tile
    fine: np.ndarray


class Recorder(NamedTuple):
    """Stands in for a role's weights, to gather examples. The fields are those of a `Guide`."""

    examples: np.ndarray
    counters: np.ndarray
    spacing: int


class Network(NamedTuple):
    roles: list[Role]  # without a follower's, every plane is coded as a lead
    haste: int
    corner: tuple[int, int] = (0, 0)  # the tile's first row and column
    recorders: list[Recorder] | None = None

    def guides(self, wave: Wavefront, planes: int, filtered: int) -> list[Guide]:
        """For each of a tile's planes. Followers adapt in `filtered` sets, which take turns."""
        followers = range(min(planes - 1, filtered))
        sets = [self._guide(wave, len(self.roles) - 1) for _ in followers]
        return [self._guide(wave, 0), *(sets[turn % filtered] for turn in range(planes - 1))]

    def _guide(self, wave: Wavefront, role: int) -> Guide:
        layers, final, fine = self.roles[role]
        if self.haste != NO_ADAPTING:
            final, fine = aligned(final), aligned(fine)
        examples, counters, spacing = (
            self.recorders[role] if self.recorders else (_NO_EXAMPLES, np.zeros(3, np.int64), 0)
        )
        (top, left), rows, columns = self.corner, len(layers.rows), len(layers.columns)
        places = _places(wave, top % rows, left % columns, rows, columns)
        return Guide(layers, role > 0, places, final, fine, self.haste, counters, examples, spacing)


class Summary(NamedTuple):
    roles: tuple[str, ...]
    weights: int
    aligned_size: tuple[int, int] | None  # of the pictures whose every row and column it knows


@lru_cache(4)
def _places(wave: Wavefront, top: int, left: int, rows: int, columns: int) -> np.ndarray:
    y, x = np.ogrid[top : top + wave.height, left : left + wave.width]
    places = np.zeros((wave.rows, FIELD), np.int32)
    skew(wave, (y % rows << 16 | x % columns).astype(np.int32), 0, places)
    return places


def array_name(role: str, part: str) -> str:
    return f"samples_{role}_{part}"


def has_network(model: Model | None) -> bool:
    return model is not None and HASTE in model.arrays


def roles_of(model: Model) -> tuple[str, ...]:
    return ROLES if array_name(ROLES[1], "widths") in model.arrays else ROLES[:1]


def read_network(model: Model) -> Network:
    """Only shapes need checking: sums wrap, and the mixture clamps whatever the layers give it."""
    roles = [_read_role(model, role) for role in roles_of(model)]
    return Network(roles, model.number(HASTE, NO_ADAPTING, _MOST_HASTE))


def hidden_matrices(model: Model, role: str) -> list[np.ndarray]:
    """Each is (inputs, units)."""
    widths = model.array(name := array_name(role, "widths"), np.int16, None).tolist()
    model.require(0 < len(widths) <= _MOST_LAYERS and widths[-1] == LAST_UNITS, name)
    model.require(set(widths) <= set(range(STRIP, FEATURES + 1, STRIP)), name)
    shapes = list(pairwise((FEATURES, *widths)))
    ends = np.cumsum([inputs * units for inputs, units in shapes])
    pieces = np.split(model.array(array_name(role, "hidden"), np.int16, ends[-1]), ends[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def _read_role(model: Model, role: str) -> Role:
    def part(name: str, *shape: int | None) -> np.ndarray:
        return aligned(model.array(array_name(role, name), np.int16, *shape))

    strips = [packed(matrix, STRIP) for matrix in hidden_matrices(model, role)]
    hidden = aligned(np.concatenate(strips, axis=None).reshape(-1, 2 * STRIP))
    widths = part("widths", None)
    embeddings = {name: part(name, None, widths[0]) for name in ("rows", "columns")}
    for name, embedding in embeddings.items():
        model.require(0 < len(embedding) <= LONGEST_PERIOD, array_name(role, name))
    layers = Layers(widths, hidden, part("biases", widths.sum()), *embeddings.values())
    outputs = part("outputs", LAST_UNITS, OUTPUTS)
    fine = aligned(outputs.T.astype(np.int32) << SPARE_BITS)
    return Role(layers, packed(outputs, STRIP)[0], fine)


def summarise(model: Model) -> Summary | None:
    """What the model holds for samples, if anything."""
    if not has_network(model):
        return None
    lead = model.derived(read_network).roles[0].layers
    periods = len(lead.rows), len(lead.columns)
    weights = sum(a.size for name, a in model.arrays.items() if name.startswith("samples_"))
    return Summary(roles_of(model), weights, None if periods == (USUAL_PERIOD,) * 2 else periods)
