"""Take out of refitted classes what would cost the model's file more than it saves."""

import numpy as np

from imgcomp.coders.mixture.weights import BASIS_BITS, BORDER, PREDICTOR_BITS, SAMPLES
from imgcomp.training.mixture.classes import Classes, border_scatter
from imgcomp.training.mixture.recorded_blocks import Blocks

_ROW_PRICE = 2.0  # the weighted squared error that a border sample's weights must save
_PREDICTOR_GRAIN = 2 / (1 << PREDICTOR_BITS)
# An error in a component leaks its energy into the others, so the weak ones may be rough.
_COMPONENT_GRAINS = np.repeat([2, 4, 8, 12], [4, 12, 16, 32]) / (1 << BASIS_BITS)


def compacted(classes: Classes, start: Classes, blocks: Blocks) -> Classes:
    """Classes that code the `blocks` about as well, with few and round differences from `start`."""
    predictors, bases = classes.predictors.copy(), classes.bases.copy()
    analysis = classes.analysis()
    for class_id in np.flatnonzero((bases != start.bases).any(axis=(1, 2))):
        own = blocks.pick(np.flatnonzero(blocks.classes == class_id))
        scatter = border_scatter(own.inputs * own.per_step(), analysis[class_id])
        change = _with_few_rows(predictors[class_id] - start.predictors[class_id], scatter)
        predictors[class_id] = start.predictors[class_id] + _rounded(change, _PREDICTOR_GRAIN)
        bases[class_id] = _rounded_basis(bases[class_id], start.bases[class_id])
    return Classes(predictors, bases)


def _with_few_rows(weights: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Drop the input that matters least, and let the others stand in, until each repays its bytes.

    This is Hassibi and Stork's optimal brain surgeon, for inputs with this `scatter`.
    """
    weights, inverse = weights.astype(np.float64), np.linalg.inv(scatter)
    kept = np.ones(BORDER, bool)
    while kept.any():
        losses = np.square(weights[kept]).sum(axis=1) / np.diag(inverse)[kept]
        if losses.min() > _ROW_PRICE:
            break
        row = np.flatnonzero(kept)[losses.argmin()]
        shares = inverse[:, row, None] / inverse[row, row]
        weights, inverse = weights - shares * weights[row], inverse - shares * inverse[row]
        kept[row] = False
    return weights * kept[:, None]


def _rounded_basis(basis: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The later components turn, to stay orthogonal to what each became."""
    basis = basis.copy()
    for index in range(SAMPLES):
        row = start[index] + _rounded(basis[index] - start[index], _COMPONENT_GRAINS[index])
        basis[index], later = row, basis[index + 1 :]
        later -= (later * row).sum(axis=1, keepdims=True) * row
    return basis


def _rounded(values: np.ndarray, grain: float) -> np.ndarray:
    return np.rint(values / grain) * grain
