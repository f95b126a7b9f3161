"""`codebook_size='auto'`: the size past which more codewords gain little."""

from typing import Any

import numpy as np

from imgcomp import learn
from imgcomp.learn.points import Progress
from imgcomp.learn.products import pad_columns
from imgcomp.training.block.notes import in_levels
from imgcomp.training.block.run import TrainingRun

SAMPLE_VALUES = 1 << 21
_SIZES = sorted([*(2 << power for power in range(10)), *(3 << power for power in range(9))])
_BLOCKS_PER_CODEWORD = 8  # with fewer, the cost falls because blocks are memorised
_BAR = 40


def choose_size(run: TrainingRun, sample: np.ndarray, unit: float, progress: Progress) -> int:
    """The elbow of k-means' cost on `sample`, whose values count `unit` plane units."""
    sizes = [size for size in _SIZES if size <= max(len(sample) // _BLOCKS_PER_CODEWORD, 2)]
    errors = []
    for size in sizes:
        centres = learn.kmeans(sample, size, **run.learner_options())
        errors.append(run.assign(sample, pad_columns(centres)).errors.mean() / run.size**2)
        progress(sum(sizes[: len(errors)]) / sum(sizes))
    costs = in_levels(errors, unit)
    chosen = elbow(sizes, costs)
    run.notes.update(_notes(sizes, costs, chosen))
    return chosen


def elbow(sizes: list[int], costs: list[float]) -> int:
    """The size whose cost lies furthest below the line from the curve's first point to its last."""
    chord = np.interp(sizes, [sizes[0], sizes[-1]], [costs[0], costs[-1]])
    return sizes[int(np.argmax(chord - costs))]


def _notes(sizes: list[int], costs: list[float], chosen: int) -> dict[str, Any]:
    lines = [
        f"{size:6} {cost:9.2f} {'#' * round(_BAR * cost / (max(costs) or 1))}"
        + " <- elbow" * (size == chosen)
        for size, cost in zip(sizes, costs, strict=True)
    ]
    heading = f"Chose {chosen} codewords, at the elbow of the first stage's mean squared error:"
    return {
        "elbow": {"sizes": sizes, "costs": costs, "chosen": chosen},
        "summary": [heading, *lines],
    }
