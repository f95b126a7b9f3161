"""The map of a collection: each image's traits and thumbnail, and the picture of them all."""

import math
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from imgcomp.analysis.drawing import COLOURS, DPI, drawing, label
from imgcomp.analysis.mapping.grouping import NO_GROUP, Arrangement
from imgcomp.analysis.mapping.traits import traits_of
from imgcomp.analysis.viewing import View, layout_of, page_bytes, shrunk, some_pages
from imgcomp.api.sources import open_input
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.formats.model import Model
from imgcomp.primitives.picture import Picture
from imgcomp.threads import Reserve
from imgcomp.training.fit import pictures_of, scattered, tiles_of

_MOST_TILES = 16
_CELLS_PER_IMAGE = 2.5  # the spare ones keep the gaps between groups
_MAP_PIXELS = 2100
_SMALLEST_CELL, _LARGEST_CELL = 36, 200
_SMALLEST_NAMED_CELL = 150
_NAME_PIXELS = 28
_OTHER_GROUPS, _UNGROUPED = "#784b32", "#aaaaaa"


class SurveySettings(NamedTuple):
    model: Model | None
    thumbnail_side: int | None
    max_pixels: int


def survey_file(task: Task, settings: SurveySettings, reserve: Reserve) -> Report:
    report = Report(task.input.path, source_bytes=task.input.size)
    report.model = settings.model.id if settings.model else None
    tiles: list[Picture] = []
    with open_input(task.input, settings.max_pixels) as image, reserve(page_bytes(image)):
        for page in some_pages(image):
            if not tiles and (side := settings.thumbnail_side):
                report.details["thumbnail"] = _thumbnail(page, View(page, image), side)
            tiles += tiles_of(pictures_of(page), _MOST_TILES)
    report.set_layout(layout_of(image))
    tiles = scattered(tiles, _MOST_TILES)
    report.details["traits"] = traits_of(tiles, image.height * image.width, settings.model)
    return report


def cell_side(count: int) -> int:
    """The pixels that each of this many thumbnails gets, with its frame."""
    return min(max(_MAP_PIXELS // _grid_side(count), _SMALLEST_CELL), _LARGEST_CELL)


def _grid_side(count: int) -> int:
    return math.ceil(math.sqrt(count * _CELLS_PER_IMAGE))


def _thumbnail(page: np.ndarray, view: View, side: int) -> Image.Image:
    image = Image.fromarray(view.rgb(shrunk(page, 4 * side)))
    image.thumbnail((side, side))
    return image


def draw_map(
    file: BinaryIO,
    format: str,
    arrangement: Arrangement,
    thumbnails: Sequence[Image.Image | None],
    names: Sequence[str],
) -> None:
    """`thumbnails` and `names` are those of the landmarks."""
    from matplotlib.patches import Patch

    groups, places, landmarks = arrangement
    side, cells = cell_side(len(landmarks)), _cells(places[landmarks])
    name_pixels = _NAME_PIXELS * (side >= _SMALLEST_NAMED_CELL)
    corners = cells * (side, side + name_pixels)
    width, height = (corners.max(axis=0) + np.array([side, side + name_pixels])).tolist()
    canvas = Image.new("RGB", (width, height), "white")
    for corner, thumbnail, group in zip(corners, thumbnails, groups[landmarks], strict=True):
        if thumbnail is not None:
            framed = _framed(thumbnail, side, _colour(group))
            spare = side - np.array(framed.size)  # above it all, if a name goes below
            canvas.paste(framed, tuple(corner + spare // (2, 1 if name_pixels else 2)))

    entries = _legend(groups)
    scale = max(width / 1500, 1)  # so that the text stays legible when the whole map is in view
    columns = min(len(entries), 4)
    top, bottom = 75 * scale, (30 + 32 * math.ceil(len(entries) / columns)) * scale
    whole = np.array([max(width + 40, 1200), height + round(top) + round(bottom)])
    with drawing(file, format, *whole / DPI) as figure:
        figure.set_layout_engine("none")
        origin = np.array([(whole[0] - width) // 2, round(bottom)])
        axes = figure.add_axes((*origin / whole, *(width, height) / whole))
        axes.set_axis_off()
        axes.imshow(canvas, interpolation="none", aspect="auto")
        for (x, y), name in zip(corners, names, strict=True) if name_pixels else ():
            text = label(name, side // 10)
            axes.text(x + side / 2, y + side + 2, text, ha="center", va="top", size=6.5)
        figure.suptitle(_title(arrangement), y=1 - 20 * scale / whole[1], size=12 * scale)
        patches = [Patch(color=colour, label=text) for text, colour in entries]
        figure.legend(handles=patches, loc="lower center", ncols=columns, fontsize=9 * scale)


def _cells(places: np.ndarray) -> np.ndarray:
    """A cell of a grid for each place, as near as can be with no two in one."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    side = _grid_side(len(places))
    grid = np.indices((side, side)).reshape(2, -1).T
    wanted = (places + (1 - places.max(axis=0)) / 2) * (side - 1)
    cells = grid[linear_sum_assignment(cdist(wanted, grid, "sqeuclidean"))[1]]
    for line in cells.T:  # wide gaps say no more than narrow ones
        used, index = np.unique(line, return_inverse=True)
        line[:] = np.cumsum(np.minimum(np.diff(used, prepend=used[0]), max(side // 12, 2)))[index]
    return cells


def _framed(thumbnail: Image.Image, side: int, colour: str) -> Image.Image:
    frame, margin = max(side // 30, 3), max(side // 40, 1)
    scale = (side - 2 * (frame + margin)) / max(thumbnail.size)
    width, height = (max(round(length * scale), 1) for length in thumbnail.size)
    resampling = Image.Resampling.NEAREST if scale >= 3 else Image.Resampling.BICUBIC
    return ImageOps.expand(thumbnail.resize((width, height), resampling), frame, colour)


def _colour(group: int) -> str:
    if group == NO_GROUP:
        return _UNGROUPED
    return COLOURS[group] if group < len(COLOURS) else _OTHER_GROUPS


def _legend(groups: np.ndarray) -> list[tuple[str, str]]:
    kinds, counts = np.unique(np.minimum(groups, len(COLOURS)), return_counts=True)
    names = {NO_GROUP: "no group", len(COLOURS): "smaller groups"}
    entries = [
        (f"{names.get(kind, f'group {kind}')} ({count:,})", _colour(kind))
        for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True)
    ]
    return entries[1:] + entries[:1] if kinds[0] == NO_GROUP else entries


def _title(arrangement: Arrangement) -> str:
    count, shown = len(arrangement.groups), len(arrangement.landmarks)
    images = f"{count:,} image{'s' * (count > 1)}"
    images = images if shown == count else f"{shown:,} of {images}"
    return f"{images}, placed by t-SNE and grouped by DBSCAN"
