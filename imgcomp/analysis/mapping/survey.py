"""Read a collection, group it, and draw its map."""

from pathlib import PurePath
from typing import BinaryIO, NamedTuple

import numpy as np

from imgcomp.analysis.mapping import grouping
from imgcomp.analysis.mapping.atlas import SurveySettings, cell_side, draw_map, survey_file
from imgcomp.analysis.running import Runner
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.formats.model import Model
from imgcomp.inputs.item import Input


class MapOptions(NamedTuple):
    model: Model | None
    radius: float
    seed: int
    max_pixels: int


def map_images(
    images: list[Input], options: MapOptions, file: BinaryIO, format: str, runner: Runner
) -> tuple[list[Report], list[Report]]:
    """The reports of the images that were placed, with `group`, `x` and `y`; and of the others.

    Draws nothing if no image can be read.
    """
    tasks = [Task(item) for item in images]
    # Of a large collection only the landmarks are drawn, and they are read again for it.
    side = cell_side(max(len(tasks), 1)) if len(tasks) <= grouping.MOST_LANDMARKS else None
    settings = SurveySettings(options.model, side, options.max_pixels)
    read, failed = runner.gather("Reading", survey_file, tasks, settings)
    if not read:
        return [], failed
    traits = np.array([report.details["traits"] for _, report in read])
    arrangement = grouping.arrange(traits, options.radius, options.seed, runner.threads)

    tasks = [read[index][0] for index in arrangement.landmarks]
    shown: list = [read[index][1] for index in arrangement.landmarks] if side else []
    if not side:
        settings = SurveySettings(None, cell_side(len(tasks)), options.max_pixels)
        runner.run("Drawing", survey_file, tasks, settings, shown.append)
    thumbnails = [report.details.get("thumbnail") for report in shown]
    names = [PurePath(task.input.path).name for task in tasks]
    draw_map(file, format, arrangement, thumbnails, names)

    groups, places = arrangement.groups.tolist(), arrangement.places.astype(float).round(4).tolist()
    for (_, report), group, (x, y) in zip(read, groups, places, strict=True):
        report.details = {"group": group, "x": x, "y": y}
    return [report for _, report in read], failed
