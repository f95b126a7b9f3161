"""The picture of a model: its masks, its charts, and what it makes of an image."""

from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from imgcomp.analysis.charts import Panel, chart_panels
from imgcomp.analysis.drawing import drawing, label, show
from imgcomp.analysis.example import Example
from imgcomp.analysis.masks import mask_panels
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.model import Model

_WIDTH = 11.0  # inches
_CHART_HEIGHT = 2.8
_TITLE_HEIGHT = 0.4
_CROWDED_SAMPLES = 200**2  # a codebook with more gets a band to itself
_MASK_LEGEND = "White is positive, black negative and grey zero; each square has its own scale."


class Band(NamedTuple):
    heading: str
    height: float
    columns: int
    panels: list[Panel]


def draw_model(
    file: BinaryIO, format: str, model: Model, example: Example | None, image_name: str | None
) -> None:
    bands = _model_bands(model, chart_panels(model, example.bits if example else None))
    if example is not None:
        bands.append(_example_band(example, label(image_name, 30)))
    heights = [band.height for band in bands]
    with drawing(file, format, _WIDTH, sum(heights) + _TITLE_HEIGHT) as figure:
        figure.suptitle(_title(model), weight="bold")
        parts = figure.subfigures(len(bands), squeeze=False, height_ratios=heights)
        for part, band in zip(parts.flat, bands, strict=True):
            if band.heading:
                part.suptitle(band.heading, size=9, style="italic")
            rows = -(-len(band.panels) // band.columns)
            for number, panel in enumerate(band.panels, 1):
                panel(part.add_subplot(rows, band.columns, number))


def _model_bands(model: Model, charts: list[Panel]) -> list[Band]:
    masks, bands = mask_panels(model), []
    if model.kind == "basis":  # its one mosaic shares a band with the charts
        panels = masks + charts
        height, columns = (2 * _CHART_HEIGHT, 2) if len(panels) == 4 else (3.6, len(panels))
        return [Band(_MASK_LEGEND, height + _TITLE_HEIGHT, columns, panels)]
    if model.kind == "codebook" and model.arrays["codewords"][0].size > _CROWDED_SAMPLES:
        bands.append(Band("", _WIDTH - 2, 1, [masks.pop(0)]))
    if masks:
        widest = 3.3 if model.kind == "network" or model.method == "som" else 5.1
        side = min(_WIDTH / len(masks) - 0.1, widest)
        bands.append(Band("", side + 2 * _TITLE_HEIGHT, len(masks), masks))
    if charts:
        bands.append(Band("", _CHART_HEIGHT, len(charts), charts))
    return [bands[0]._replace(heading=_MASK_LEGEND), *bands[1:]]


def _example_band(example: Example, name: str) -> Band:
    count = len(example.pictures)
    columns = count if count <= 5 else -(-count // 2)
    height, width, _ = example.pictures[0][1].shape
    row = min(_WIDTH / columns * np.clip(height / width, 0.2, 1.2), 3.6) + 0.3
    panels: list[Panel] = [
        partial(show, pixels=pixels, title=caption) for caption, pixels in example.pictures
    ]
    total = row * -(-count // columns) + _TITLE_HEIGHT
    return Band(f"{name}: {example.heading}", total, columns, panels)


def _title(model: Model) -> str:
    size = SIDE if model.kind == "mixture" else int(model.arrays["block_size"])
    variant, images = model.notes.get("variant"), model.notes.get("images")
    words = ["built-in"] * is_builtin(model.id)
    words += [label(variant, 12)] if isinstance(variant, str) else []
    words += [f"{label(model.method, 12)} model {model.id}, {size}×{size} blocks"]
    is_counted = type(images) is int and 0 < images < 10**12 and not is_builtin(model.id)
    return " ".join(words) + (f", from {images:,} image{'s' * (images != 1)}" if is_counted else "")
