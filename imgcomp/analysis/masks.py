"""Panels that show a model's weights as small pictures."""

import math

import numpy as np

from imgcomp.analysis.charts import Panel, noted_numbers
from imgcomp.analysis.drawing import Axes, show
from imgcomp.coders.block.codebook import codeword_scale_bits
from imgcomp.formats.model import Model
from imgcomp.training.block.codebook import lattice_shape
from imgcomp.training.block.network import read_network, sample_blocks
from imgcomp.training.block.notes import PLANE_UNITS_PER_LEVEL

_MOST_MASKS = 64
_MOST_CODEWORDS = 1024, 256  # of the first stage and the second
_MOSAIC_PIXELS = 1400
_CLASSES_IN_FULL, _COMPONENTS_IN_FULL = 12, 12
_LONGEST_LATTICE = 4  # columns to a row; a longer one is folded


def mask_panels(model: Model) -> list[Panel]:
    if model.kind == "mixture":
        return _classes(model)
    if model.kind == "basis":
        return [_first_masks("Basis masks", model.arrays["basis"])]
    if model.kind == "network":
        return _filters(model)
    unit = 2 ** codeword_scale_bits(int(model.arrays["block_size"])) / PLANE_UNITS_PER_LEVEL
    stages = model.arrays["codewords"][:2].astype(np.float32) * unit
    hits = noted_numbers(model.notes, "hits", length=stages.shape[1])
    return _lattice(stages[0], hits) if model.method == "som" else _codebook(stages, hits)


def mosaic_of(masks: np.ndarray, columns: int) -> np.ndarray:
    """Rows of samples as squares between white lines, each from black to white about grey."""
    count, size = len(masks), math.isqrt(masks.shape[1])
    rows = -(-count // columns)
    zoom = max(_MOSAIC_PIXELS // (max(rows, columns) * size), 1)
    gap = max(size * zoom // 16, 1)
    line = gap // 5  # an outline, or a white mask would vanish
    squares = masks.reshape(count, size, size).astype(np.float32)
    levels = 127.5 + 127.5 * squares / (abs(squares).max(axis=(1, 2), keepdims=True) + 1e-9)
    large = np.rint(levels).astype(np.uint8).repeat(zoom, axis=1).repeat(zoom, axis=2)
    large = np.pad(large, ((0, 0), (line, line), (line, line)), constant_values=64)
    margin = gap // 2, gap - gap // 2
    cells = np.pad(large, ((0, rows * columns - count), margin, margin), constant_values=255)
    side = cells.shape[1]
    return cells.reshape(rows, columns, side, side).swapaxes(1, 2).reshape(rows * side, -1)


def _masks(title: str, masks: np.ndarray, columns: int | None = None) -> Panel:
    columns = columns or (4 if len(masks) == 8 else math.ceil(math.sqrt(len(masks))))
    rows, mosaic = -(-len(masks) // columns), mosaic_of(masks, columns)
    extent = 0.5, columns + 0.5, rows + 0.5, 0.5
    return lambda axes: show(axes, mosaic, title, cmap="gray", vmin=0, vmax=255, extent=extent)


def _first_masks(name: str, masks: np.ndarray, most: int = _MOST_MASKS) -> Panel:
    count = f"{most:,} of {len(masks):,}" if len(masks) > most else f"{len(masks):,}"
    return _masks(f"{name} ({count})", masks[:most])


def _filters(model: Model) -> list[Panel]:
    encoder, decoder, prior = read_network(model)
    panels = [_first_masks("Encoder: linear filters", encoder.linear.T)]
    if encoder.inner.any():
        strengths = np.linalg.norm(encoder.outer, axis=1)
        strongest = encoder.inner.T[np.argsort(-strengths, kind="stable")]
        panels.append(_first_masks("Encoder: hidden filters", strongest))
    responses = decoder.apply(np.eye(len(decoder.linear)))
    panels.append(_first_masks("Decoder: each latent alone", responses))
    if prior is not None:
        blocks = sample_blocks(model, _MOST_MASKS, seed=0).reshape(_MOST_MASKS, -1)
        panels.append(_masks("Blocks sampled from the prior", blocks))
    return panels


def _codebook(stages: np.ndarray, hits: np.ndarray | None) -> list[Panel]:
    first = stages[0] if hits is None else stages[0][np.argsort(-hits, kind="stable")]
    name = "Stage 1 codewords" + ("" if hits is None else ", most used first")
    shown = zip((name, "Stage 2 codewords"), (first, *stages[1:]), _MOST_CODEWORDS, strict=False)
    return [_first_masks(*stage) for stage in shown]


def _lattice(words: np.ndarray, hits: np.ndarray | None) -> list[Panel]:
    rows, columns = lattice_shape(len(words))
    distances = neighbour_distances(words.reshape(rows, columns, -1))
    title = f"Lattice of stage 1 ({rows} × {columns})"
    if columns > _LONGEST_LATTICE * rows and columns > 8:
        title, columns = f"{title[:-1]}, folded)", math.ceil(math.sqrt(len(words)))

    def chart(values: np.ndarray, name: str, unit: str, colours: str) -> Panel:
        grid = np.append(values, np.full(-len(words) % columns, np.nan)).reshape(-1, columns)

        def draw(axes: Axes) -> None:
            shown = show(axes, grid, name, cmap=colours, vmin=0, vmax=max(values.max(), 1))
            bar = axes.inset_axes((1.03, 0, 0.04, 1))
            axes.figure.colorbar(shown, cax=bar, label=unit)

        return draw

    panels = [_masks(title, words, columns)]
    panels.append(chart(distances, "Distance map", "RMS distance to neighbours", "magma"))
    return panels if hits is None else [*panels, chart(hits, "Hit counts", "blocks", "viridis")]


def neighbour_distances(lattice: np.ndarray) -> np.ndarray:
    """The U-matrix: for each unit, the mean distance to those above, below and beside it."""
    padded = np.pad(lattice, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    others = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    distances = [np.sqrt(np.square(other - lattice).mean(axis=2)) for other in others]
    return np.nanmean(distances, axis=0).ravel()


def _classes(model: Model) -> list[Panel]:
    bases = model.arrays["lead_bases"]
    chosen = np.unique(np.linspace(0, len(bases) - 1, _CLASSES_IN_FULL).round().astype(int))
    masks = bases[chosen, :_COMPONENTS_IN_FULL].reshape(-1, bases.shape[2])
    in_full = _masks("Some classes' leading components", masks, _COMPONENTS_IN_FULL)

    def draw(axes: Axes) -> None:
        in_full(axes)
        axes.set_axis_on()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set_xticks(range(1, _COMPONENTS_IN_FULL + 1))
        axes.set_yticks(range(1, len(chosen) + 1), map(str, chosen + 1))
        axes.set(xlabel="component", ylabel="class")

    return [_masks(f"The first component of each class ({len(bases)})", bases[:, 0]), draw]
