"""Sort the inputs into collections, sample them, and sum up what was measured."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from imgcomp.analysis.evaluation.curves import Point
from imgcomp.analysis.evaluation.measurement import Measurement
from imgcomp.analysis.evaluation.metrics import mean_score
from imgcomp.inputs.item import Input

_MOST_IMAGES, _MOST_BYTES, _FEWEST_IMAGES = 100, 10**8, 10


class Cell(NamedTuple):
    """One codec on some images. It has no figures unless the codec met the target on all."""

    bpp: float | None = None
    psnr: float | None = None  # the mean over the images that are not exact
    missed: int = 0
    reason: str | None = None  # of the first miss
    scores: Mapping[str, float | None] = {}  # each other metric's mean, over the same images


@dataclass
class Collection:
    """A folder or pack; or, with no name, all the files that were named one by one."""

    name: str | None
    count: int
    chosen: list[Input]
    measured: dict[str, Measurement] = field(default_factory=dict)

    @property
    def is_sampled(self) -> bool:
        return len(self.chosen) < self.count


def collect(images: Iterable[Input], size: int | None, seed: int) -> list[Collection]:
    """`size` images of each collection: 0 for all, None for as many as are quick to code."""
    groups: dict[str | None, dict[str, Input]] = defaultdict(dict)
    for item in images:
        groups[item.folder][item.path] = item
    return [
        Collection(name, len(items), _sample(list(items.values()), size, seed))
        for name, items in groups.items()
    ]


def cell_of(measurements: Sequence[Measurement], codec: int) -> Cell:
    results = [measurement.results[codec] for measurement in measurements]
    if reasons := [result.reason for result in results if result.point is None]:
        return Cell(missed=len(reasons), reason=reasons[0])
    points = [result.point for result in results if result.point]
    pixels = sum(measurement.layout.pixels for measurement in measurements)
    lossy = [point.psnr for point in points if point.psnr is not None]
    counted = [point for point in points if point.psnr is not None] or points
    scores = {name: mean_score(p.scores[name] for p in counted) for name in points[0].scores}
    return Cell(8 * sum(point.bytes for point in points) / pixels, mean_score(lossy), scores=scores)


def mean_curves(
    measurements: Sequence[Measurement], codecs: int, metric: str | None = None
) -> tuple[dict[int, list[tuple[float, float]]], int]:
    """Each codec's mean bpp and PSNR, or `metric`, at each setting; and the number of images.

    All curves are of the same images: those of one depth that every codec drawn codes with loss.
    """

    def quality(point: Point) -> float | None:
        return point.psnr if metric is None or point.psnr is None else point.scores[metric]

    def entrants(image: Measurement) -> tuple[list[int], int]:
        lossy = [
            c for c in range(codecs) if sum(bool(quality(p)) for p in image.results[c].curve) > 1
        ]
        return lossy, image.layout.dtype.itemsize

    alike = defaultdict(list)
    for image in measurements:
        drawn, depth = entrants(image)
        alike[tuple(drawn), depth].append(image)
    (most, _), images = max(alike.items(), key=lambda pair: len(pair[0][0]) * len(pair[1]))
    curves: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for codec in most:
        for points in zip(*(image.results[codec].curve for image in images), strict=True):
            if len(qualities := [q for q in map(quality, points) if q is not None]) == len(images):
                rates = (8 * p.bytes / i.layout.pixels for p, i in zip(points, images, strict=True))
                curves[codec].append((fmean(rates), fmean(qualities)))
    return dict(curves), len(images)


def _sample(items: list[Input], size: int | None, seed: int) -> list[Input]:
    count = _MOST_IMAGES if size is None else size or len(items)
    drawn = random.Random(seed).sample(range(len(items)), min(count, len(items)))
    if size is None:
        totals = accumulate(items[index].size for index in drawn)
        del drawn[max(sum(total <= _MOST_BYTES for total in totals), _FEWEST_IMAGES) :]
    return [items[index] for index in sorted(drawn)]
