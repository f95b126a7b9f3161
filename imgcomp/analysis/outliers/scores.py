"""Rank images by how unusually a model fits them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgcomp.analysis.outliers.verdict import Origin, judged
from imgcomp.analysis.running import Runner
from imgcomp.analysis.viewing import layout_of, page_bytes, some_pages
from imgcomp.api.sources import open_input
from imgcomp.batch.plan import checked, find_rivals, refuse_collisions
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Place, Task
from imgcomp.errors import OptionError
from imgcomp.formats.model import Model
from imgcomp.formats.names import refuse_unsupported_output
from imgcomp.inputs.item import STANDARD_STREAM, Input
from imgcomp.threads import Reserve
from imgcomp.training.fit import measure_fit, pictures_of, scattered, tiles_of
from imgcomp.training.threshold import FEWEST_EXAMPLES, Norm, read_norm, reference_for

_MOST_TILES = 64
_HEAT_SUFFIX = ".heat.png"


class FitSettings(NamedTuple):
    model: Model
    reference: str | None
    max_pixels: int


class Ranking(NamedTuple):
    scored: list[tuple[Task, Report]]  # the worst fit first
    failed: list[Report]
    threshold: float | None
    origin: Origin | None  # of the threshold

    @property
    def outliers(self) -> int:
        return sum(report.details["outlier"] for _, report in self.scored)


def plan_scoring(found: list[Input], folder: str | None) -> list[Task]:
    """Each task's output is its heat map in `folder`. Earlier heat maps are not scored."""
    found = [item for item in found if item.folder is None or not item.path.endswith(_HEAT_SUFFIX)]
    if folder is None:
        return [Task(item) for item in found]
    if folder in ("", STANDARD_STREAM) or Path(folder).is_file():
        raise OptionError("`heat_maps` needs a folder")
    refuse_unsupported_output(folder)
    paths = ((item, Path(folder, item.name + _HEAT_SUFFIX).as_posix()) for item in found)
    tasks = [checked(Task(*pair, output_folder=folder), Place.FOLDER) for pair in paths]
    refuse_collisions(find_rivals(tasks), lambda task: task.output)
    return tasks


def rank_images(tasks: list[Task], model: Model, max_pixels: int, runner: Runner) -> Ranking:
    norm = read_norm(model)
    settings = FitSettings(model, norm.reference if norm else reference_for(model), max_pixels)
    scored, failed = runner.gather("Scoring", measure_file, tasks, settings)
    reports = [report for _, report in scored]
    threshold, origin = _judge(reports, norm, settings.reference) if scored else (None, None)
    scored.sort(key=lambda pair: -pair[1].details["score"])
    return Ranking(scored, failed, threshold, origin)


def measure_file(task: Task, settings: FitSettings, reserve: Reserve) -> Report:
    with open_input(task.input, settings.max_pixels) as image, reserve(page_bytes(image)):
        pages = some_pages(image)
        tiles = [tile for page in pages for tile in tiles_of(pictures_of(page), _MOST_TILES)]
        measures = measure_fit(settings.model, settings.reference, scattered(tiles, _MOST_TILES))
    report = Report(task.input.path, model=settings.model.id, source_bytes=task.input.size)
    report.set_layout(layout_of(image))
    report.details = {"measures": measures.mean(axis=0)}
    return report


def _judge(
    reports: list[Report], norm: Norm | None, reference: str | None
) -> tuple[float | None, Origin]:
    """Turn each report's measures into its `score` and `outlier`, and return the threshold.

    Without a `norm` from training, there is none if the images are too few.
    """
    measures = np.array([report.details["measures"] for report in reports])
    can_flag = norm is not None or len(reports) >= FEWEST_EXAMPLES
    scores, limit, origin = judged(measures, norm, reference)
    threshold = round(limit, 4) if can_flag else None
    for report, score in zip(reports, scores.round(4).tolist(), strict=True):
        is_outlier = threshold is not None and score > threshold
        report.details = {"score": score, "outlier": is_outlier, "threshold": threshold}
    return threshold, origin
