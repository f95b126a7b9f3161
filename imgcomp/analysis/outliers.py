"""Rank images by how unusually a model fits them."""

from typing import NamedTuple

import numpy as np

from imgcomp.analysis.viewing import layout_of, page_bytes, some_pages
from imgcomp.api.sources import open_input
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers.resources import Reserve
from imgcomp.formats.model import Model
from imgcomp.training.fit import measure_fit, pictures_of, scattered, tiles_of
from imgcomp.training.threshold import FEWEST_EXAMPLES, Norm, fit_norm

_MOST_TILES = 64


class FitSettings(NamedTuple):
    model: Model
    reference: str | None
    max_pixels: int


def measure_file(task: Task, settings: FitSettings, reserve: Reserve) -> Report:
    with open_input(task.input, settings.max_pixels) as image, reserve(page_bytes(image)):
        pages = some_pages(image)
        tiles = [tile for page in pages for tile in tiles_of(pictures_of(page), _MOST_TILES)]
        measures = measure_fit(settings.model, settings.reference, scattered(tiles, _MOST_TILES))
    report = Report(task.input.path, model=settings.model.id, source_bytes=task.input.size)
    report.set_layout(layout_of(image))
    report.details = {"measures": measures.mean(axis=0)}
    return report


def judge(reports: list[Report], norm: Norm | None, reference: str | None) -> float | None:
    """Turn each report's measures into its `score` and `outlier`, and return the threshold.

    Without a `norm` from training, the images are compared with each other. There is then no
    threshold if they are too few.
    """
    measures = np.array([report.details["measures"] for report in reports])
    can_flag = norm is not None or len(reports) >= FEWEST_EXAMPLES
    norm = norm or fit_norm(measures, reference, trusted=0.75)
    threshold = round(norm.threshold, 4) if can_flag else None
    for report, score in zip(reports, norm.scores(measures).round(4).tolist(), strict=True):
        is_outlier = threshold is not None and score > threshold
        report.details = {"score": score, "outlier": is_outlier, "threshold": threshold}
    return threshold
