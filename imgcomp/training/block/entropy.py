"""Fit the contexts, tables and mean predictor: encode at random steps, refit, and repeat."""

from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.coder import BlockCoder
from imgcomp.coders.block.contexts import (
    COUNT,
    FAMILIES,
    FEATURES,
    HINTS,
    LAST_LEVEL,
    MEAN,
    MEAN_TAPS,
    TRACE_COLUMNS,
    WEIGHT_BITS,
    Grid,
    Trace,
    expected_magnitudes,
)
from imgcomp.coders.block.means import TAP_BITS
from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress
from imgcomp.primitives.blocks import block_grid
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import STEP_FRACTION_BITS, step_size
from imgcomp.primitives.tokens import TOKEN_OF, TOKENS, heavy_tailed, table_from_counts
from imgcomp.threads import map_threads
from imgcomp.training.block.run import TrainingRun

_ROUNDS = 4
_SAMPLES_PER_ROUND = 12 << 20
_MOST_TILES_PER_ROUND = 2000
_REPEATS = 6  # of a small sample in one round, each at another step
_ROWS_PER_FIT = 12_000
_PRIOR_COUNT = 40
_LARGEST_WEIGHT = (1 << 17) - 1  # keeps the coder's sums within an int32


class Observations(NamedTuple):
    """What encoding showed, for luma and for chroma."""

    traces: list[np.ndarray]
    mean_rows: list[np.ndarray]


def fit_entropy_model(
    run: TrainingRun, kind: str, learned: dict[str, np.ndarray], progress: Progress
) -> dict[str, np.ndarray]:
    components = len(learned["basis"]) if kind == "basis" else int(learned.get("latents", 0))
    prior = _prior_tables()
    arrays = _first_guess(components) | {"odds": table_from_counts(prior)}
    for done in range(_ROUNDS):
        coder = BlockCoder(Model(run.options.method, kind, learned | arrays))
        is_last = done == _ROUNDS - 1
        encoded = map_threads(partial(_observe, coder), _draw_steps(run, is_last), run.threads)
        traces, mean_rows = (
            [np.concatenate(parts) for parts in zip(*field, strict=True)]
            for field in zip(*encoded, strict=True)
        )
        counts = sum(_token_counts(trace, prior.size) for trace in traces)
        arrays["odds"] = table_from_counts(np.reshape(counts, prior.shape) + _PRIOR_COUNT * prior)
        if not is_last:  # the last tables must belong to the final weights
            _refit(arrays, Observations(traces, mean_rows))
        progress((done + 1) / _ROUNDS)
    return arrays


def _prior_tables() -> np.ndarray:
    tables = np.tile(heavy_tailed(expected_magnitudes()), (FAMILIES, 1, 1))
    tables[LAST_LEVEL, :, 0] = 1e-12
    return tables / tables.sum(axis=-1, keepdims=True)


def _first_guess(components: int) -> dict[str, np.ndarray]:
    weights = np.empty((2, 2 + components, FEATURES))
    weights[:, COUNT] = 0.01, 0.002, 0.3, 0.3, 0.1, 0.05, 0.01, 0.02, 0.01, 0
    weights[:, MEAN] = 0.01, 0.002, 0.1, 0.05, 0.03, 0.01, 0.02, 0.005, 0.02, 0
    weights[:, 2:] = 0.005, 0.001, 0.003, 0.001, 0.001, 0.1, 0.05, 0.02, 0.02, 0.004
    taps = np.array([[3, 3, -2, 0]] * 2) << (TAP_BITS - 2)
    return {
        "context_weights": np.rint(weights * (1 << WEIGHT_BITS)).astype(np.int32),
        "mean_taps": taps.astype(np.int16),
        "mean_hints": np.zeros((2, 3, HINTS), np.int16),
    }


def _draw_steps(run: TrainingRun, is_last: bool) -> list[tuple[Picture, int]]:
    """Pictures at random, and a step code for each."""
    order = np.tile(run.random.permutation(len(run.pictures)), _REPEATS)[:_MOST_TILES_PER_ROUND]
    samples = np.cumsum([run.pictures[index].pixels.size for index in order])
    order = order[samples <= _SAMPLES_PER_ROUND * (2 if is_last else 1)]
    qualities = run.random.permutation(np.linspace(5, 100, len(order)))
    pictures = [run.pictures[index] for index in order]
    return [
        (picture, picture.code_for(quality, BlockCoder.step_at_quality_50))
        for picture, quality in zip(pictures, qualities, strict=True)
    ]


def _observe(coder: BlockCoder, task: tuple[Picture, int]) -> Observations:
    size = coder.decoder.size
    planes = task[0].planes(slice(None), size)
    step = step_size(max(task[1], coder.finest_code))
    room = np.prod(block_grid(planes, size)) * (coder.decoder.details.components + 2)
    luma, chroma = (
        Trace(np.zeros((room * count, TRACE_COLUMNS), np.int16), np.zeros(1, np.int64))
        for count in (1, len(planes) - 1)
    )
    grids = coder.on_cpu.encode_planes(planes, step, (luma, chroma))[1]
    mean_step = step / (size << STEP_FRACTION_BITS)
    rows = [
        _mean_rows(grid, coder.on_cpu.cut(plane, step)[1], mean_step)
        for grid, plane in zip(grids, planes, strict=True)
    ]
    return Observations(
        [trace.rows[: trace.length[0]].copy() for trace in (luma, chroma)],
        [rows[0], np.concatenate([rows[0][:0], *rows[1:]])],
    )


def _mean_rows(grid: Grid, true_means: np.ndarray, mean_step: float) -> np.ndarray:
    """A regression in steps: the true mean, three neighbours' means (less the top's), the hints."""
    inner = np.arange(len(true_means)).reshape(-1, grid.columns)[1:, 1:-1].ravel()[::3]
    top = inner - grid.columns
    means = [true_means[inner], *(grid.means[place] for place in (inner - 1, top - 1, top + 1))]
    relative = (np.stack(means, axis=1) - grid.means[top, None]) / mean_step
    hints = [grid.levels[place, :HINTS] for place in (inner, top, inner - 1)]
    return np.hstack([relative, *hints], dtype=np.float32)


def _token_counts(trace: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(
        trace[:, 1].astype(np.int32) * TOKENS + TOKEN_OF[trace[:, 2]], minlength=size
    )


def _refit(arrays: dict[str, np.ndarray], observations: Observations) -> None:
    """A model that has seen no colour codes chroma as it codes luma."""
    for kind, (trace, mean_rows) in enumerate(zip(*observations, strict=True)):
        if len(trace) == 0:
            for name in ("context_weights", "mean_taps", "mean_hints"):
                arrays[name][kind] = arrays[name][0]
            continue
        weights = arrays["context_weights"][kind]
        order = np.argsort(trace[:, 0], kind="stable")
        edges = np.searchsorted(trace[order, 0], np.arange(len(weights) + 1))
        for slots in _bands(edges):
            rows = order[edges[slots.start] : edges[slots.stop]]
            sample = trace[rows[:: len(rows) // _ROWS_PER_FIT + 1]]
            weights[slots] = _fit_expectation(sample, weights[slots.start])
        arrays["mean_taps"][kind], arrays["mean_hints"][kind] = _fit_mean_predictor(mean_rows)


def _bands(edges: np.ndarray) -> list[slice]:
    """Runs of slots that share weights, so that each has enough rows and large blocks few runs."""
    bands, start = [slice(COUNT, COUNT + 1), slice(MEAN, MEAN + 1)], 2
    while start < len(edges) - 1:
        end = max(int(np.searchsorted(edges, edges[start] + 4000)), start + 1 + start // 32)
        end = end if end < len(edges) and edges[-1] - edges[end] > 2000 else len(edges) - 1
        bands.append(slice(start, end))
        start = end
    return bands


def _fit_expectation(trace: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Non-negative weights of greatest likelihood for geometric magnitudes, by multiplication."""
    magnitudes = trace[:, 2].astype(np.float32)
    features = np.ascontiguousarray(trace[:, 3:].T, np.float32)
    weights = (np.maximum(start, 1) / (1 << WEIGHT_BITS)).astype(np.float32)
    for _ in range(40):
        expected = np.einsum("i,ij->j", weights, features) + 1e-3
        spread = 1 / (1 + expected)
        wanted = np.einsum("ij,j->i", features, magnitudes * spread / expected)
        weights *= ((wanted + 20) / (np.einsum("ij,j->i", features, spread) + 20)) ** 1.5
    return np.rint(weights * (1 << WEIGHT_BITS)).clip(0, _LARGEST_WEIGHT)


def _fit_mean_predictor(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares, reweighted so that edges, which cannot be predicted, count little."""
    rows = rows[:: len(rows) // (2 * _ROWS_PER_FIT) + 1].astype(np.float64)
    target, features = rows[:, 0], rows[:, 1:]
    prior = np.zeros(features.shape[1])
    prior[:2] = 0.75, -0.5
    solution = prior
    for _ in range(4):
        weighted = features.T / (1 + (target - features @ solution) ** 2)
        scatter = weighted @ features + 20 * np.eye(len(prior))
        solution = np.linalg.solve(scatter, weighted @ target + 20 * prior)
    whole = np.rint(solution.clip(-8, 8) * (1 << TAP_BITS))
    others, hints = np.split(whole, [MEAN_TAPS - 1])
    return np.array([(1 << TAP_BITS) - others.sum(), *others]), hints.reshape(3, -1)
