"""The picture of an exact model: its parts, what each gained, and its dictionary's colours."""

from typing import BinaryIO

import numpy as np

from imgcomp.analysis.drawing import INK, Axes, drawing, label, show
from imgcomp.analysis.inspection.portrait import CHART_HEIGHT, SHEET_WIDTH
from imgcomp.coders.graphics import weights as graphics
from imgcomp.coders.samples.network import weights as samples
from imgcomp.formats.model import Model
from imgcomp.model_kinds import EXACT_PARTS
from imgcomp.wording import counted

_SWATCH_ROWS, _SWATCH_COLUMNS = 4, 64


def contents_of(model: Model) -> dict[str, str]:
    """For each kind of image that the model serves, what it holds."""
    found = {}
    if model.has_part("jpeg"):
        found["jpeg"] = f"a network of {_weights(model, 'jpeg'):,} weights"
    if network := samples.summarise(model):
        found["samples"] = f"a network of {network.weights:,} weights"
        if size := network.aligned_size:
            found["samples"] += f", which knows each row and column of {size[1]}×{size[0]} pictures"
    if dictionary := graphics.summarise(model):
        found["graphics"] = f"networks for {' and '.join(dictionary.tuned)}"
        if dictionary.entries:
            pieces = counted(dictionary.entries, "piece")
            found["graphics"] += f", and {pieces} of the training pictures"
    return {EXACT_PARTS[part]: text for part, text in found.items()}


def draw_exact_model(file: BinaryIO, format: str, model: Model) -> None:
    dictionary = graphics.summarise(model)
    colours = dictionary.colours[: _SWATCH_ROWS * _SWATCH_COLUMNS] if dictionary else ()
    rows = 1 + bool(len(colours))
    with drawing(file, format, SHEET_WIDTH, CHART_HEIGHT + 1.2 * (rows - 1)) as figure:
        figure.suptitle(f"exact model {model.id}", weight="bold")
        panels = figure.subplots(rows, squeeze=False, height_ratios=[2, 1][:rows])[:, 0]
        _draw_parts(panels[0], model)
        if len(colours):
            swatches = np.zeros((_SWATCH_ROWS * _SWATCH_COLUMNS, 4), np.uint8)
            swatches[: len(colours)] = np.column_stack([colours, np.full(len(colours), 255)])
            title = "The dictionary's commonest colours"
            show(panels[1], swatches.reshape(_SWATCH_ROWS, _SWATCH_COLUMNS, 4), title)


def _draw_parts(axes: Axes, model: Model) -> None:
    """The notes, which anyone may have written, may lack the gains."""
    contents, noted = contents_of(model), model.notes.get("gains")
    gains = [noted.get(kind) if isinstance(noted, dict) else None for kind in contents]
    percents = [100 * gain if type(gain) is float and 0 < gain < 1 else 0 for gain in gains]
    bars = axes.barh(list(contents), percents, 0.3, color=INK)
    axes.bar_label(bars, [f"{percent:.1f}%" if percent else "" for percent in percents], padding=3)
    for row, text in enumerate(contents.values()):
        axes.annotate(label(text, 140), (0, row - 0.22), (4, 0), textcoords="offset points")
    axes.set(xlim=(0, 1.1 * max([*percents, 1])), ylim=(len(contents) - 0.5, -0.6))
    axes.set_xlabel("bytes saved on the images that training set aside, %")


def _weights(model: Model, part: str) -> int:
    return sum(array.size for name, array in model.arrays.items() if name.startswith(f"{part}_"))
