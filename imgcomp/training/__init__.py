"""Images to a model."""

from collections.abc import Iterable

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, no_progress
from imgcomp.options import TrainOptions


def train_model(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    *,
    threads: int,
    progress: Progress | None = None,
) -> Model:
    """Sample the (H, W, C) `pages` as they stream past, then learn, reporting from 0 to 1."""
    if options.method == "mixture":
        from imgcomp.training.mixture.adapt import adapt_builtin

        return adapt_builtin(pages, options, threads, progress or no_progress)
    from imgcomp.training.block.model import train_block_model

    return train_block_model(pages, options, threads, progress or no_progress)
