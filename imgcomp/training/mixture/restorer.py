"""Train the restoration network of `coders.mixture.restoration`, in floats, on decoded planes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.restoration import gather_window
from imgcomp.coders.mixture.stripe import Stripe, plane_of
from imgcomp.coders.mixture.weights import SAMPLES, SIDE, WINDOW_CONTEXT
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import convert, load, scratch, splat, store
from imgcomp.learn.products import product
from imgcomp.primitives.logarithms import LOG_BITS
from imgcomp.primitives.steps import STEP_FRACTION_BITS
from imgcomp.training.mixture.classes import plain_classes
from imgcomp.training.mixture.gradients import (
    LOG_GAIN,
    Parameters,
    dense_backward,
    log_size,
    log_size_slope,
)

_PATCH_BLOCKS = 6  # the side of the patches that a batch is made of
_PATCHES = 12
_DENSE = "analysis", "mixing", "gates", "synthesis"
_MATRICES = *_DENSE, "gate_biases"


class Example(NamedTuple):
    stripe: Stripe  # before restoration, with its margins filled
    number: int  # of the plane
    errors: np.ndarray  # the source less the decoded plane, without margins


class Batch(NamedTuple):
    """Patches of whole blocks, and every window that overlaps them. Values are in steps."""

    windows: np.ndarray  # (phases, patches, side + 1, side + 1, SAMPLES)
    contexts: np.ndarray  # (phases, patches, side + 1, side + 1, WINDOW_CONTEXT)
    errors: np.ndarray  # (patches, 8 × (side + 2), 8 × (side + 2)), with a block's margin
    counted: np.ndarray  # like `errors`: 1 inside the patch


def first_restorer(
    phases: np.ndarray, units: int, hidden: int, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """It starts by shrinking the window's cosines a little, the faint ones most."""
    count = len(phases)
    cosines = np.resize(plain_classes(1).bases[0, 1:], (units, SAMPLES))
    analysis = cosines.T + random.normal(0, 0.03, (count, SAMPLES, units))
    return {
        "phases": phases,
        "analysis": analysis,
        "mixing": random.normal(0, 0.1, (count, WINDOW_CONTEXT + units, hidden)),
        "gates": random.normal(0, 0.03, (count, hidden, units)),
        "gate_biases": np.full((count, units), 0.3),
        "synthesis": -0.02 * analysis.swapaxes(1, 2),
    }


class RestorerNetwork:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._phases = arrays["phases"].astype(np.int64)
        self._parameters = Parameters({name: arrays[name] for name in _MATRICES}, _DENSE)

    def arrays(self) -> dict[str, np.ndarray]:
        return self._parameters.weights | {"phases": self._phases}

    def fit(
        self, examples: Sequence[Example], passes: float, rate: float, random: np.random.Generator
    ) -> float:
        """Returns the share of the squared error that it removed on the way."""
        if not examples:
            return 0.0
        blocks = np.array([example.errors.size // SAMPLES for example in examples])
        side = min(_PATCH_BLOCKS, max(max(example.errors.shape) for example in examples) // SIDE)
        patches = _PATCHES * _PATCH_BLOCKS**2 // side**2
        steps = int(passes * blocks.sum() / (patches * side**2)) + 1
        before = after = 1e-9
        for chosen in random.choice(len(examples), (steps, patches), p=blocks / blocks.sum()):
            batch = self._gather([examples[index] for index in chosen], side, random)
            before += float(np.square(batch.errors).sum())
            after += self.find_gradients(batch)
            self._parameters.step(rate, 1e-3)
        return 1 - after / before

    def find_gradients(self, batch: Batch) -> float:
        """Of half the squared error that is left. Returns that squared error."""
        weights, gradients = self._parameters.weights, self._parameters.gradients
        left, passes = -batch.errors, []
        for phase, (up, across) in enumerate(self._phases.tolist()):
            windows = batch.windows[phase].reshape(-1, SAMPLES)
            found = product(windows, weights["analysis"][phase])
            inputs = np.hstack([batch.contexts[phase].reshape(-1, WINDOW_CONTEXT), log_size(found)])
            hidden = np.maximum(product(inputs, weights["mixing"][phase]), 0)
            open_by = product(hidden, weights["gates"][phase]) + weights["gate_biases"][phase]
            gates = open_by.clip(0, 1)
            covered = _windows_of(left, up, across)
            covered += product(found * gates, weights["synthesis"][phase]).reshape(covered.shape)
            passes.append((windows, found, inputs, hidden, open_by, gates))
        left *= batch.counted
        for phase, (up, across) in enumerate(self._phases.tolist()):
            windows, found, inputs, hidden, open_by, gates = passes[phase]
            own = {name: (weights[name][phase], gradients[name][phase]) for name in _MATRICES}
            errors = _windows_of(left, up, across).reshape(-1, SAMPLES)
            gated_errors = dense_backward(found * gates, errors, *own["synthesis"])
            errors = gated_errors * found
            errors *= errors * (open_by - gates) >= 0  # a gate at its stop can still come back
            own["gate_biases"][1][:] = errors.sum(axis=0)
            errors = dense_backward(hidden, errors, *own["gates"]) * (hidden > 0)
            own["mixing"][1][:] = product(inputs.T, errors)
            errors = product(errors, np.ascontiguousarray(own["mixing"][0][WINDOW_CONTEXT:].T))
            errors = errors * log_size_slope(found) + gated_errors * gates
            own["analysis"][1][:] = product(windows.T, errors)
        return float(np.square(left).sum())

    def _gather(self, examples: list[Example], side: int, random: np.random.Generator) -> Batch:
        grid = len(self._phases), len(examples), side + 1, side + 1
        area = len(examples), SIDE * (side + 2), SIDE * (side + 2)
        shapes = (*grid, SAMPLES), (*grid, WINDOW_CONTEXT), area, area
        batch = Batch(*(np.zeros(shape, np.float32) for shape in shapes))
        corners = random.random((len(examples), 2))
        for patch, example in enumerate(examples):
            _gather_patch(*example, self._phases, corners[patch], batch, patch)
        return batch


def _windows_of(patches: np.ndarray, up: int, across: int) -> np.ndarray:
    """A view of the patches as (patches, rows, columns, 8, 8) windows."""
    count = patches.shape[1] // SIDE - 1
    covered = patches[:, SIDE - up :, SIDE - across :][:, : count * SIDE, : count * SIDE]
    return covered.reshape(len(patches), count, SIDE, count, SIDE).swapaxes(2, 3)


@kernel
def _gather_patch(
    stripe: Stripe,
    number: int,
    errors: np.ndarray,
    phases: np.ndarray,
    corner: np.ndarray,
    batch: Batch,
    patch: int,
) -> None:
    """Fill patch number `patch` of the batch from an `Example`, which is the first three arguments.

    `corner` is two numbers from 0 to 1, which place the patch within the plane.
    """
    plane = plane_of(stripe, number)
    window, inputs = scratch(SAMPLES, np.int16), scratch(WINDOW_CONTEXT, np.int16)
    side = batch.windows.shape[2] - 1
    rows, columns = min(side, plane.rows), min(side, plane.columns)
    top = int(corner[0] * (plane.rows - rows + 1))
    first = int(corner[1] * (plane.columns - columns + 1))
    per_step = np.float32((1 << STEP_FRACTION_BITS) / plane.steps[top * plane.columns + first])
    for phase in range(len(phases)):
        up, left = phases[phase, 0], phases[phase, 1]
        for row in range(rows + (up > 0)):
            for column in range(columns + (left > 0)):
                gather_window(plane, top + row, first + column, up, left, window, inputs)
                place = phase, patch, row, column
                store(
                    batch.windows, place, convert(load(window, 0, SAMPLES), np.float32) * per_step
                )
                contexts = convert(load(inputs, 0, WINDOW_CONTEXT), np.float32)
                store(batch.contexts, place, contexts * (LOG_GAIN / (1 << LOG_BITS)))
    for y in range(rows * SIDE):
        for x in range(0, columns * SIDE, SIDE):
            line = convert(load(errors, (top * SIDE + y, first * SIDE + x), SIDE), np.float32)
            store(batch.errors, (patch, SIDE + y, SIDE + x), line * per_step)
            store(batch.counted, (patch, SIDE + y, SIDE + x), splat(np.float32(1), SIDE))
