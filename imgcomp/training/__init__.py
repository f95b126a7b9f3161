"""Images to a model."""

from collections.abc import Callable, Iterable
from pkgutil import resolve_name

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, no_progress
from imgcomp.model_kinds import KINDS, kind_trained_by
from imgcomp.options import TrainOptions
from imgcomp.pipeline.pictures import as_picture
from imgcomp.primitives.picture import Picture
from imgcomp.training.threshold import Examples

# Takes pages, options, threads, progress, and whether to note a training curve. Returns the model,
# and any tiles that it did not learn from.
Trainer = Callable[
    [Iterable[np.ndarray], TrainOptions, int, Progress, bool], tuple[Model, list[Picture]]
]


def train_model(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    *,
    threads: int,
    progress: Progress | None = None,
) -> Model:
    """Sample the (H, W, C) `pages` as they stream past, then learn, reporting from 0 to 1.

    The model's notes get the threshold for outliers.
    """
    examples = Examples(options.seed)
    model, set_aside = _trainer(options)(
        examples.watch(map(as_picture, pages)), options, threads, progress or no_progress, True
    )
    model.notes |= examples.threshold_note(model, set_aside) | examples.mean_note(model)
    return model


def train_to_embed(pages: Iterable[np.ndarray], options: TrainOptions, *, threads: int) -> Model:
    """The same model with less work on notes, since an embedded one keeps none."""
    return _trainer(options)(map(as_picture, pages), options, threads, no_progress, False)[0]


def _trainer(options: TrainOptions) -> Trainer:
    return resolve_name(KINDS[kind_trained_by(options.method)].trainer)
