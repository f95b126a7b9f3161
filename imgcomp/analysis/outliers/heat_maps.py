"""Draw where in an image a model's errors lie."""

from typing import Any, NamedTuple

import numpy as np

from imgcomp.analysis.drawing import drawing, label, show
from imgcomp.analysis.running import Runner
from imgcomp.analysis.viewing import View, page_bytes, shrunk, some_pages
from imgcomp.api.sources import open_input
from imgcomp.batch.outputs.writer import Writer, remove_leftovers
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.formats.model import Model
from imgcomp.threads import Reserve
from imgcomp.training.fit import QUALITIES, pictures_of, round_trips

_SIDE = 1024
_CELLS = 128  # along the longer side: single errors are too noisy to read
# In 8-bit levels, by sample size: deep images get finer steps. Fixed, so that maps can be compared.
_HOTTEST = {1: 24, 2: 10}
_PANEL_INCHES = 3.6


class HeatSettings(NamedTuple):
    model: Model
    writer: Writer
    max_pixels: int


def draw_heat_maps(
    scored: list[tuple[Task, Report]], settings: HeatSettings, runner: Runner
) -> None:
    """Each report gets its map's path, or the reason why there is none."""
    tasks, drawn = [task for task, _ in scored], list[Any]()
    publish = settings.writer.publish
    runner.run("Drawing", draw_heat_map, tasks, settings, drawn.append, publish=publish)
    if runner.scheduler is not None:  # a worker may have died
        remove_leftovers(tasks, ())
    for (_, report), outcome in zip(scored, drawn, strict=True):
        report.output, report.status, report.reason = outcome.output, outcome.status, outcome.reason


def draw_heat_map(task: Task, settings: HeatSettings, reserve: Reserve) -> Report:
    """The first page beside its errors at the coarser of the qualities that the score uses."""
    settings.writer.check(task.output)
    with open_input(task.input, settings.max_pixels) as image, reserve(4 * page_bytes(image)):
        page = next(some_pages(image))
        squares = 0
        for picture in pictures_of(page):
            ((_, errors),) = round_trips(settings.model, picture, QUALITIES[:1], effort=1)
            squares += shrunk(np.square(errors, out=errors), _CELLS).sum(axis=2)
        view = View(page, image)
        pixels = view.rgb(shrunk(page, _SIDE))
    heat = view.turned(np.sqrt(squares / page.shape[2]))
    hottest = _HOTTEST[page.itemsize]
    aspect = float(np.clip(len(pixels) / pixels.shape[1], 0.5, 1.25))
    size = 2 * _PANEL_INCHES + 1, _PANEL_INCHES * aspect + 0.6
    report = Report(task.input.path, output=task.output)
    with settings.writer.stage(report, None) as file, drawing(file, "png", *size) as figure:
        figure.suptitle(label(task.input.name, 60))
        left, right = figure.subplots(1, 2)
        shown = show(left, pixels, "Original" if image.page_count == 1 else "First page")
        title = f"Error of {label(settings.model.method, 12)} at -q {QUALITIES[0]}"
        colours = show(
            right, heat, title, cmap="inferno", vmin=0, vmax=hottest, extent=shown.get_extent()
        )
        figure.colorbar(colours, label="RMS error, 8-bit levels", extend="max", shrink=0.9)
    return report
