"""Each class's predictor and basis: first guesses, and refits to the blocks that chose it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp import learn
from imgcomp.coders.mixture.encoder.class_search import LARGEST_ANALYSIS_WEIGHT, analysis_matrices
from imgcomp.coders.mixture.weights import BLOCK_INPUTS, BORDER, SAMPLES, SIDE, SUMMARY
from imgcomp.learn.covariance import principal_axes
from imgcomp.learn.nearest import assign
from imgcomp.learn.products import pad_columns, product
from imgcomp.primitives.dct import dct_basis
from imgcomp.training.mixture.recorded_blocks import Blocks

_MOST_BLOCKS = 6000  # of one class in one refit
_QUIET_ENERGY = 40  # squared steps: blocks weigh about alike until they fall below this
_UNCODED_VARIANCE = 0.35  # squared steps: about what quantising leaves
_OWN_SHARE = 0.4
_OVERSHOOT, _LARGEST_ANGLE = 1.5, 0.3
_DOWN, _ACROSS = np.divmod(np.arange(SAMPLES), SIDE)
_DCT = dct_basis(SIDE)
_STRONGEST_WEIGHT = 0.97 * LARGEST_ANALYSIS_WEIGHT  # leaves room for rounding the basis


class Classes(NamedTuple):
    predictors: np.ndarray  # (classes, BORDER, SAMPLES) float32
    bases: np.ndarray  # (classes, components, SAMPLES) float32

    def analysis(self) -> np.ndarray:
        return analysis_matrices(*self)

    def in_range(self) -> "Classes":
        """With any predictor scaled down that the encoder's fixed point could not hold.

        Least squares gives huge weights to a class whose borders are nearly flat.
        """
        largest = np.abs(self.analysis()).max(axis=(1, 2), keepdims=True)
        factors = _STRONGEST_WEIGHT / np.maximum(largest, _STRONGEST_WEIGHT)
        return Classes(self.predictors * factors, self.bases)


def plain_classes(count: int) -> Classes:
    """No prediction, and the DCT."""
    basis = _DCT[np.argsort(_DOWN + _ACROSS, kind="stable")].astype(np.float32)
    return Classes(np.zeros((count, BORDER, SAMPLES), np.float32), np.tile(basis, (count, 1, 1)))


def group_by_gradients(blocks: Blocks, count: int, seed: int, threads: int) -> np.ndarray:
    """First classes: k-means on the direction, place and strength of each block's gradients."""
    pixels = (blocks.inputs[:, BORDER:] * blocks.per_step()).reshape(-1, SIDE, SIDE)
    across, down = np.diff(pixels, axis=2), np.diff(pixels, axis=1)
    across, down = across[:, 1:] + across[:, :-1], down[:, :, 1:] + down[:, :, :-1]
    energy = across**2 + down**2
    strength = energy.sum(axis=(1, 2)) + 30
    place = (np.arange(SIDE - 1) - 3) / 6
    shares = [
        (across**2 - down**2).sum(axis=(1, 2)),
        (2 * across * down).sum(axis=(1, 2)),
        energy.sum(axis=1) @ place,
        energy.sum(axis=2) @ place,
    ]
    features = np.column_stack(
        [*(share / strength for share in shares), np.log(strength).clip(0, 8) / 7]
    )
    centres = learn.kmeans(features, count, seed=seed, threads=threads)
    return assign(pad_columns(features), pad_columns(centres), threads).labels.astype(np.int16)


def confined(classes: Classes, rows: np.ndarray, columns: np.ndarray) -> Classes:
    """Each class for blocks that are blank past its number of rows and columns."""
    shown = (rows[:, None] > _DOWN) & (columns[:, None] > _ACROSS)
    bases = classes.bases.copy()
    for class_id in np.flatnonzero(~shown.all(axis=1)):
        spread = bases[class_id] * shown[class_id] / (1 + np.arange(SAMPLES))[:, None]
        bases[class_id] = principal_axes(spread.T @ spread)
    return Classes(classes.predictors * shown[:, None], bases).in_range()


def refit(classes: Classes, blocks: Blocks, prior_blocks: float, polishes: bool = False) -> Classes:
    """Move each class towards its best fit, as if `prior_blocks` more had fitted it as it is.

    If it `polishes`, it seeks sparse coefficients, not principal ones. That only makes small turns.
    """
    fit = _sparser if polishes else _principal
    predictors, bases = classes.predictors.copy(), classes.bases.copy()
    analysis = classes.analysis()
    order = np.argsort(blocks.classes, kind="stable")
    edges = np.searchsorted(blocks.classes[order], np.arange(len(bases) + 1))
    per_step = blocks.per_step()
    for class_id in np.flatnonzero(np.diff(edges) >= 8):
        rows = order[edges[class_id] : edges[class_id + 1]]
        rows = rows[:: len(rows) // _MOST_BLOCKS + 1]
        inputs = blocks.inputs[rows] * per_step[rows]
        border, coefficients = inputs[:, :BORDER], product(inputs, analysis[class_id])
        trust = len(rows) / (len(rows) + prior_blocks)
        change, rotation = fit(border, coefficients, trust)
        predictors[class_id] += product(change.astype(np.float32, order="C"), bases[class_id])
        bases[class_id] = _orthonormal(
            product(rotation.astype(np.float32, order="C"), bases[class_id])
        )
    return Classes(predictors, bases).in_range()


def border_scatter(inputs: np.ndarray, analysis: np.ndarray) -> np.ndarray:
    """Of a class's (blocks, BLOCK_INPUTS) `inputs`, in steps, as its least squares weigh them."""
    border = inputs[:, :BORDER] * _block_weights(product(inputs, analysis))
    return _ridged(product(border.T, pad_columns(border))[:, :BORDER].astype(np.float64))


def _block_weights(coefficients: np.ndarray) -> np.ndarray:
    return (np.einsum("ij,ij->i", coefficients, coefficients)[:, None] + _QUIET_ENERGY) ** -0.5


def _principal(
    border: np.ndarray, coefficients: np.ndarray, trust: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares for what the border still predicts, and PCA of what is left."""
    both = pad_columns(np.hstack([border, coefficients]) * _block_weights(coefficients))
    scatter = product(both.T, both)[:BLOCK_INPUTS, :BLOCK_INPUTS].astype(np.float64)
    change = np.linalg.solve(_ridged(scatter[:BORDER, :BORDER]), scatter[:BORDER, BORDER:])
    left = scatter[BORDER:, BORDER:] - scatter[BORDER:, :BORDER] @ change
    settled = np.diag(left) + 1e-6 * np.arange(SAMPLES, 0, -1)
    axes = principal_axes(trust * left + (1 - trust) * np.diag(settled))
    return trust * change, axes * np.copysign(1, np.diag(axes))[:, None]  # as near as they can be


def _sparser(
    border: np.ndarray, coefficients: np.ndarray, trust: float
) -> tuple[np.ndarray, np.ndarray]:
    """A Newton step on the rough cost Σ log(variance), for the predictor and each pair of axes.

    Like the context model, it guesses a coefficient's variance from those of about its rank. A
    share of its own square stands for the heavy tails, which PCA cannot turn to account.
    """
    squares = coefficients * coefficients
    usual = np.average(squares, 0, 1 / (squares.mean(axis=1) + _QUIET_ENERGY / SAMPLES)) + 0.05
    shares = _variance_shares() * usual / usual[:, None]
    weights = product(1 / (product(squares, shares) + _UNCODED_VARIANCE), shares.T.copy())
    pulls = weights * coefficients
    slopes, costs = product(pulls.T, coefficients), product(weights.T, squares)
    kept = np.diag(costs) + np.diag(costs)[:, None]
    curvatures = np.maximum(costs + costs.T - kept, 0) + 0.02 * kept + 1e-3
    angles = _OVERSHOOT * trust * (slopes.T - slopes) / curvatures
    half, identity = angles.clip(-_LARGEST_ANGLE, _LARGEST_ANGLE) / 2, np.eye(SAMPLES)
    # Components share one scatter of the borders, each times a factor of its own.
    shared, energies = weights[:, :16].mean(axis=1, keepdims=True), np.square(border).sum(1) + 1e-3
    scatter = product((border * shared).T, pad_columns(border))[:, :BORDER].astype(np.float64)
    factors = product(energies[None], weights) / (energies * shared[:, 0]).sum()
    change = np.linalg.solve(_ridged(scatter), product(border.T, pulls) / factors)
    return trust * change, np.linalg.solve(identity - half, identity + half)


@cache
def _variance_shares() -> np.ndarray:
    """Of each component's square in each one's variance. Columns add up to 1."""
    places = np.log(np.arange(SAMPLES) + 3)
    near = np.exp(-abs(places - places[:, None]) / 0.35) - np.eye(SAMPLES)
    shares = _OWN_SHARE * np.eye(SAMPLES) + (1 - _OWN_SHARE) * near / near.sum(axis=0)
    return shares.astype(np.float32)


def _ridged(scatter: np.ndarray) -> np.ndarray:
    """Flat or repeated borders leave `scatter` singular."""
    return scatter + (1e-5 * np.trace(scatter) / BORDER + 0.05) * np.eye(BORDER)


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    """Of a basis that is nearly so already."""
    return 1.5 * basis - 0.5 * product(product(basis, np.ascontiguousarray(basis.T)), basis)


def summary_weights(bases: np.ndarray) -> np.ndarray:
    """How much of each component lies in each band of frequencies and each part of the block.

    Components of different classes are unrelated, and this lets neighbours be compared.
    """
    rank, lean = _DOWN + _ACROSS, _ACROSS - _DOWN
    middle, high = (rank >= 2) & (rank <= 4), rank >= 5
    bands = [
        rank >= 0,
        rank == 0,
        (rank == 1) | (rank == 2),
        middle & (lean > 1),
        middle & (lean < -1),
    ]
    bands += [high & (lean > 2), high & (lean < -2), high & (abs(lean) <= 2), rank >= 9]
    parts = [_DOWN >= 6, _ACROSS >= 6, _DOWN < 4, _ACROSS < 4]
    flat, tiles = bases.reshape(-1, SAMPLES), bases.reshape(-1, SIDE, SIDE)
    in_bands = product(product(flat, pad_columns(_DCT.T)) ** 2, pad_columns(np.transpose(bands)))
    in_parts = product(flat**2, pad_columns(np.transpose(parts)))
    slant = (tiles[:, 1:, 1:] * tiles[:, :-1, :-1] - tiles[:, 1:, :-1] * tiles[:, :-1, 1:]).sum(
        (1, 2)
    )
    is_late = np.tile(np.arange(SAMPLES) >= 16, len(bases))
    shares = np.column_stack(
        [in_bands[:, : len(bands)], in_parts[:, : len(parts)], slant, -slant, is_late]
    )
    return np.rint(shares.clip(0, 1) * 8).reshape(len(bases), SAMPLES, SUMMARY) * 2
