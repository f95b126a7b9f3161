"""Images to a model."""

from collections.abc import Iterable

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, no_progress
from imgcomp.options import TrainOptions
from imgcomp.primitives.picture import Picture
from imgcomp.training.threshold import Examples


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
    model, set_aside = _learn(
        examples.watch(pages), options, threads, progress or no_progress, True
    )
    model.notes |= examples.threshold_note(model, set_aside) | examples.mean_note(model)
    return model


def train_to_embed(pages: Iterable[np.ndarray], options: TrainOptions, *, threads: int) -> Model:
    """The same model with less work on notes, since an embedded one keeps none."""
    return _learn(pages, options, threads, no_progress, False)[0]


def _learn(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    threads: int,
    progress: Progress,
    with_curve: bool,
) -> tuple[Model, list[Picture]]:
    """The model, and any tiles that it did not learn from."""
    if options.method == "mixture":
        from imgcomp.training.mixture.adapt import adapt_builtin

        return adapt_builtin(pages, options, threads, progress, with_curve)
    from imgcomp.training.block.model import train_block_model

    return train_block_model(pages, options, threads, progress), []
