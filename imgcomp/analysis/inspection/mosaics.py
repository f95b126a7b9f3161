"""Panels that show a model's weights as small pictures."""

import math

import numpy as np

from imgcomp.analysis.drawing import show
from imgcomp.analysis.inspection.charts import Panel

MOST_MASKS = 64
_MOSAIC_PIXELS = 1400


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


def masks_panel(title: str, masks: np.ndarray, columns: int | None = None) -> Panel:
    columns = columns or (4 if len(masks) == 8 else math.ceil(math.sqrt(len(masks))))
    rows, mosaic = -(-len(masks) // columns), mosaic_of(masks, columns)
    extent = 0.5, columns + 0.5, rows + 0.5, 0.5
    return lambda axes: show(axes, mosaic, title, cmap="gray", vmin=0, vmax=255, extent=extent)


def first_masks_panel(name: str, masks: np.ndarray, most: int = MOST_MASKS) -> Panel:
    count = f"{most:,} of {len(masks):,}" if len(masks) > most else f"{len(masks):,}"
    return masks_panel(f"{name} ({count})", masks[:most])
