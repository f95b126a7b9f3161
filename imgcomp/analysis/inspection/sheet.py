"""The picture of a model: its masks, its charts, and what it makes of an image."""

from functools import partial
from typing import BinaryIO

import numpy as np

from imgcomp.analysis.drawing import drawing, label, show
from imgcomp.analysis.inspection.charts import Panel, chart_panels
from imgcomp.analysis.inspection.example import Example
from imgcomp.analysis.inspection.portrait import SHEET_WIDTH, TITLE_HEIGHT, Band, Portrait
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.model import Model

_MASK_LEGEND = "White is positive, black negative and grey zero; each square has its own scale."


def draw_model(
    file: BinaryIO, format: str, portrait: Portrait, example: Example | None, image_name: str | None
) -> None:
    charts = chart_panels(portrait.model, portrait.part, example.bits if example else None)
    bands = portrait.bands(portrait.mosaics(), charts)
    bands[0] = bands[0]._replace(heading=_MASK_LEGEND)
    if example is not None:
        bands.append(_example_band(example, label(image_name, 30)))
    heights = [band.height for band in bands]
    with drawing(file, format, SHEET_WIDTH, sum(heights) + TITLE_HEIGHT) as figure:
        figure.suptitle(_title(portrait.model, portrait.block_size), weight="bold")
        parts = figure.subfigures(len(bands), squeeze=False, height_ratios=heights)
        for part, band in zip(parts.flat, bands, strict=True):
            if band.heading:
                part.suptitle(band.heading, size=9, style="italic")
            rows = -(-len(band.panels) // band.columns)
            for number, panel in enumerate(band.panels, 1):
                panel(part.add_subplot(rows, band.columns, number))


def _example_band(example: Example, name: str) -> Band:
    count = len(example.pictures)
    columns = count if count <= 5 else -(-count // 2)
    height, width, _ = example.pictures[0][1].shape
    row = min(SHEET_WIDTH / columns * np.clip(height / width, 0.2, 1.2), 3.6) + 0.3
    panels: list[Panel] = [
        partial(show, pixels=pixels, title=caption) for caption, pixels in example.pictures
    ]
    total = row * -(-count // columns) + TITLE_HEIGHT
    return Band(f"{name}: {example.heading}", total, columns, panels)


def _title(model: Model, size: int) -> str:
    variant, images = model.notes.get("variant"), model.notes.get("images")
    words = ["built-in"] * is_builtin(model.id)
    words += [label(variant, 12)] if isinstance(variant, str) else []
    words += [f"{label(model.method, 12)} model {model.id}, {size}×{size} blocks"]
    is_counted = type(images) is int and 0 < images < 10**12 and not is_builtin(model.id)
    return " ".join(words) + (f", from {images:,} image{'s' * (images != 1)}" if is_counted else "")
