"""The job of `eval`: every model and peer on one image."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgcomp.analysis.evaluation.contenders import (
    Contender,
    ModelContender,
    Outcome,
    PeerContender,
    Subject,
)
from imgcomp.analysis.evaluation.crops import Detail
from imgcomp.analysis.evaluation.curves import Comparison, Point, Window, compare_curves
from imgcomp.analysis.evaluation.metrics import METRICS, by_metric, scored
from imgcomp.analysis.evaluation.peers import PEERS
from imgcomp.analysis.evaluation.repacking import Repacker, own_repacker, peer_repacker
from imgcomp.analysis.viewing import layout_of
from imgcomp.api.sources import open_input, unpacked
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.errors import ImageError, TargetError
from imgcomp.formats.builtin import builtin_model, mixture_id
from imgcomp.formats.layout import PICTURE_TYPES, Layout
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_MAX_PIXELS, EncodeOptions
from imgcomp.threads import Reserve

USUAL_WINDOW = (30.0, 42.0)  # for 8 bits; the useful range of deeper data is not known
_STACK_SAMPLES = 1 << 26  # of a larger stack, evenly spaced pages are coded
_WARM_UP_SIDE = 32


@dataclass(frozen=True)
class EvalSettings:
    models: tuple[Model, ...]
    peers: tuple[str, ...]
    options: EncodeOptions
    with_curves: bool = False
    window: Window | None = None
    pictured: frozenset[Path] = frozenset()  # the images to crop; absolute, as a cluster sees them
    max_pixels: int = DEFAULT_MAX_PIXELS
    metrics: tuple[str, ...] = ()  # beside PSNR


@dataclass
class Result:
    """Of one model or peer on one image."""

    point: Point | None = None  # at the target
    reason: str | None = None  # why there is none
    curve: list[Point] = field(default_factory=list)
    against: dict[str, Comparison] = field(default_factory=dict)
    bd_rates: dict[tuple[str, str], float] = field(default_factory=dict)  # by peer and metric
    crop: np.ndarray | None = None


class Measurement(NamedTuple):
    layout: Layout  # of the pages that were coded
    source_pages: int
    source_bytes: int
    results: list[Result]  # the models', then the peers'
    detail: Detail | None
    crop: np.ndarray | None


def evaluate_file(task: Task, settings: EvalSettings, reserve: Reserve) -> Report:
    """The report's one detail is the `measurement`."""
    item = unpacked(task.input, settings.max_pixels)
    with open_input(item, settings.max_pixels, settings.options.axes) as source:
        is_repacked = source.description.format == "jpeg" and settings.options.error_bound == 0
        image = source.uniform().expanded()
        layout = layout_of(image)
        stride = math.ceil(layout.pixels * layout.channels / _STACK_SAMPLES)
        if (count := math.ceil(layout.pages / stride)) < layout.pages:
            layout = Layout((count, *layout.page_shape), layout.dtype)
        with reserve(layout.raw_bytes):
            pages = list(islice(image.pages(), 0, None, stride))
            if not pages:
                raise ImageError(f"cannot read its pixels: {image.unkeepable}")
            subject = Subject(pages, layout, image.channels, settings.options.peak)
            is_pictured = Path(task.input.path).absolute() in settings.pictured
            can_crop = layout.dtype in PICTURE_TYPES
            detail = Detail.of(pages[0], image) if is_pictured and can_crop else None
            results = _results(subject, settings, detail, item.read() if is_repacked else None)
    crop = detail.crop(pages[0]) if detail else None
    measurement = Measurement(layout, image.page_count, item.size, results, detail, crop)
    return Report(task.input.path, details={"measurement": measurement})


def _results(
    subject: Subject, settings: EvalSettings, detail: Detail | None, jpeg: bytes | None
) -> list[Result]:
    """`jpeg` is the source, if it is to be kept byte for byte."""
    options = settings.options
    builtin = builtin_model(mixture_id(options.effort))

    def with_scores(point: Point, pages: list[np.ndarray]) -> Point:
        return scored(point, subject, pages, settings.metrics)

    def measure(enter: Callable[[Subject], Contender], repacker: Callable[[], Repacker]) -> Result:
        result = Result()
        if settings.with_curves:
            with suppress(TargetError):  # the target is out of reach too, and will say why
                outcomes = _curve(enter(subject), enter(subject.corner(_WARM_UP_SIDE)))
                result.curve = list(starmap(with_scores, outcomes))
        try:
            if jpeg is None:
                point, pages = enter(subject).at_target(options)
            else:
                point, pages = repacker().measure(jpeg), subject.pages
            result.point = with_scores(point, pages)
            result.crop = detail.crop(pages[0]) if detail else None
        except TargetError as error:
            result.reason = str(error)
        return result

    models = [
        measure(
            partial(ModelContender, model if model.is_lossy else builtin, options),
            partial(own_repacker, model, options, settings.max_pixels),
        )
        for model in settings.models
    ]
    if options.quality is not None and (first := models[0].point):  # no peer knows this scale
        options = EncodeOptions(psnr=first.psnr, lossless=first.psnr is None)
    peers = [measure(partial(_peer, name), partial(peer_repacker, name)) for name in settings.peers]
    is_deep = subject.layout.dtype != np.uint8
    window = settings.window or ((0, math.inf) if is_deep else USUAL_WINDOW)
    for model in models:
        for name, peer in zip(settings.peers, peers, strict=True):
            if found := compare_curves(model.curve, peer.curve, subject.layout.pixels, window):
                model.against[name] = found
            for metric in settings.metrics:
                curves = by_metric(model.curve, metric), by_metric(peer.curve, metric)
                low, high = map(METRICS[metric].evenly, METRICS[metric].window)
                if found := compare_curves(*curves, subject.layout.pixels, (low, high)):
                    model.bd_rates[name, metric] = found.bd_rate
    return models + peers


def _peer(name: str, subject: Subject) -> Contender:
    if name not in PEERS:
        raise TargetError("it takes only JPEG files")
    return PeerContender(PEERS[name], subject)


def _curve(contender: Contender, small: Contender) -> Iterator[Outcome]:
    small.at_setting(small.ladder[0])  # loads the library, or lays the model out
    for setting in contender.ladder:
        yield contender.at_setting(setting)
